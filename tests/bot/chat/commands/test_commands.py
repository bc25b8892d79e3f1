import pytest

from adapters.core.events import CommandReceived
from tests.bot.conftest import (
    ADMIN,
    GUEST,
    MEMBER,
    THREAD,
    build_direct_conversation,
    get_visible_text,
)
from tests.support.redis_contents import find_keys_containing
from workers.analytics.digest import send_digest_if_due

HOURS = "When are the visiting hours?"
EMAIL = 'do send_email to=a@example.com subject="Hi" body="Hello"'


@pytest.mark.parametrize(
    "text", ["reindex", "allow", "pause", "resume", "mode all", "gaps", "stats"]
)
async def test_rejects_admin_commands_from_non_admins(chat_driver, text):
    (rejection,) = await chat_driver.send_command(text)
    assert "Only an admin" in rejection.reply.markdown
    assert rejection.to.only_for == MEMBER
    assert await chat_driver.container.reindex_requests.get_oldest_due_request() is None
    assert await chat_driver.container.chats.list_overridden_chats() == []


async def test_reindex_submits_request_and_lists_collections_after_typo(chat_driver):
    assert "`staff`" in get_visible_text(*await chat_driver.send_command("reindex stuff", ADMIN))
    assert await chat_driver.container.reindex_requests.get_oldest_due_request() is None
    await chat_driver.send_message("reindex staff confirm", ADMIN)
    order, _ = await chat_driver.container.reindex_requests.get_oldest_due_request()
    assert (order.collections, order.confirmed, order.readable) == (("staff",), True, {"default"})


@pytest.mark.parametrize(
    "text",
    ["help", "Help?", "/help", "/deskcrew help", "`/deskcrew help`", "/deskcrew", "/deskcrew no"],
)
async def test_commands_also_work_after_a_mention(chat_driver, text):
    visible = get_visible_text(*await chat_driver.send_message(text))
    assert "/deskcrew ask QUESTION" in visible
    assert "reindex" not in visible


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("help me find the visiting hours", "10:00"),
        ("do you charge for parking?", "$"),
        ("forget it, how do I reset my portal password?", "Forgot password"),
    ],
)
async def test_a_question_that_starts_like_a_command_is_a_question(chat_driver, question, expected):
    assert expected in get_visible_text(*await chat_driver.send_message(question))


@pytest.mark.parametrize(
    "question",
    [
        "plan options for retirees?",
        "plan a team offsite",
        "Plan my parental leave",
        "plan details",
        "person in charge of billing?",
        "do send_email requests need approval?",
        "invite friends?",
        "/etc/hosts is what?",
    ],
)
async def test_keeps_leading_command_word_in_question(chat_driver, question):
    await chat_driver.send_message(question)
    loaded_history = await chat_driver.container.conversations.load_history(THREAD.key, ["default"])
    assert loaded_history.turns[0].text == question


@pytest.mark.parametrize("text", ["pause", "/pause", "/deskcrew pause"])
async def test_a_forwarded_command_is_only_text(chat_driver, text):
    await chat_driver.send_message(text, ADMIN, forwarded=True)
    assert await chat_driver.container.chats.list_overridden_chats() == []


@pytest.mark.parametrize(
    ("text", "tickets"),
    [
        ("I want to talk to a person", 1),
        ("I need a human", 1),
        ("Hi, can you connect me to a live agent please?", 1),
        ("Ich möchte mit einem Menschen sprechen", 1),
        ("I need a human resources form", 0),
        ("Can I speak with someone, please?", 1),
        ("Can I speak with someone in intensive care after nine?", 0),
    ],
)
async def test_escalation_phrase_opens_ticket(chat_driver, text, tickets):
    await chat_driver.send_message(text)
    assert len(await chat_driver.container.case_manager.tickets.list_cases(ADMIN)) == tickets


async def test_seeds_thread_history_from_command_answer(chat_driver):
    channel = THREAD.model_copy(update={"thread": None})
    command = chat_driver.build_event(CommandReceived, MEMBER, channel, text=f"ask {HOURS}")
    await chat_driver.deliver_event(command)
    follow_ups = ["And for children?", "And on Sundays?"]
    for text in follow_ups:
        await chat_driver.send_message(text, under_command=command.id)
    loaded_history = await chat_driver.container.conversations.load_history(THREAD.key, ["default"])
    assert [turn.text for turn in loaded_history.turns if turn.role == "user"] == [
        HOURS,
        *follow_ups,
    ]


async def test_seeded_history_contains_only_visible_command_text(chat_driver):
    channel = THREAD.model_copy(update={"thread": None})
    text_input = f"ask {HOURS} I am pat@example.com. {'I come by bus. ' * 15}My aunt is Mrs Okoro."
    command = chat_driver.build_event(
        CommandReceived, MEMBER, channel, text=text_input, message=None
    )
    (answer,) = await chat_driver.deliver_event(command)
    await chat_driver.send_message("And on Sundays?", ADMIN, under_command=command.id)
    loaded_history = await chat_driver.container.conversations.load_history(THREAD.key, ["default"])
    assert loaded_history.turns[0].text == answer.reply.title
    assert not any(word in loaded_history.model_dump_json() for word in ("pat@", "Okoro"))


async def test_rejected_command_is_not_visible_to_channel(chat_driver):
    (rejection,) = await chat_driver.send_command("learned")
    assert rejection.to.only_for == MEMBER


