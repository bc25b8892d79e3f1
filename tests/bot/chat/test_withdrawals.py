"""Text that left a collection is not served again from stored answers or history."""

import json
import os

import pytest

from adapters.core.events import Conversation, PlatformUser
from tests.bot.conftest import get_visible_text
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.instance import open_instance
from tests.support.platform_harness import wait_until

POLICY = """
admins = ["web:ada"]
[collections.default]
path = "public"
[collections.finance]
path = "finance"
[access]
"slack:1" = ["default"]
"discord:1" = ["default"]
"telegram:1" = ["default"]
"""
SECRET = "7318"
SAFE = f"# Safe\n\nThe combination of the office safe is {SECRET}. Ring 020 7946 0958 for help.\n"
QUESTION = "What is the combination of the office safe?"
FOLLOW_UP = "When does the canteen open?"


@pytest.fixture
def model(working_directory):
    with FakeAnthropic() as server:
        os.environ.update(server.environment)
        yield server


@pytest.fixture(params=["lance", "weaviate"])
async def instance(request, working_directory, redis_url, model):
    async with open_instance(request, request.param, working_directory, redis_url) as instance:
        instance.write_file("public/safe.md", SAFE)
        instance.write_file("public/canteen.md", "# Canteen\n\nThe canteen opens at noon.\n")
        instance.write_file("public/lifts.md", "# Lifts\n\nThe lifts stop at every floor.\n")
        instance.write_file("finance/audit.md", "# Audit\n\nThe audit is in March.\n")
        await instance.restart(POLICY)
        await instance.reindex()
        yield instance


def build_direct_chat(platform):
    conversation = Conversation(platform=platform, chat="D1", audience="private")
    return PlatformUser(id=f"{platform}:1"), conversation


def move_document(instance):
    (instance.directory / "public/safe.md").rename(instance.directory / "finance/safe.md")


def retract_sentence(instance):
    instance.write_file("public/safe.md", "# Safe\n\nRing 020 7946 0958 for help.\n")


def get_last_prompt(model):
    return json.dumps(model.requests[-1].body)


@pytest.mark.parametrize("withdraw", [move_document, retract_sentence])
async def test_redacts_withdrawn_text_in_sources_and_history(instance, model, withdraw):
    chats = [build_direct_chat(platform) for platform in ("slack", "discord", "telegram")]
    answers = [(await instance.send_message(*chat, QUESTION))[0] for chat in chats]
    for (user, _), answer in zip(chats, answers, strict=True):
        assert SECRET in get_visible_text(
            *await instance.press_button(user, answer, "Show sources")
        )
    withdraw(instance)
    await instance.reindex()
    for (user, conversation), answer in zip(chats, answers, strict=True):
        sources = get_visible_text(*await instance.press_button(user, answer, "Show sources"))
        assert SECRET not in sources and "Please ask again" in sources
        assert "noon" in get_visible_text(
            *await instance.send_message(user, conversation, FOLLOW_UP)
        )
        assert SECRET not in get_last_prompt(model) and QUESTION in get_last_prompt(model)


async def test_an_edit_elsewhere_in_the_document_withdraws_nothing(instance, model):
    user, conversation = build_direct_chat("slack")
    masked_sentence = "The test card is 4111 1111 1111 1111.\n"
    instance.write_file("public/safe.md", SAFE + masked_sentence)
    await instance.reindex()
    (answer,) = await instance.send_message(user, conversation, QUESTION)
    added = "".join(f"Shelf {number} holds the ledgers of that year.\n" for number in range(20))
    instance.write_file("public/safe.md", SAFE + masked_sentence + added)
    await instance.reindex()
    sources = get_visible_text(*await instance.press_button(user, answer, "Show sources"))
    assert SECRET in sources and "[CARD]" in sources
    await instance.send_message(user, conversation, FOLLOW_UP)
    assert any(SECRET in turn.text for turn in model.requests[-1].find_data_blocks("turn"))


async def test_a_summary_is_withheld_and_not_summarised_again(instance, model):
    await instance.restart(POLICY + "[memory]\nconversation_tokens = 400\n")
    user, conversation = build_direct_chat("slack")
    memory = instance.container.conversations

    async def fill_history():
        for _ in range(9):
            await instance.send_message(user, conversation, FOLLOW_UP + " Thank you." * 8)
            await memory.wait_for_summaries()
        return (await memory.load_history(conversation.key, ["default"])).summary

    await instance.send_message(user, conversation, QUESTION)
    assert SECRET in await fill_history()
    move_document(instance)
    await instance.reindex()
    model.requests.clear()
    assert "canteen" in await fill_history()
    assert not any(SECRET in json.dumps(request.body) for request in model.requests)


async def test_history_of_format_1_is_checked_through_its_stored_answer(instance, redis):
    user, conversation = build_direct_chat("slack")
    await instance.send_message(user, conversation, QUESTION)
    key = f"deskcrew:memory:turns:{conversation.key}"
    record = json.loads(await redis.get(key))
    del record["exchanges"][0]["references"]
    await redis.set(key, json.dumps(record))

    async def load_turns():
        history = await instance.container.conversations.load_history(conversation.key, ["default"])
        return [turn.text for turn in history.turns]

    assert SECRET in (await load_turns())[1]
    move_document(instance)
    await instance.reindex()
    assert await load_turns() == [QUESTION]


@pytest.mark.parametrize(
    ("withdraw", "keeps_answer"), [(move_document, False), (retract_sentence, True)]
)
async def test_redacts_withdrawn_text_in_saved_web_conversation(instance, withdraw, keeps_answer):
    token = await instance.issue_token("kim")
    response = await instance.send_request(token, "POST", "/api/chat", json={"question": QUESTION})
    path = f"/api/conversations/{response.json()['conversation']}"

    async def read_conversation():
        return (await instance.send_request(token, "GET", path)).json()

    async def has_sources_message():
        return len((await read_conversation())["messages"]) == 3

    answer = (await read_conversation())["messages"][1]
    (action,) = (b["action"] for b in answer["body"]["buttons"] if b["label"] == "Show sources")
    press = {"message": answer["id"], "action": action}
    await instance.send_request(token, "POST", f"{path}/presses", json=press)
    await wait_until(has_sources_message)

    async def find_secret():
        contents = await read_conversation()
        return [SECRET in json.dumps(x) for x in (*contents["messages"][1:], contents["grounds"])]

    assert await find_secret() == [True, True, True]
    withdraw(instance)
    await instance.reindex()
    assert await find_secret() == [keeps_answer, False, False]


@pytest.mark.parametrize("withdraw", [move_document, retract_sentence])
async def test_trace_hides_withdrawn_text_from_restricted_admin(instance, withdraw):
    token = await instance.issue_token("kim")
    await instance.send_request(token, "POST", "/api/chat", json={"question": QUESTION})
    restricted = await instance.issue_token("ada", ("admin",), ("default",))
    unrestricted = await instance.issue_token("ada", ("admin",), ("default", "finance"))
    (trace,) = await instance.read_traces(restricted)
    assert f"is {SECRET}" in trace
    withdraw(instance)
    await instance.reindex()
    (trace,) = await instance.read_traces(restricted)
    assert (f"is {SECRET}" in trace, QUESTION in trace) == (False, True)
    (trace,) = await instance.read_traces(unrestricted)
    assert f"is {SECRET}" in trace
