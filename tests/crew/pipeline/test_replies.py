"""Reply validation, masking, small talk, language and voice."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crew.i18n.catalog import MessageCatalog
from crew.i18n.markup import escape_markdown
from crew.llm.prompts import wrap_untrusted_text
from crew.pipeline.evidence import renumber_citations
from crew.settings import VoiceSettings
from knowledge.results import Turn
from tests.fakes.anthropic.server import ScriptedFailure

HOURS = "What are the visiting hours?"


def build_wrong_hours_reply(recorded):
    citation = recorded.find_citation("wards are")
    return f"Visiting hours on the general wards are 10:00 to 23:00 {citation}."


async def test_a_failed_draft_gets_one_correction(ask, open_responder, model):
    model.enqueue_replies(build_wrong_hours_reply)

    answer = await ask(HOURS, via=await open_responder(limits={"steps": 1}))

    assert "23:00" in model.requests[1].find_data_blocks("problems")[0].text
    assert "10:00 to 20:00" in answer.reply
    assert not answer.quoted


async def test_second_rejection_falls_back_to_quotation_or_escalation(ask, model):
    model.enqueue_replies(
        build_wrong_hours_reply, build_wrong_hours_reply, "France won [1].", "France won [1]."
    )

    quoted = await ask(HOURS)
    handed_over = await ask("Who won the football world cup in 1998?")

    assert quoted.quoted
    assert handed_over.decision == "escalate"
    assert "23:00" not in quoted.reply
    assert "France" not in handed_over.reply
    assert len(model.requests) == 4


async def test_low_confidence_answer_has_notice(ask, open_responder, model):
    fact = "Visiting hours on the general wards are 10:00 to 20:00"
    model.enqueue_replies(lambda recorded: f"{fact} {recorded.find_citation('wards are')}.")

    answer = await ask(
        "Which visiting hours suit a night worker who commutes by ferry?",
        via=await open_responder(verifier={"unsure_below": 1}),
    )

    assert answer.unsure
    assert answer.reply.startswith(f"{fact} [1].\n\nI'm not sure")


async def test_personal_data_never_reaches_the_model(ask, model):
    history = (Turn(role="user", text="Call me on +44 20 7946 0958"),)

    await ask(
        "Can I pay a bill with my card 4111 1111 1111 1111?",
        history=history,
        summary="They are pat@example.com.",
        preferences=("Copy in lee@example.com",),
    )

    sent = json.dumps(model.requests[0].body)
    assert "[CARD_1]" in sent
    assert not any(secret in sent for secret in ("4111", "7946", "pat@", "lee@"))


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("Hi!", "Hello, I'm Ada."),
        ("hello Ada", "Hello, I'm Ada."),
        ("Thank you", "You're welcome."),
        ("¡Hola!", "Hola, soy Ada."),
        ("谢谢", "不客气"),
        ("it doesn't work", "Could you tell me"),
        ("", "Could you tell me"),
    ],
)
async def test_small_talk_needs_no_model(ask, open_responder, model, message, reply):
    answer = await ask(message, via=await open_responder(voice={"name": "Ada"}))

    assert answer.reply.startswith(reply)
    assert not model.requests


@pytest.mark.parametrize(
    ("written", "displayed"),
    [
        ("CLARIFY: Which ward do you mean?", "Which ward do you mean?"),
        ("**CLARIFY:** ¿Qué planta?", "¿Qué planta?"),
        ("CLARIFY: Parking is free. Which garage?", "Could you tell me a little more"),
        ("CLARIFY: Did you pay the 90 dollars?", "Could you tell me a little more"),
        ("CLARIFY: Have you tried outside.example?", "Could you tell me a little more"),
        ("THANKS", "You're welcome."),
        ("NO_ANSWER.", "The documents do not say."),
        ("I'm sorry, the documents do not say.", "The documents do not say."),
    ],
)
async def test_a_reply_without_citations_states_nothing(ask, model, written, displayed):
    model.enqueue_replies(written)

    outcome = await ask("And the times there?")

    assert outcome.reply.startswith(displayed)
    assert len(model.requests) == 1


async def test_rejects_unrelated_question_as_answer(ask, model):
    model.default_responder = '"What is not refunded"?'

    answer = await ask("Where do visitors park?")

    assert answer.quoted
    assert "North Garage" in answer.reply


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("Ich kann nicht atmen", "Notrufnummer"),
        ("no puedo respirar", "emergencias"),
        ("我无法呼吸", "急救电话"),
    ],
)
async def test_emergency_message_uses_user_and_default_language(
    ask, open_responder, question, words
):
    responder = await open_responder(key=None, voice={"messages": {"urgent": "Call 112 now."}})

    outcome = await ask(question, via=responder)

    assert outcome.urgent
    assert words in outcome.reply
    assert outcome.reply.endswith("Call 112 now.")


def test_configured_messages_override_translations():
    voice = VoiceSettings(
        messages={"no_answer": "{name} has no idea {at all}."},
        translations={"nl": {"thanks": "Graag gedaan."}, "de": {"no_answer": "Keine Ahnung."}},
    )
    say = MessageCatalog(voice).format_message

    assert say("en", "no_answer") == say("fr", "no_answer") == "Deskcrew has no idea {at all}."
    assert say("de", "no_answer") == "Keine Ahnung."
    assert say("de", "thanks") == "Gern geschehen."
    assert say("nl", "thanks") == "Graag gedaan."
    assert say("fi", "thanks") == "You're welcome."


async def test_cached_prefix_has_voice_and_no_request_data(ask, open_responder, model):
    responder = await open_responder(voice={"name": "Ada", "tone": "Formal."})

    await ask(HOURS, via=responder, preferences=("I like lists",))
    await ask("Where do visitors park?", via=responder, summary="They drive.")

    first, second = (recorded.body for recorded in model.requests)
    assert (first["tools"], first["system"]) == (second["tools"], second["system"])
    assert first["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert "Your name is Ada. Your tone: Formal." in model.requests[0].system


@pytest.mark.parametrize(
    ("question", "hinted"),
    [
        ("email the customer the refund policy", True),
        ("Could you send an email about the refund policy?", True),
        ("Schick die Regeln bitte an pat@example.com", True),
        ("What is the billing office's email address?", False),
        ("How do I send an email to billing?", False),
    ],
)
@pytest.mark.parametrize("down", [False, True], ids=["no key", "model down"])
async def test_without_a_model_an_action_points_to_do(
    ask, open_responder, model, question, hinted, down
):
    model.default_responder = ScriptedFailure(401)

    outcome = await ask(
        question, via=await (open_responder() if down else open_responder(key=None))
    )

    assert ('`do send_email to="…" subject="…" body="…"`' in outcome.reply) == hinted


async def test_escapes_markdown_in_quotation(ask, open_responder):
    responder = await open_responder(key=None)

    answer = await ask("What does a replacement badge cost?", via=responder, collections=("staff",))

    assert "[form](x) *B_2*. [1]" in MarkdownIt().render(answer.reply)


@given(st.text(alphabet="ab_*`[]()<>!&#;~\\", min_size=1))
def test_literal_text_renders_as_itself(text):
    [inline] = MarkdownIt("gfm-like", {"linkify": False}).parseInline(escape_markdown(text))

    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


@given(st.lists(st.sampled_from(["<", "/", " ", "data", "DATA", ">", '"', "\n", "</data>"])))
def test_untrusted_text_cannot_close_or_imitate_data_tag(pieces):
    fenced = wrap_untrusted_text("document", "".join(pieces), title="".join(pieces)).lower()

    assert fenced.count("<data ") == fenced.count("</data>") == 1
    assert fenced.endswith("</data>")


def test_citations_are_renumbered_but_code_is_not():
    draft = "Use `items[7]` [7]. Both hold [3, 7], as do these [2-3][9]."

    assert (
        renumber_citations(draft, {7: 1, 3: 2})
        == "Use `items[7]` [1]. Both hold [1][2], as do these [2]."
    )
