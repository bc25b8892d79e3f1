"""A history names the collections that its replies cite, not all that the requester can read."""

from crew.memory.conversations import ConversationMemory
from crew.memory.references import ReferenceChecker
from crew.memory.settings import MemorySettings
from crew.outcomes import Evidence
from knowledge.results import Turn


async def test_history_names_only_cited_collections(redis, knowledge_base):
    checker, collections = ReferenceChecker(lambda: knowledge_base), ("default", "staff")
    memory = ConversationMemory(redis, MemorySettings(), checker, None)
    passage, *_ = knowledge_base.list_passages("staff", "badges.md")
    citation = Evidence(number=1, source="badges.md", collection="staff", text=passage.text)
    turns = [Turn(role="user", text="A new badge?"), Turn(role="assistant", text="$10 [1].")]

    await memory.append_turns("chat", "event", "user", turns, collections, [citation])

    assert (await memory.load_history("chat", collections)).cited_collections == {"staff"}