async def test_uploads_outside_thread_adds_thread_hint(chat_driver):
    channel = THREAD.model_copy(update={"thread": None})
    assert "mention me there" in get_visible_text(
        *await chat_driver.send_command("uploads", where=channel)
    )
    assert "mention me there" not in get_visible_text(*await chat_driver.send_message("uploads"))


async def test_plan_and_person_take_their_arguments_after_a_mention(chat_driver):
    assert "plan command" in get_visible_text(
        *await chat_driver.send_message("plan email the refund policy")
    )
    await chat_driver.send_message(HOURS)
    await chat_driver.send_message("person can I come earlier?")
    (ticket,) = await chat_driver.container.case_manager.tickets.list_cases(ADMIN)
    assert ticket.question == "can I come earlier?"
    assert "answer with citations" in ticket.summary


async def test_a_slash_command_that_is_only_a_question_is_answered(chat_driver):
    assert "10:00" in get_visible_text(*await chat_driver.send_command(HOURS))


async def test_allow_pause_and_resume_take_effect_at_once(chat_driver):
    shared = THREAD.model_copy(update={"audience": "mixed"})

    async def get_guest_response():
        return get_visible_text(*await chat_driver.send_message(HOURS, GUEST, shared))

    assert "give an admin" in await get_guest_response()
    await chat_driver.send_command("allow default", ADMIN, shared)
    assert "10:00" in await get_guest_response()
    await chat_driver.send_command("pause", ADMIN, shared)
    assert "paused" in await get_guest_response()
    await chat_driver.send_command("resume", ADMIN, shared)
    assert "10:00" in await get_guest_response()
    await chat_driver.send_command("allow none", ADMIN, shared)
    assert "give an admin" in await get_guest_response()


async def test_do_posts_a_card_with_the_exact_arguments_and_runs_nothing(chat_driver):
    (card,) = [
        s for s in await chat_driver.send_command(EMAIL) if s.to.conversation.chat == "CREVIEW"
    ]
    assert "Argument to: a@example.com" in get_visible_text(card)
    assert not (chat_driver.container.settings.core.data_dir / "outbox").exists()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("do launch x=1", "launch"),
        ("do send_email to=nobody subject=a body=b", "to"),
        ("do send_email hi", "key=value"),
    ],
)
async def test_invalid_do_reports_error_and_creates_no_request(chat_driver, text, named):
    (rejection,) = await chat_driver.send_message(text)
    assert named in rejection.reply.facts[0].value
    assert await chat_driver.container.case_manager.approvals.list_cases(ADMIN) == []


async def test_unlisted_user_cannot_request_actions(chat_driver):
    (rejection,) = await chat_driver.send_command(EMAIL, GUEST, build_direct_conversation(GUEST))
    assert "give an admin" in rejection.reply.markdown


async def test_status_shows_only_ids_to_unlisted_user(chat_driver):
    visible = get_visible_text(
        *await chat_driver.send_command("status", GUEST, build_direct_conversation(GUEST))
    )
    assert "slack:UGUEST" in visible
    assert "default" not in visible


async def test_gaps_are_grouped_masked_and_sorted_by_count(chat_driver, redis):
    for number, question in enumerate(
        [
            "Who won the chess world championship? I am a@example.com",
            "Do you have a swimming pool?",
            "Is there a swimming pool I can use?",
        ]
    ):
        await chat_driver.send_message(
            question, where=THREAD.model_copy(update={"thread": f"{number}.1"})
        )
    (report,) = await chat_driver.send_message("gaps", ADMIN)
    assert report.to.only_for == ADMIN
    assert [fact.label[0] for fact in report.reply.facts] == ["2", "1"]
    assert "swimming" in report.reply.facts[0].value
    assert "a@example.com" not in get_visible_text(report)

    async def digest(readable):
        await send_digest_if_due(redis, chat_driver.container.gaps, "slack:CREVIEW", readable)
        return get_visible_text(*await chat_driver.read_new_messages())

    await redis.set("deskcrew:gaps:digest", "2020-W01")
    assert await digest({"staff"}) == ""
    await redis.set("deskcrew:gaps:digest", "2020-W01")
    assert "swimming" in await digest({"default"})
    assert await digest({"default"}) == ""


async def test_forget_erases_all_user_text(chat_driver, redis):
    where = build_direct_conversation(MEMBER)
    await chat_driver.send_message("Remember that I prefer zebrafinch examples", where=where)
    await chat_driver.send_message("Do you breed the zebrafinch in Mongolia?", where=where)
    assert "zebrafinch" in get_visible_text(*await chat_driver.send_message("memory", where=where))
    assert "audit log" in get_visible_text(
        *await chat_driver.send_message("forget confirm", where=where)
    )
    await redis.delete("deskcrew:outbox:slack")
    assert await find_keys_containing(redis, "zebrafinch") == []


async def test_an_admin_whose_token_names_collections_reindexes_only_those(chat_driver):
    narrowed = ADMIN.model_copy(update={"collections": ("default",)})
    assert "`staff`" not in get_visible_text(
        *await chat_driver.send_command("reindex staff", narrowed)
    )
    await chat_driver.send_command("reindex", narrowed)
    order, _ = await chat_driver.container.reindex_requests.get_oldest_due_request()
    assert order.collections == ("default",)


async def test_stats_need_every_collection(chat_driver):
    assert "Declined: 0" in get_visible_text(*await chat_driver.send_command("stats", ADMIN))
    narrowed = ADMIN.model_copy(update={"collections": ("default",)})
    assert "every collection" in get_visible_text(
        *await chat_driver.send_command("stats", narrowed)
    )
