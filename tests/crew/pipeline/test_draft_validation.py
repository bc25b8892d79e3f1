"""What each sentence's verdict does to a live request."""

import pytest

from knowledge.documents import Block
from tests.fakes.anthropic.server import (
    NoResponse,
    ScriptedFailure,
    build_output_reply,
    build_plan_reply,
)
from tests.support.model_scripts import build_delegation_steps, build_upload

QUESTION = "What are the visiting hours?"
HOURS = "Visiting hours on the general wards are 10:00 to 20:00"
WRONG_HOURS = "Visiting hours on the general wards are 10:00 to 23:00"
WRONG_EXTRA = "The rooftop terrace has 417 seats"
GERMAN_QUESTION = "Wann sind die visiting hours auf den allgemeinen Stationen im Krankenhaus?"
GERMAN = "Die Besuchszeiten auf den allgemeinen Stationen sind täglich von 10:00 bis 20:00 Uhr"
GERMAN_EXTRA = "Angehörige können an jedem Wochentag zu Besuch kommen"


def build_draft(*sentences):
    return lambda request: " ".join(
        f"{sentence} {request.find_citation('wards are')}." for sentence in sentences
    )


def build_review(*supported_ids, essential_ids=()):
    return build_output_reply(supported_ids=supported_ids, essential_ids=essential_ids)


def list_roles(model):
    return [request.role for request in model.requests]


async def test_unsupported_sentence_is_left_out_with_its_source(ask, model):
    def write_draft(request):
        hours = request.find_citation("wards are")
        return f"{HOURS} {hours}. {WRONG_EXTRA} {'[2]' if hours == '[1]' else '[1]'}."

    model.enqueue_replies(write_draft)

    answer = await ask(QUESTION)

    assert answer.reply == f"{HOURS} [1]."
    assert [claim.cites for claim in answer.claims] == [(1,)]
    assert [citation.source for citation in answer.citations] == ["visiting.md"]
    assert list_roles(model) == ["routine"]


@pytest.mark.parametrize(
    "sentences",
    [(WRONG_HOURS, HOURS), (HOURS, "This applies only if you pay $417")],
    ids=["answer", "condition"],
)
async def test_essential_sentence_gets_a_correction(ask, model, sentences):
    model.enqueue_replies(build_draft(*sentences), build_draft(HOURS))

    answer = await ask(QUESTION)

    assert answer.reply == f"{HOURS} [1]."
    assert list_roles(model) == ["routine", "routine"]


@pytest.mark.parametrize("is_crew", [False, True], ids=["routine", "crew"])
@pytest.mark.parametrize("supported_ids", [(1, 2), (1,)])
async def test_reviewer_judges_all_doubtful_sentences_in_one_call(
    ask, open_responder, model, is_crew, supported_ids
):
    delegation = build_delegation_steps("researcher") if is_crew else ()
    draft = build_draft(GERMAN, GERMAN_EXTRA)
    model.enqueue_replies(*delegation, draft, build_review(*supported_ids))
    step_count = len(delegation) + 1

    answer = await ask(GERMAN_QUESTION, via=await open_responder(limits={"steps": step_count}))

    expected = [GERMAN, GERMAN_EXTRA][: len(supported_ids)]
    assert answer.reply == " ".join(f"{sentence} [1]." for sentence in expected)
    assert list_roles(model)[step_count:] == ["reviewer"]
    assert len(model.requests[-1].find_data_blocks("sentence")) == 2


async def test_reviewer_cannot_clear_a_failed_exact_check(ask, model):
    wrong = "Die Dachterrasse hat 417 Sitzplätze"
    model.enqueue_replies(build_draft(GERMAN, wrong), build_review(1, 2))

    answer = await ask(GERMAN_QUESTION)

    assert answer.reply == f"{GERMAN} [1]."


async def test_reviewer_can_require_a_correction(ask, model):
    model.enqueue_replies(
        build_draft(GERMAN, GERMAN_EXTRA), build_review(1, essential_ids=[2]), build_draft(HOURS)
    )

    await ask(GERMAN_QUESTION)

    assert GERMAN_EXTRA in model.requests[2].find_data_blocks("problems")[0].text


async def test_reviewer_cannot_clear_a_disallowed_translation(ask, open_responder, model):
    model.default_responder = lambda request: (
        build_review(1) if request.role == "reviewer" else build_draft(GERMAN)(request)
    )

    outcome = await ask(
        GERMAN_QUESTION, via=await open_responder(verifier={"allow_translation": False})
    )

    assert GERMAN not in outcome.reply


@pytest.mark.parametrize("failure", [ScriptedFailure(400), NoResponse()], ids=["error", "timeout"])
async def test_failed_review_keeps_the_verified_sentences(ask, open_responder, model, failure):
    doubtful = "Guests can not drop by on the general wards"
    model.enqueue_replies(build_draft(HOURS, doubtful), failure)

    answer = await ask(QUESTION, via=await open_responder(limits={"seconds": 3}))

    assert list_roles(model)[:2] == ["routine", "reviewer"]
    assert answer.reply.startswith(f"{HOURS} [1].")
    assert doubtful not in answer.reply


async def test_partial_answer_says_that_it_is_incomplete(ask, model):
    model.default_responder = build_draft(HOURS, WRONG_EXTRA)

    answer = await ask("What are the visiting hours on the general wards, and is there a terrace?")

    assert answer.reply.startswith(f"{HOURS} [1].\n\n")
    assert answer.reply.endswith("because it did not pass my checks.")
    assert list_roles(model) == ["routine", "routine"]


@pytest.mark.parametrize(("seconds", "is_adapted"), [(10, False), (45, True)])
async def test_adapted_code_is_labelled(ask, model, seconds, is_adapted):
    manual = build_upload(
        "manual.md",
        Block(text="Set the client's timeout in seconds:"),
        Block(kind="code", text="client = Client(timeout=10)"),
    )
    code = f"```python\nclient = Client(timeout={seconds})\n```"
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        lambda request: f"{code}\n{request.find_citation('timeout=10')}",
    )

    answer = await ask("How do I set the client's timeout to 45 seconds?", uploads=(manual,))

    assert answer.reply.startswith(code)
    assert ("adapted from the sources" in answer.reply) == is_adapted
