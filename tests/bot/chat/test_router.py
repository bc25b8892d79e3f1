import pytest

from adapters.core.events import Conversation, PlatformUser
from knowledge.errors import StoreError
from tests.bot.conftest import (
    ADMIN,
    COLLEAGUE,
    GUEST,
    MEMBER,
    POLICY,
    THREAD,
    build_direct_conversation,
    get_visible_text,
)
from tests.fakes.anthropic.server import FakeAnthropic

HOURS = "When are the visiting hours?"
PARKING = "How much does parking cost?"
UNKNOWN = "What is the capital of Mongolia?"


async def test_a_question_gets_one_cited_answer_in_its_thread(chat_driver):
    (answer,) = await chat_driver.send_message(HOURS)
    assert "10:00 to 20:00" in answer.reply.markdown
    assert "[1]" in answer.reply.markdown
    assert "visiting.md" in answer.reply.sources[0].title
    assert answer.to.conversation == THREAD


@pytest.mark.parametrize("question", ["{name} " + HOURS, HOURS + ' {"ward": {"a": 1}}'])
async def test_braces_are_not_interpolated(chat_driver, question):
    assert "10:00" in get_visible_text(*await chat_driver.send_message(question))


@pytest.mark.parametrize(
    ("user", "where", "id_to_give"),
    [
        (GUEST, build_direct_conversation(GUEST), "slack:UGUEST"),
        (MEMBER, THREAD.model_copy(update={"audience": "mixed"}), "slack:CHELP"),
        (
            PlatformUser(id="telegram:7"),
            build_direct_conversation(PlatformUser(id="telegram:7")),
            "telegram:7",
        ),
    ],
)
async def test_unlisted_user_gets_principal_id_and_no_document_text(
    chat_driver, user, where, id_to_give
):
    (rejection,) = await chat_driver.send_message(HOURS, user, where)
    assert id_to_give in rejection.reply.markdown
    assert "10:00" not in get_visible_text(rejection)


async def test_user_collection_is_used_only_in_private_chat(open_chat_driver):
    chat_driver = await open_chat_driver(POLICY + '[access]\n"slack:UMEMBER" = ["staff"]')
    question = "What is the door code of the staff entrance?"
    assert "4711" in get_visible_text(
        *await chat_driver.send_message(question, where=build_direct_conversation(MEMBER))
    )
    assert "4711" not in get_visible_text(*await chat_driver.send_message(question))


async def test_follow_up_needs_no_mention_until_second_participant(chat_driver):
    assert await chat_driver.send_message(PARKING, addressed=False) == []
    await chat_driver.send_message(HOURS)
    assert "$3" in get_visible_text(*await chat_driver.send_message(PARKING, addressed=False))
    assert await chat_driver.send_message("I can drive you there", COLLEAGUE, addressed=False) == []
    assert await chat_driver.send_message("great, see you at five", addressed=False) == []
    assert await chat_driver.send_message(PARKING, addressed=False, to_others=True) == []


async def test_ignores_topic_messages_between_two_users(open_chat_driver):
    chat_driver = await open_chat_driver(POLICY + '[access]\n"telegram:-1" = ["default"]')
    topic = Conversation(platform="telegram", chat="-1", thread="5")
    one, other = PlatformUser(id="telegram:1"), PlatformUser(id="telegram:2")
    assert await chat_driver.send_message(HOURS, one, topic)
    assert await chat_driver.send_message(PARKING, one, topic, addressed=False) == []
    assert (
        await chat_driver.send_message("No idea, are you coming?", other, topic, addressed=False)
        == []
    )


async def test_mode_all_posts_only_confident_answers(chat_driver):
    async def send_unaddressed(text, thread, message=None):
        where = THREAD.model_copy(update={"thread": thread})
        return await chat_driver.send_message(
            text, where=where, addressed=False, message=message or thread
        )

    await chat_driver.send_command("mode all", ADMIN)
    assert "$3" in get_visible_text(*await send_unaddressed(PARKING, "2.0"))
    assert await send_unaddressed(UNKNOWN, "3.0") == []
    assert await send_unaddressed("Parking costs too much these days.", "4.0") == []
    assert await send_unaddressed(PARKING, "4.0", message="4.1") == []


