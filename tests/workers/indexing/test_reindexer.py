import shutil
from contextlib import closing

import pytest

from adapters.core.events import Conversation
from adapters.core.replies import Destination
from adapters.queues.outbox import Outbox
from adapters.transport.background_tasks import run_background_tasks
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource
from knowledge.sources.settings import CollectionSettings
from tests.support.platform_harness import wait_until
from workers.indexing import reindexer, triggers
from workers.indexing.requests import ReindexRequest, ReindexRequestStore


class ReindexHarness:
    def __init__(self, redis, directory, knowledge_base):
        self.redis, self.knowledge_base, self.directory = redis, knowledge_base, directory / "docs"
        self.requests = ReindexRequestStore(redis)
        self.collections = {"default": CollectionSettings(path=self.directory, sync_minutes=0.001)}
        self.directory.mkdir()
        (directory / "learned").mkdir()
        for name in ("gym", "pool", "sauna"):
            (self.directory / f"{name}.md").write_text(f"# {name}\n\nThe {name} opens at nine.")

        async def load_learned_source(collection):
            return DirectorySource(directory / "learned")

        self.reindexer = reindexer.Reindexer(
            redis, knowledge_base, self.collections, load_learned_source
        )

    async def reindex(self, **fields):
        """Run a reindex and return every version of the admin's message."""
        await self.redis.delete("deskcrew:outbox:web")
        to = Destination(conversation=Conversation.from_chat_id("web:admin"))
        await self.requests.submit_request(
            ReindexRequest(id="reply:1", collections=("default",), to=to, **fields)
        )
        await self.reindexer.run({})
        assert await self.requests.get_oldest_due_request() is None
        return [send for _, send in await Outbox(self.redis).read_entries("web")]

    @property
    def document_names(self):
        return {
            state.name for state in self.knowledge_base.list_documents("default") if state.passages
        }


@pytest.fixture
def harness(redis, tmp_path):
    with closing(
        KnowledgeBase(SearchSettings(), WeaviateSettings(), tmp_path / "data")
    ) as knowledge_base:
        yield ReindexHarness(redis, tmp_path, knowledge_base)


async def test_progress_and_report_update_one_message(harness, monkeypatch):
    monkeypatch.setattr(reindexer, "_PROGRESS_INTERVAL_SECONDS", 0.001)
    *progress, report = await harness.reindex()
    assert "of 3 documents" in progress[0].reply.title
    assert all(step.transient and step.version < report.version for step in progress)
    assert {step.key for step in progress} == {report.key}
    assert "3 added, 0 changed, 0 removed, 0 failed" in report.reply.markdown


async def test_missing_directory_removes_nothing_and_is_reported(harness):
    await harness.reindex()
    shutil.rmtree(harness.directory)
    report = (await harness.reindex(confirmed=True, readable={"default"}))[-1].reply
    assert "failures" in report.title
    assert str(harness.directory) in report.facts[0].value
    assert len(harness.document_names) == 3


async def test_mass_removal_requires_confirmation(harness):
    await harness.reindex()
    for name in ("gym.md", "pool.md"):
        (harness.directory / name).unlink()
    assert "reindex default confirm" in (await harness.reindex())[-1].reply.markdown
    assert len(harness.document_names) == 3
    await harness.reindex(confirmed=True)
    assert harness.document_names == {"sauna.md"}


async def test_report_omits_file_names_of_denied_collection(harness):
    (harness.directory / "layoffs.pdf").write_bytes(b"%PDF-1.7")
    report = (await harness.reindex())[-1].reply
    assert "1 failed" in report.markdown
    assert "layoffs" not in report.model_dump_json()


async def test_request_resubmitted_during_run_stays_pending(harness):
    await harness.requests.submit_request(
        ReindexRequest(id="sync:default", collections=("default",))
    )
    running = await harness.requests.get_oldest_due_request()
    await harness.requests.submit_request(
        ReindexRequest(id="sync:default", collections=("default",))
    )
    await harness.requests.complete_request(*running)
    assert await harness.requests.get_oldest_due_request()


@pytest.mark.parametrize("trigger", [{"watch": False}, {"sync_minutes": 0}])
async def test_schedule_or_watcher_indexes_new_file(harness, monkeypatch, trigger):
    monkeypatch.setattr(triggers, "_POLL_INTERVAL_SECONDS", 0.05)
    harness.collections["default"] = harness.collections["default"].model_copy(update=trigger)

    async def is_indexed(name):
        await harness.reindexer.run({})
        return name in harness.document_names

    async with run_background_tasks(
        triggers.ReindexTriggers(harness.redis, harness.collections).run()
    ):
        await wait_until(lambda: is_indexed("gym.md"))
        (harness.directory / "cafe.md").write_text("# Cafe\n\nThe cafe opens at eight.")
        await wait_until(lambda: is_indexed("cafe.md"))
