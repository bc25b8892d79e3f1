import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.core.replies import Button, CitedSource, LabeledValue, Reply
from adapters.markdown.dialect import render_spans
from adapters.markdown.pagination import escape_invisible_characters, paginate_reply
from adapters.markdown.parser import parse_markdown
from adapters.markdown.spans import Span, to_plain_text
from adapters.markdown.splitter import split_spans
from tests.adapters.markdown.samples import extract_words, generate_sample


def create_length_predicate(max_characters):
    return lambda spans: len(to_plain_text(spans)) <= max_characters


def split_markdown(markdown, limit):
    return [
        to_plain_text(message)
        for message in split_spans(parse_markdown(markdown), create_length_predicate(limit))
    ]


def extract_links(spans):
    return [(span.text, span.link) for span in spans if span.link]


class TagDialect:
    def render_span(self, span):
        return f"<b>{span.text}</b>" if span.bold else span.text

    def render_quote(self, markup):
        return f"<q>{markup}</q>"

    def render_code_block(self, text, language):
        return f"<pre {language}>{text}</pre>"


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("# Hours\nFrom **nine**.", "Hours\n\nFrom nine."),
        ("- a\n  - b\n- c", "• a\n    • b\n• c"),
        ("1. a\n1. b", "1. a\n2. b"),
        ("3. a\n7. b", "3. a\n7. b"),
        ("<b>a</b> &lt; <!channel>", "<b>a</b> < <!channel>"),
        ("See [1].\n\n[1]: page", "See [1].\n\n[1]: page"),
        ("a\x07b", "a\ufffdb"),
        ('[a](https://example.com "b")', "a (b)"),
        ("|a|b|\n|-|-|\n|1|2|3|", "a  b\n-  -----\n1  2 | 3"),
        ("> a|b\n> -|-\n> 1|2|3", "a  b\n-  -----\n1  2 | 3"),
        ("- |a|b|\n  |-|-|\n  |1|2|3|", "• \na  b\n-  -----\n1  2 | 3"),
        ("|a|\n|-|\n|1\\|2|3\\|4|", "a\n---------\n1|2 | 3|4"),
        (
            "|病房|开放|\n|-|-|\n|东|九点|\n|西|十点|",
            "病房: 东\n开放: 九点\n\n病房: 西\n开放: 十点",
        ),
        (f"|a|b|\n|-|-|\n|{'x' * 50}|y|", f"a: {'x' * 50}\nb: y"),
    ],
)
def test_lays_out_blocks_as_plain_text(markdown, expected):
    assert to_plain_text(parse_markdown(markdown)) == expected


def test_parses_links_images_and_bare_urls_as_links():
    markdown = "[a](https://a.example/ü) ![b](http://b.example/c.png) https://c.example/d_e_f."
    assert extract_links(parse_markdown(markdown)) == [
        ("a", "https://a.example/%C3%BC"),
        ("b", "http://b.example/c.png"),
        ("https://c.example/d_e_f", "https://c.example/d_e_f"),
    ]


@pytest.mark.parametrize(
    "url", ["tg://user?id=1", "javascript:x", "data:image/png;base64,AA", "//a.example", "a.md"]
)
def test_renders_unsafe_links_as_source_text(url):
    assert parse_markdown(f"[x]({url})") == [Span(f"[x]({url})")]


def test_a_citation_cannot_be_redefined_as_a_link():
    spans = parse_markdown("Nine [1].\n\n[1]: https://example.com")
    assert extract_links(spans) == [("https://example.com", "https://example.com")]


@pytest.mark.parametrize(
    "markdown",
    [
        ">" * 200 + " deep",
        "*a **b " * 600 + "deep" + " b** a*" * 600,
        "![" + "*a **b " * 600 + "deep" + " b** a*" * 600 + "](https://example.com)",
        "**deep** " * 9000,
        "|" + "deep " * 1000 + "|\n|-|\n" + "|x|\n" * 500,
    ],
    ids=["quotes", "emphasis", "label", "length", "growth"],
)
def test_returns_source_text_when_limits_are_exceeded(markdown):
    assert parse_markdown(markdown) == [Span(markdown)]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("One two three.\n\nFour. Five six", ["One two three.", "Four. Five six"]),
        ("One two three. Four five six", ["One two three.", "Four five six"]),
        ("one two three four five six", ["one two three four five", "six"]),
        ("🇩🇪" * 13, ["🇩🇪" * 12, "🇩🇪"]),
        ("one two three four [a b c d](https://a.example)", ["one two three four", "a b c d"]),
    ],
)
def test_splits_at_strongest_boundary(markdown, expected):
    assert split_markdown(markdown, 25) == expected


