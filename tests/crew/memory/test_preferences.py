import time

import pytest

from crew.memory.preference_extraction import extract_statements, has_only_preferences
from crew.memory.preferences import PreferenceMemory
from crew.memory.settings import MemorySettings
from crew.request import Requester
from knowledge.embedding.embedder import Embedder

PRIVATE = Requester(id="slack:U1", chat="slack:D1", private=True)
IN_A, IN_B = (Requester(id="slack:U1", chat=chat) for chat in ("slack:A", "slack:B"))


@pytest.fixture(scope="module")
def embedder():
    return Embedder()


@pytest.fixture
def memory(redis, embedder):
    return PreferenceMemory(redis, MemorySettings(max_preferences=5), embedder.embed_texts)


@pytest.mark.parametrize(
    ("message", "text", "topic"),
    [
        ("Please remember that I use a wheelchair.", "I use a wheelchair.", "other"),
        ("remember: my car is electric", "my car is electric", "other"),
        ("Hi! Call me Dr. Lee. Where do I park?", "Call me Dr. Lee.", "name"),
        ("you can call me sam", "you can call me sam", "name"),
        ("I prefer morning appointments", "I prefer morning appointments", "other"),
        ("I prefer short answers.", "I prefer short answers.", "length"),
        ("From now on, answer in German", "From now on, answer in German", "language"),
        ("I prefer Spanish", "I prefer Spanish", "language"),
        ("Merk dir, dass ich Linux nutze.", "ich Linux nutze.", "other"),
    ],
)
def test_extracts_preference_statements(message, text, topic):
    assert extract_statements(message) == [(text, topic)]


@pytest.mark.parametrize(
    "message",
    [
        "Call me back tomorrow",
        "call me an ambulance",
        "Call me at 555 0100",
        "call me maybe",
        "My name is misspelled",
        "I can't remember my password",
        "Remember me checkbox does not work",
        "Remember my password is greyed out",
        "Do you remember that I asked?",
        "Remember that the code word is marmalade.",
        "> I prefer short answers",
        "```\nI prefer short answers\n```",
        "She said I prefer tea",
        "I prefer " + "x" * 400,
        "",
    ],
)
def test_extracts_nothing_from_other_messages(message):
    assert extract_statements(message) == []
    assert not has_only_preferences(message)


def test_has_only_preferences_is_false_with_a_question():
    assert has_only_preferences("Call me Sam. I prefer short answers. Thanks!")
    assert not has_only_preferences("Call me Sam. Where do I park?")


async def test_selects_preferences_by_similarity(memory):
    await memory.extract_and_store_preferences(
        PRIVATE, "Remember that I am vegetarian. Remember that I drive a van."
    )
    await memory.extract_and_store_preferences(PRIVATE, "Call me Sam")
    food = await memory.load_relevant_preferences(PRIVATE, "What food does the cafeteria have?")
    assert food == ("Call me Sam", "I am vegetarian.")
    assert await memory.load_relevant_preferences(PRIVATE, "Where can I park?") == (
        "Call me Sam",
        "I drive a van.",
    )


async def test_user_without_preferences_needs_no_embedding_or_storage(redis):
    memory = PreferenceMemory(redis, MemorySettings(), embed=pytest.fail)
    assert await memory.extract_and_store_preferences(PRIVATE, "Where can I park?") == ()
    assert await memory.load_relevant_preferences(PRIVATE, "Where can I park?") == ()
    assert await redis.keys() == []


async def test_preferences_are_isolated_per_user_and_shared_chat(memory):
    await memory.extract_and_store_preferences(PRIVATE, "Call me Sam")
    await memory.extract_and_store_preferences(IN_A, "I prefer short answers")
    assert await memory.load_relevant_preferences(PRIVATE, "Hi") == (
        "Call me Sam",
        "I prefer short answers",
    )
    assert await memory.load_relevant_preferences(IN_A, "Hi") == ("I prefer short answers",)
    assert await memory.list_preferences(IN_B) == []
    assert await memory.list_preferences(Requester(id="slack:U2", chat="slack:A")) == []


async def test_newer_preference_replaces_same_topic_and_evicts_oldest(memory):
    for message in ("Call me Sam", "Call me Alex", "I prefer tea.", "i prefer tea"):
        await memory.extract_and_store_preferences(PRIVATE, message)
    assert [preference.text for preference in await memory.list_preferences(PRIVATE)] == [
        "Call me Alex",
        "i prefer tea",
    ]
    await memory.extract_and_store_preferences(
        PRIVATE, "\n".join(f"I prefer room {n}" for n in range(9))
    )
    assert [preference.text[-1] for preference in await memory.list_preferences(PRIVATE)] == list(
        "45678"
    )


async def test_preference_expires_after_90_days(memory, monkeypatch):
    start = time.time()
    await memory.extract_and_store_preferences(PRIVATE, "Call me Sam")
    monkeypatch.setattr("crew.memory.expiring_store.time", lambda: start + 89 * 86400)
    await memory.extract_and_store_preferences(PRIVATE, "I prefer tea")
    assert len(await memory.list_preferences(PRIVATE)) == 2
    monkeypatch.setattr("crew.memory.expiring_store.time", lambda: start + 91 * 86400)
    assert [preference.text for preference in await memory.list_preferences(PRIVATE)] == [
        "I prefer tea"
    ]


async def test_delete_user_data_removes_all_keys(memory, redis):
    await memory.extract_and_store_preferences(PRIVATE, "Call me Sam")
    await memory.extract_and_store_preferences(IN_A, "I prefer tea")
    assert await memory.delete_user_data("slack:U2") == 0
    assert await memory.delete_user_data("slack:U1") == 2
    assert await redis.keys() == []
