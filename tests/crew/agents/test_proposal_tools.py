"""Proposing an action, and resuming the plan after it has run."""

import pytest

from crew.request import ActionResult
from knowledge.results import Turn
from tests.fakes.anthropic.server import build_plan_reply, build_tool_call
from tests.support.model_scripts import build_cited_reply, build_delegation_steps


async def test_routes_action_request_in_any_language_to_action_taker(ask, model):
    mail = build_tool_call("send_email", to="[EMAIL_1]", subject="Erstattung", body="Guten Tag")
    model.enqueue_replies(*build_delegation_steps("action_taker"), mail)
    history = (Turn(role="user", text="Meine Adresse ist pat@example.com"),)

    proposal = await ask("Könnte ich die Erstattungsregeln per Post bekommen?", history=history)

    assert proposal.arguments["to"] == "pat@example.com"
    assert "freigegeben" in proposal.reply
    assert "Check the addresses" not in proposal.reason


@pytest.mark.parametrize("wrong", [{"to": "nobody"}, {"body": "Call [PHONE_9]"}])
async def test_validates_proposal_arguments(ask, model, wrong):
    arguments = {"to": "[EMAIL_1]", "subject": "Hi", "body": "Hello"}
    model.enqueue_replies(
        *build_delegation_steps("action_taker"),
        build_tool_call("send_email", **arguments | wrong),
        build_tool_call("send_email", **arguments),
    )

    proposal = await ask("Email hello to pat@example.com")

    assert proposal.arguments == arguments | {"to": "pat@example.com"}


async def test_resumes_plan_after_each_action(ask, open_responder, model):
    responder = await open_responder()

    def mail_for_task(recorded):
        return build_tool_call(
            "send_email", to=recorded.find_data_blocks("task")[0].text, subject="Hi", body="Hello"
        )

    def build_follow_up(proposal):
        return ActionResult(resume=proposal.resume, tool="send_email", result="The email was sent.")

    steps = ("action_taker", "[EMAIL_1]"), ("action_taker", "[EMAIL_2]"), "researcher"
    fact = build_cited_reply(
        "Visiting hours on the general wards are 10:00 to 20:00", "general wards are"
    )
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_plan_reply("action", *steps),
        mail_for_task,
        mail_for_task,
        fact,
    )

    question = "Email a@example.com, then b@example.com, then tell me the visiting hours"
    first = await ask(question, via=responder)
    second = await ask("", via=responder, after=build_follow_up(first))
    last = await ask("", via=responder, after=build_follow_up(second))

    assert [first.arguments["to"], second.arguments["to"]] == ["a@example.com", "b@example.com"]
    assert model.requests[3].find_data_blocks("tool")[0].text == "The email was sent."
    assert (last.decision, last.quoted) == ("answer", False)

    model.enqueue_replies(build_tool_call("send_email", to="[EMAIL_1]", subject="Hi", body="Hello"))
    again = await ask("", via=responder, after=build_follow_up(first))
    assert again.decision == "no_answer"
    assert "repeating the same step" in again.reply


@pytest.mark.parametrize(
    ("history_collections", "expected"),
    [(set(), ("default",)), ({"board"}, ("default", "board")), (None, ("default", "board", "pay"))],
)
async def test_labels_proposal_with_collections_that_the_model_saw(
    ask, history_collections, expected
):
    history = (Turn(role="user", text="Hello"), Turn(role="assistant", text="Hello."))

    proposal = await ask(
        "Please email the refund policy to pat@example.com",
        collections=("default", "board", "pay"),
        history=history,
        history_collections=history_collections,
    )

    assert proposal.collections == expected
