import pytest

from tests.bot.conftest import ADMIN, GUEST, POLICY, build_direct_conversation, get_visible_text

EMERGENCY = "I can't breathe"


async def list_urgent_tickets(chat_driver):
    return sum(
        ticket.urgent
        for ticket in await chat_driver.container.case_manager.tickets.list_cases(ADMIN)
    )


async def assert_emergency_handled(chat_driver, sends, tickets=1):
    notice_text = [send for send in sends if send.to.conversation.chat != "CREVIEW"]
    assert get_visible_text(*notice_text).count("emergency number") == 1
    assert await list_urgent_tickets(chat_driver) == tickets


@pytest.mark.parametrize("word", ["help", "status", "person", "do", "plan", "ask", "nonsense", ""])
@pytest.mark.parametrize("send_method", ["send_message", "send_command"])
async def test_detects_emergency_after_command_name(chat_driver, send_method, word):
    await assert_emergency_handled(
        chat_driver, await getattr(chat_driver, send_method)(f"{word} {EMERGENCY}")
    )


@pytest.mark.parametrize("addressed", [True, False])
async def test_detects_emergency_in_paused_chat(chat_driver, addressed):
    await chat_driver.send_message("hello")
    await chat_driver.send_command("pause", ADMIN)
    await assert_emergency_handled(
        chat_driver, await chat_driver.send_message(EMERGENCY, addressed=addressed)
    )


async def test_detects_emergency_at_end_of_oversized_message(chat_driver):
    await assert_emergency_handled(
        chat_driver, await chat_driver.send_message("Some log line. " * 2000 + EMERGENCY)
    )


async def test_a_flood_of_emergencies_is_answered_and_opens_one_ticket(open_chat_driver):
    chat_driver = await open_chat_driver(POLICY + "[limits]\nchat_per_minute = 1")
    await chat_driver.send_message("help")
    for _ in range(3):
        await assert_emergency_handled(chat_driver, await chat_driver.send_message(EMERGENCY))
    assert "paused" in get_visible_text(*await chat_driver.send_command("pause", ADMIN))


async def test_unlisted_user_gets_emergency_advice_without_ticket(chat_driver):
    await assert_emergency_handled(
        chat_driver,
        await chat_driver.send_message(EMERGENCY, GUEST, build_direct_conversation(GUEST)),
        tickets=0,
    )


async def test_detects_emergency_during_claimed_ticket(chat_driver):
    tickets = chat_driver.container.case_manager.tickets
    await chat_driver.send_message("person")
    (ticket,) = await tickets.list_cases(ADMIN)
    await tickets.claim_ticket(ticket.id, ADMIN)
    await chat_driver.read_new_messages()
    await assert_emergency_handled(
        chat_driver, await chat_driver.send_message(EMERGENCY, addressed=False)
    )
    assert (await tickets.get_case(ticket.id, ADMIN)).messages[-1].text == EMERGENCY
