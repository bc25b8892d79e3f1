"""A damaged index is detected, reported and rebuilt from the sources."""

import shutil

import pytest
from weaviate.classes.query import Filter

from bot.config.settings import load_settings
from bot.container import open_container
from bot.runtime.diagnostics import run_diagnostics
from bot.runtime.local_indexing import index_empty_collections
from knowledge.errors import DamagedIndexError
from knowledge.stores.index_state import hash_collection_name, read_index_state
from tests.fakes.in_memory_source import InMemorySource
from workers.indexing.monitor import IndexMonitor
from workers.indexing.reindexer import Reindexer
from workers.indexing.requests import ReindexRequest

UNRELATED_QUESTION = "What is the capital of France?"
DAMAGE = [
    ("lance", "delete ."),
    ("lance", "delete *-passages.lance"),
    ("lance", "delete *-head.json"),
    ("lance", "delete *-vocabulary.json"),
    ("lance", "truncate **/*"),
    ("lance", "truncate *-passages.lance/data/*"),
    ("lance", "truncate *-passages.lance/_indices/**/*"),
    ("lance", "truncate *-records.lance/_versions/*"),
    ("weaviate", "classes Note Document Passage"),
    ("weaviate", "classes Passage"),
    ("weaviate", "objects Passage"),
    ("weaviate", "objects Document"),
    ("weaviate", "tenants Document"),
]


def damage_index(workspace, damage):
    action, *targets = damage.split()
    store = workspace.open_knowledge_base()._ensure_snapshot_reader().store
    if workspace.store_kind == "lance":
        for path in (
            [store._directory] if targets == ["."] else list(store._directory.glob(targets[0]))
        ):
            if action == "delete":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            elif path.is_file():
                path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        return
    tenant = read_index_state(store, "default").active.index
    for target in targets:
        objects = store._client.collections.use(store._prefix + target)
        if action == "classes":
            store._client.collections.delete(objects.name)
        elif action == "tenants":
            objects.tenants.remove(tenant)
        else:
            objects.with_tenant(tenant).data.delete_many(Filter.by_property("revision").like("*"))


async def load_learned(_):
    return InMemorySource({"learned/1.md": "The harbour master is in room 4."}, id="learned")


def create_reindexer(container, knowledge_base):
    return Reindexer(container.redis, knowledge_base, container.policy.collections, load_learned)


@pytest.fixture
async def container(workspace, redis_url, monkeypatch):
    """The container, after a worker has indexed two files and a learned answer."""
    monkeypatch.setenv("REDIS_URL", redis_url)
    workspace.write_files("docs/a.md", "docs/b.md")
    workspace.write_policy(default="docs")
    async with open_container(load_settings(), tools=False) as container:
        await container.reindex_requests.submit_request(
            ReindexRequest(id="sync:default", collections=("default",))
        )
        await create_reindexer(container, workspace.open_knowledge_base()).run({})
        yield container


@pytest.mark.parametrize(("workspace", "damage"), DAMAGE, indirect=["workspace"])
async def test_damage_is_reported_and_repaired(workspace, container, damage):
    expected = {"a.md", "b.md", "learned/1.md"}
    running, restarted = container.knowledge_base, workspace.open_knowledge_base()
    assert workspace.list_served("default", running) == expected
    damage_index(workspace, damage)

    for knowledge_base in (running, restarted):
        monitor = IndexMonitor(
            container.reindex_requests, knowledge_base, container.policy.collections
        )
        assert "index is damaged" in await monitor.check_indexes()
        with pytest.raises(DamagedIndexError):
            knowledge_base.search_passages(UNRELATED_QUESTION, ["default"])
    failed = [check.detail for check in await run_diagnostics(load_settings()) if not check.ok]
    assert any("index is damaged" in detail for detail in failed)

    await create_reindexer(container, workspace.open_knowledge_base()).run({})
    assert await monitor.check_indexes() is None
    assert workspace.list_served("default", running) == expected
    assert workspace.list_served("default", restarted) == expected
    assert len(running._ensure_snapshot_reader().store.list_indexes()) == 1


@pytest.mark.parametrize(
    ("workspace", "damage"), [DAMAGE[0], DAMAGE[4], *DAMAGE[8:11]], indirect=["workspace"]
)
async def test_search_detects_damage_before_monitor_does(workspace, container, damage):
    container.knowledge_base.search_passages("harbour", ["default"])
    damage_index(workspace, damage)
    with pytest.raises(DamagedIndexError):
        container.knowledge_base.search_passages("harbour", ["default"])


async def test_learned_answers_return_after_command_rebuilds(workspace, container):
    monitor = IndexMonitor(
        container.reindex_requests, container.knowledge_base, container.policy.collections
    )
    assert await monitor.check_indexes() is None
    container.knowledge_base._ensure_snapshot_reader().store.write_metadata(
        f"{hash_collection_name('default')}-head", ""
    )
    index_empty_collections(load_settings(), workspace.open_knowledge_base())
    assert workspace.list_served("default") == {"a.md", "b.md"}
    assert await monitor.check_indexes() is None
    await create_reindexer(container, workspace.open_knowledge_base()).run({})
    assert "learned/1.md" in workspace.list_served("default")


async def test_partial_rebuild_answers_but_never_declines(workspace, container):
    knowledge_base = container.knowledge_base
    knowledge_base._ensure_snapshot_reader().store.write_metadata(
        f"{hash_collection_name('default')}-head", "{"
    )
    assert knowledge_base.index_collection("default", [await load_learned("default")]).rebuilt
    assert knowledge_base.search_passages(
        "Which room is the harbour master in?", ["default"]
    ).passages
    with pytest.raises(DamagedIndexError, match="rebuild has not finished"):
        knowledge_base.search_passages(UNRELATED_QUESTION, ["default"])
