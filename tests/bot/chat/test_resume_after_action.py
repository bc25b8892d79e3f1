import pytest

from tests.bot.conftest import ADMIN, THREAD, get_visible_text
from tests.fakes.anthropic.server import FakeAnthropic, build_plan_reply, build_tool_call

REQUEST = "Email hello to a@example.com, then tell me the visiting hours"
HOURS = "Visiting hours on the general wards are 10:00 to 20:00"


@pytest.fixture
async def finished_action(open_chat_driver):
    """Return the driver and the `ActionFinished` event of the first step."""
    with FakeAnthropic() as model:
        chat_driver = await open_chat_driver(**model.environment)
        email = build_tool_call("send_email", to="[EMAIL_1]", subject="Hi", body="Hello")
        model.enqueue_replies(
            build_tool_call("hand_to_crew"),
            build_plan_reply("action", "action_taker", "researcher"),
            email,
        )
        await chat_driver.send_message(REQUEST)
        approvals = chat_driver.container.case_manager.approvals
        (approval,) = await approvals.list_cases(ADMIN)
        await approvals.approve_request(approval.id, approval.version, ADMIN)
        await approvals.run_action({"id": approval.id})
        assert "Approved and done" in get_visible_text(*await chat_driver.read_new_messages())
        model.enqueue_replies(
            lambda question_message: (
                f"{HOURS} {question_message.find_citation('general wards are')}."
            )
        )
        yield chat_driver, (await chat_driver.container.inbox.claim_event("messages")).event


async def test_the_next_step_is_answered_in_the_same_thread(finished_action):
    chat_driver, finished = finished_action
    (answer,) = await chat_driver.deliver_event(finished)
    assert "10:00" in answer.reply.markdown
    assert answer.to.conversation == THREAD
    await chat_driver.press_button(answer, "Ask a person")
    (ticket,) = await chat_driver.container.case_manager.tickets.list_cases(ADMIN)
    assert ticket.question == REQUEST


async def test_a_pause_stops_the_remaining_steps_and_says_so(finished_action):
    chat_driver, finished = finished_action
    await chat_driver.send_command("pause", ADMIN)
    (notice,) = await chat_driver.deliver_event(finished)
    assert "not gone on with the remaining steps. An admin has paused" in notice.reply.markdown