def test_split_messages_have_balanced_markup():
    spans = parse_markdown("```py\nif a:\n    bb()\n```\n\n> **one two three**")
    assert [
        render_spans(message, TagDialect())
        for message in split_spans(spans, create_length_predicate(9))
    ] == [
        "<pre py>if a:</pre>",
        "<pre py>    bb()</pre>",
        "<q><b>one two</b></q>",
        "<q><b>three</b></q>",
    ]


@pytest.mark.parametrize("seed", range(100, 140))
def test_parsing_preserves_words_and_splitting_drops_only_whitespace(seed):
    markdown = generate_sample(seed)
    expected = to_plain_text(parse_markdown(markdown))
    assert set(extract_words(expected)) == set(extract_words(markdown))
    messages = split_markdown(markdown, 700)
    assert all(message.strip() and len(message) <= 700 for message in messages)
    assert "".join("".join(messages).split()) == "".join(expected.split())


@given(st.text("ab 1.\n\t*_`~>#-|[]()!<&;\\:/😀\u0301\u202e\r", max_size=80), st.integers(1, 20))
def test_any_text_splits_within_any_limit(markdown, limit):
    messages = split_markdown(markdown, limit)
    assert all(len(message) <= limit for message in messages)
    assert "".join("".join(messages).split()) == "".join(
        to_plain_text(parse_markdown(markdown)).split()
    )


def test_renders_fields_in_order_and_parses_only_markdown():
    reply = Reply(
        title="*T*\nx",
        markdown="*m*",
        facts=(LabeledValue(label="to", value="*v*"), LabeledValue(label="cc", value="")),
        sources=(CitedSource(number=1, title="*s*", url="https://example.com/a b"),),
        footer="*f*",
    )
    [page] = paginate_reply(reply, create_length_predicate(100))
    assert to_plain_text(page.spans) == "*T* x\n\nm\n\nto: *v*\ncc: (empty)\n\n[1] *s*\n\n*f*"
    assert extract_links(page.spans) == [("*s*", "https://example.com/a%20b")]


def test_empty_reply_keeps_buttons():
    buttons = (Button(label="Yes", action="a"),)
    [page] = paginate_reply(Reply(markdown=" \n", buttons=buttons), create_length_predicate(10))
    assert (to_plain_text(page.spans), page.buttons) == ("…", buttons)


@given(st.lists(st.text("ab \n.", min_size=1, max_size=120).filter(str.strip), max_size=6))
def test_labeled_value_is_unsplit_or_attached(values):
    facts = tuple(
        LabeledValue(label=f"f{number}", value=value) for number, value in enumerate(values)
    )
    pages = paginate_reply(
        Reply(markdown="Some words first.", facts=facts), create_length_predicate(90)
    )
    rendered_values = [
        span.file.text if span.file else span.text
        for page in pages
        for span in page.spans
        if span.file or span.code or span.block == "code"
    ]
    assert rendered_values == values


def test_attaches_value_that_cannot_be_rendered_verbatim():
    reply = Reply(facts=(LabeledValue(label="../Body", value="a```b"),))
    [page] = paginate_reply(
        reply, create_length_predicate(100), can_render_verbatim=lambda value: "```" not in value
    )
    assert [(file.name, file.text) for file in page.files] == [("1-body.txt", "a```b")]


@pytest.mark.parametrize(
    "character", "\u202e\u2066\u200b\u200d\u00ad\ufeff\u3164\r\x1b\U000e0041\ufe0f"
)
def test_escapes_invisible_characters(character):
    assert escape_invisible_characters(f"a{character}b") == f"a⟨U+{ord(character):04X}⟩b"


def test_does_not_escape_visible_text():
    assert escape_invisible_characters("שלום ❤️ é\u00a0漢\n\t") == "שלום ❤️ é\u00a0漢\n\t"
