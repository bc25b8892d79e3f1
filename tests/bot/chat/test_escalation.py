from adapters.core.events import Conversation, PlatformUser
from tests.bot.conftest import ADMIN, COLLEAGUE, POLICY, THREAD, get_visible_text

HOURS = "When are the visiting hours?"


async def claim_ticket(chat_driver):
    tickets = chat_driver.container.case_manager.tickets
    (ticket,) = await tickets.list_cases(ADMIN)
    await tickets.send_reply(ticket.id, ADMIN, "I am looking into it.")
    return await chat_driver.read_new_messages("slack") + await chat_driver.read_new_messages(
        "telegram"
    )


async def list_relayed_texts(chat_driver):
    (ticket,) = await chat_driver.container.case_manager.tickets.list_cases(ADMIN)
    return [message.text for message in ticket.messages if not message.from_reviewer]


async def test_claim_in_topic_relays_only_addressed_requester_messages(open_chat_driver):
    chat_driver = await open_chat_driver(POLICY + '[access]\n"telegram:-1" = ["default"]')
    topic = Conversation(platform="telegram", chat="-1", thread="5")
    requester, other = PlatformUser(id="telegram:1"), PlatformUser(id="telegram:2")
    await chat_driver.send_command("person", requester, topic)
    assert "I will stay quiet" in get_visible_text(*await claim_ticket(chat_driver))
    assert "10:00" in get_visible_text(*await chat_driver.send_message(HOURS, other, topic))
    assert (
        await chat_driver.send_message(
            "Lunch, Kim?", requester, topic, addressed=False, to_others=True
        )
        == []
    )
    assert await chat_driver.send_message("Thank you", requester, topic) == []
    assert await list_relayed_texts(chat_driver) == ["Thank you"]


async def test_relays_thread_message_for_slash_command_ticket(chat_driver):
    await chat_driver.send_command("person", where=THREAD.model_copy(update={"thread": None}))
    await claim_ticket(chat_driver)
    assert "10:00" in get_visible_text(*await chat_driver.send_message(HOURS, COLLEAGUE))
    assert "I have passed that" in get_visible_text(
        *await chat_driver.send_message("It is order 7")
    )
    assert "10:00" in get_visible_text(*await chat_driver.send_message(f"/ask {HOURS}"))
    assert await list_relayed_texts(chat_driver) == ["It is order 7"]
    assert "10:00" in get_visible_text(*await chat_driver.send_message(f"ask {HOURS}"))
    assert await list_relayed_texts(chat_driver) == ["It is order 7", f"ask {HOURS}"]


async def test_repeated_escalation_names_existing_ticket(chat_driver):
    (answer,) = await chat_driver.send_message(HOURS)
    assert "already" not in get_visible_text(
        *await chat_driver.press_button(answer, "Ask a person")
    )
    (again,) = await chat_driver.press_button(answer, "Ask a person")
    assert "already ticket T-" in again.reply.markdown
