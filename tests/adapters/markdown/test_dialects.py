"""Renders Discord and Telegram markup and parses it with the fakes' parsers."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from adapters.core.replies import CitedSource, LabeledValue, Reply
from adapters.discord import renderer as discord
from adapters.markdown.parser import parse_markdown
from adapters.markdown.spans import to_plain_text
from adapters.telegram import renderer as telegram
from tests.fakes.discord.markup import parse_discord_markdown
from tests.fakes.telegram.markup import parse_telegram_html

FRAGMENTS = [
    *"*_~`|<>[]()#-+\\&@:.", "**", "~~", "```", "``", "\n", "\n\n", " ", " ", "a", "word", "1.",
    "1. ", "- ", "> ", "# ", "-# ", "😀", "字", "@name", "@everyone", "<@1>", "&amp;", "<b>",
    "https://example.com/a_b", "](https://example.com/(x))", "[x](tg://user?id=1)",
]  # fmt: skip
EDGE_CASE_TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join)


def render_on_discord(reply):
    return [parse_discord_markdown(part.content) for part in discord.render_reply(reply)]


def render_on_telegram(reply):
    parts = telegram.render_reply(reply)
    return [
        parse_telegram_html(part.html) for part in parts if isinstance(part, telegram.TelegramText)
    ]


def remove_whitespace(text):
    return "".join(text.split())


@pytest.mark.parametrize("render", [render_on_discord, render_on_telegram])
@settings(max_examples=150)
@given(markdown=EDGE_CASE_TEXT)
@example(markdown="<```@name>")
def test_rendered_text_has_no_stray_markup(render, markdown):
    spans = parse_markdown(markdown)
    [message] = render(Reply(markdown=markdown))
    visible_text = remove_whitespace(message.text)
    if any(span.link and "://" in span.text and span.text != span.link for span in spans):
        remaining = iter(visible_text)  # Discord adds the URL that such a label would hide.
        assert all(character in remaining for character in remove_whitespace(to_plain_text(spans)))
    else:
        assert visible_text == (remove_whitespace(to_plain_text(spans)) or "…")
    assert not getattr(message, "pings", False)


@pytest.mark.parametrize("render", [render_on_discord, render_on_telegram])
@settings(max_examples=100)
@given(text=EDGE_CASE_TEXT.filter(str.strip))
def test_plain_text_fields_are_rendered_verbatim(render, text):
    fact, source = LabeledValue(label="L", value=text), CitedSource(number=1, title=text)
    [message] = render(Reply(title=text, sources=(source,), footer=text))
    assert remove_whitespace(message.text) == remove_whitespace(f"{text}[1]{text}{text}")
    [message] = render(Reply(facts=(fact,)))
    assert "attached whole" in message.text or text.strip() in message.text


@pytest.mark.parametrize("markdown", ["@name", "@**name**", "(@name)", "é@name"])
def test_telegram_neutralizes_mentions(markdown):
    [message] = render_on_telegram(Reply(markdown=markdown))
    assert (message.text, message.pings) == (markdown.replace("*", ""), False)


def test_telegram_splits_by_entities_as_well_as_by_length():
    messages = render_on_telegram(Reply(markdown="**a** b " * 150))
    assert len(messages) == 2
    assert remove_whitespace("".join(message.text for message in messages)) == "ab" * 150


@pytest.mark.parametrize(
    ("render", "limit"), [(render_on_discord, 2000), (render_on_telegram, 4096)]
)
def test_length_limit_counts_code_points(render, limit):
    counts = [len(render(Reply(markdown="😀" * length))) for length in (limit, limit + 1)]
    assert counts == [1, 2]


def test_alert_text_is_available_only_without_links():
    [rejection] = telegram.render_reply(
        Reply(facts=(LabeledValue(label="Not done", value="Only <a reviewer> can."),))
    )
    assert rejection.to_alert_text().split() == ["Not", "done:", "Only", "<a", "reviewer>", "can."]
    [linked] = telegram.render_reply(Reply(markdown="[Help](https://example.com)"))
    assert linked.to_alert_text() is None
