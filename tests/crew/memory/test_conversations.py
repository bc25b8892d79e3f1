import asyncio
import time

import pytest

from crew.llm.tokens import count_tokens
from crew.memory.conversations import ConversationHistory
from crew.memory.settings import MemorySettings
from knowledge.results import Turn
from tests.support.memory_factory import build_memory
from tests.support.redis_dump import dump_redis

BUDGET = 400
SETTINGS = MemorySettings(conversation_tokens=BUDGET)
PUBLIC, BOTH = ("default",), ("default", "hr")


class FakeSummarizer:
    """Keeps the first word of each question, so that a test can follow it into the summary."""

    def __init__(self):
        self.limits = []
        self.started, self.may_finish = asyncio.Event(), asyncio.Event()
        self.may_finish.set()

    async def __call__(self, summary, turns, max_tokens):
        self.limits.append(max_tokens)
        self.started.set()
        await self.may_finish.wait()
        return " ".join([summary, *(t.text.split()[0] for t in turns if t.role == "user")])


@pytest.fixture
def summarizer():
    return FakeSummarizer()


@pytest.fixture
async def memory(redis, summarizer):
    memory = build_memory(redis, SETTINGS, summarizer)
    yield memory
    await memory.close()


async def append_question(memory, word, *, key="A", user_id="p1", collections=PUBLIC, padding=0):
    turns = [Turn(role="user", text=word + " pad" * padding), Turn(role="assistant", text="Noted.")]
    await memory.append_turns(key, f"event-{hash(word)}", user_id, turns, collections)


async def append_questions(memory, count=8, prefix="filler", **options):
    for number in range(count):
        await append_question(memory, f"{prefix}{number}", padding=40, **options)
        await memory.wait_for_summaries()


def count_history_tokens(history):
    return count_tokens(history.summary) + sum(count_tokens(one.text) for one in history.turns)


async def test_history_is_isolated_per_conversation(memory):
    await append_question(memory, "marmalade")
    assert (await memory.load_history("A", PUBLIC)).turns[0].text == "marmalade"
    await append_questions(memory)
    assert "marmalade" in (await memory.load_history("A", PUBLIC)).summary
    assert await memory.load_history("B", PUBLIC) == ConversationHistory()


async def test_each_event_is_stored_once_under_concurrent_repeats(memory):
    await asyncio.gather(*(append_question(memory, f"word{n % 5}") for n in range(15)))
    questions = [turn.text for turn in (await memory.load_history("A", PUBLIC)).turns[::2]]
    assert sorted(questions) == [f"word{n}" for n in range(5)]


async def test_every_turn_is_either_recent_or_summarised_within_the_budget(memory):
    await append_questions(memory, 20)
    history = await memory.load_history("A", PUBLIC)
    words = history.summary.split() + [turn.text.split()[0] for turn in history.turns[::2]]
    assert words == [f"filler{n}" for n in range(20)]
    assert count_history_tokens(history) <= BUDGET


async def test_higher_usage_selects_stronger_compression(memory, summarizer):
    await append_questions(memory, 6)
    await append_questions(memory, 5, key="B")
    await append_question(memory, "long", key="B", padding=500)
    await memory.wait_for_summaries()
    usual, overfull = summarizer.limits
    assert overfull < usual


async def test_append_does_not_wait_for_summary(memory, summarizer):
    summarizer.may_finish.clear()
    for number in range(12):
        await append_question(memory, f"word{number}", padding=40)
    await summarizer.started.wait()
    history = await memory.load_history("A", PUBLIC)
    assert history.turns[-2].text.startswith("word11")
    assert count_history_tokens(history) <= BUDGET


async def test_summary_failure_drops_only_oldest_turns(redis, caplog):
    async def raise_error(summary, turns, max_tokens):
        raise RuntimeError(turns[0].text)

    memory = build_memory(redis, SETTINGS, raise_error)
    await append_questions(memory, 40)
    assert (await memory.load_history("A", PUBLIC)).turns[-2].text.startswith("filler39")
    assert "filler0 " not in await dump_redis(redis)
    assert "filler" not in caplog.text


async def test_oversized_turn_is_truncated_in_the_middle(memory):
    await append_question(memory, "Start" + "长" * 50_000 + "End")
    history = await memory.load_history("A", PUBLIC)
    assert history.turns[0].text.startswith("Start")
    assert history.turns[0].text.endswith("End")
    assert count_history_tokens(history) <= BUDGET


async def test_history_excludes_denied_collections(memory):
    await append_question(memory, "salary", collections=BOTH)
    assert await memory.load_history("A", PUBLIC) == ConversationHistory()
    await append_questions(memory)
    assert "salary" in (await memory.load_history("A", BOTH)).summary
    narrower = await memory.load_history("A", PUBLIC)
    assert "filler0" in narrower.summary
    assert "salary" not in narrower.model_dump_json()


async def test_delete_user_data_removes_turns_and_derived_summaries(memory, redis):
    await append_question(memory, "marmalade")
    await append_questions(memory, 14, user_id="p2")
    await append_question(memory, "quince", key="B")
    await append_question(memory, "kept", key="B", user_id="p2")
    assert await memory.delete_user_data("p1") == 2
    stored = await dump_redis(redis)
    assert [word for word in ("marmalade", "quince", "p1", "kept") if word in stored] == ["kept"]
    await append_question(memory, "quince", key="B")
    assert len((await memory.load_history("B", PUBLIC)).turns) == 2
    assert all([await redis.ttl(key) > 0 for key in await redis.keys()])


async def test_running_summary_does_not_restore_deleted_turns(memory, summarizer, redis):
    summarizer.may_finish.clear()
    await append_question(memory, "marmalade")
    for number in range(6):
        await append_question(memory, f"word{number}", user_id="p2", padding=40)
    await summarizer.started.wait()
    await memory.delete_user_data("p1")
    summarizer.may_finish.set()
    await memory.wait_for_summaries()
    assert "marmalade" not in await dump_redis(redis)


async def test_turns_and_summaries_expire_in_active_conversation(memory, monkeypatch):
    await append_questions(memory)
    start = time.time()
    monkeypatch.setattr("crew.memory.expiring_store.time", lambda: start + 20 * 86400)
    await append_question(memory, "later")
    monkeypatch.setattr("crew.memory.expiring_store.time", lambda: start + 31 * 86400)
    history = await memory.load_history("A", PUBLIC)
    assert (history.summary, [turn.text for turn in history.turns]) == ("", ["later", "Noted."])


async def test_clear_history_empties_conversation(memory):
    await append_questions(memory)
    await memory.clear_history("A")
    assert await memory.load_history("A", PUBLIC) == ConversationHistory()