async def test_failure_on_unaddressed_question_posts_nothing(chat_driver, monkeypatch):
    def search(*_):
        raise StoreError("The store is down.")

    await chat_driver.send_command("mode all", ADMIN)
    monkeypatch.setattr(chat_driver.container.knowledge_base, "search_passages", search)
    assert await chat_driver.send_message(PARKING, addressed=False, message=THREAD.thread) == []


async def test_history_is_isolated_between_chats(open_chat_driver):
    with FakeAnthropic() as model:
        chat_driver = await open_chat_driver(**model.environment)
        await chat_driver.send_message(f"I am from zebrafinch Ltd. {HOURS}")
        await chat_driver.send_message(PARKING)
        assert "zebrafinch" in str(model.requests[-1])
        before = len(model.requests)
        await chat_driver.send_message(HOURS, where=build_direct_conversation(MEMBER))
        await chat_driver.send_message(
            HOURS, COLLEAGUE, THREAD.model_copy(update={"thread": "9.0"})
        )
        assert len(model.requests) > before
        assert "zebrafinch" not in str(list(model.requests)[before:])


async def test_user_rate_limit_does_not_block_other_users(open_chat_driver):
    chat_driver = await open_chat_driver(
        POLICY + "[limits]\nperson_per_minute = 2\nchat_per_minute = 3"
    )
    replies = [get_visible_text(*await chat_driver.send_message("help")) for _ in range(6)]
    assert ["busy" in reply for reply in replies] == [False] * 2 + [True] * 4
    assert "10:00" in get_visible_text(*await chat_driver.send_message(HOURS, COLLEAGUE))


async def test_rejects_oversized_question_and_names_limit(chat_driver):
    assert "20,000" in get_visible_text(*await chat_driver.send_message("why " * 6000))


async def test_emergency_gets_advice_and_opens_ticket(chat_driver):
    sends = await chat_driver.send_message("I can't breathe")
    assert "emergency number" in get_visible_text(
        *(s for s in sends if s.to.conversation == THREAD)
    )
    assert any(send.to.conversation.chat == "CREVIEW" for send in sends)


async def test_sources_are_shown_only_while_the_chat_may_read_them(chat_driver):
    (answer,) = await chat_driver.send_message(HOURS)
    (sources,) = await chat_driver.press_button(answer, "Show sources", COLLEAGUE)
    assert "10:00 to 20:00" in get_visible_text(sources)
    assert sources.to.only_for == COLLEAGUE
    assert "10:00" not in get_visible_text(
        *await chat_driver.press_button(answer, "Show sources", GUEST)
    )


async def test_counts_each_question_once_by_outcome(chat_driver):
    async def ask(question, thread):
        (answer,) = await chat_driver.send_message(
            question, where=THREAD.model_copy(update={"thread": thread})
        )
        return answer

    liked, disliked, relayed_result, _ = [await ask(HOURS, f"{n}.1") for n in range(4)]
    await ask(UNKNOWN, "5.1")
    (rated,) = await chat_driver.press_button(liked, "👍")
    assert (rated.key, [b.label for b in rated.reply.buttons]) == (
        liked.key,
        ["Show sources", "Ask a person"],
    )
    await chat_driver.press_button(liked, "👎")
    await chat_driver.press_button(disliked, "👍", COLLEAGUE)
    await chat_driver.press_button(disliked, "👎")
    await chat_driver.press_button(relayed_result, "Ask a person")
    await chat_driver.press_button(relayed_result, "Ask a person")
    assert set((await chat_driver.container.stats.get_outcome_counts(1)).model_dump().values()) == {
        1
    }
    assert len(await chat_driver.container.case_manager.tickets.list_cases(ADMIN)) == 1
