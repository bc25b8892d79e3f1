"""Removals are held only while a source may be incomplete, and admins are told."""

from functools import partial

import pytest

from bot.config.settings import load_settings
from bot.container import open_container
from bot.runtime.diagnostics import run_diagnostics
from bot.runtime.hold_notices import notify_admins_of_hold
from knowledge.parsers import limits
from workers.indexing.formatting import format_counts
from workers.indexing.reindexer import Reindexer
from workers.indexing.requests import ReindexRequest

NAMES = [f"docs/{letter}.md" for letter in "abcdefg"]


def test_later_deletions_and_retractions_apply_during_hold(workspace):
    workspace.write_files(*NAMES)
    workspace.write_policy(default="docs")
    workspace.run_index()
    workspace.delete_files(*NAMES[:4])
    result = workspace.run_index()
    assert (result.exit_code, "d.md" in result.output) == (1, True)
    workspace.delete_files("docs/e.md")
    (workspace.directory / "docs/f.md").write_text("")
    workspace.run_index()
    assert workspace.list_served("default") == {"a.md", "b.md", "c.md", "d.md", "g.md"}
    workspace.delete_files("docs/f.md", "docs/g.md")
    workspace.run_index()
    assert workspace.list_served("default") == {"a.md", "b.md", "c.md", "d.md"}
    workspace.write_files("docs/a.md")
    assert workspace.run_index("--yes").exit_code == 0
    assert workspace.list_served("default") == {"a.md"}


@pytest.mark.parametrize("content", [b"", b"\x00\x01\x02" * 9, b"Too large. " * 99], ids=range(3))
def test_file_replaced_by_unreadable_one_is_no_longer_served(workspace, monkeypatch, content):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 500)
    workspace.write_files(*NAMES[:2])
    workspace.write_policy(default="docs")
    workspace.run_index()
    (workspace.directory / "docs/a.md").write_bytes(content)
    assert "1 failed" in workspace.run_index().output
    assert workspace.list_served("default") == {"b.md"}
    workspace.write_files("docs/a.md")
    assert "1 added" in workspace.run_index().output


def test_file_that_becomes_draft_is_no_longer_served(workspace):
    workspace.write_files(NAMES[0])
    workspace.write_policy(default="docs")
    workspace.run_index()
    (workspace.directory / NAMES[0]).write_text("---\ndraft: true\n---\nThe harbour closes.")
    for arguments in (["--dry-run"], []):
        result = workspace.run_index(*arguments)
        assert (result.exit_code, "a.md, skipped: " in result.output) == (0, True)
    assert workspace.list_served("default") == set()


@pytest.mark.parametrize("prefix", ["", "2026-"])
def test_files_moved_to_another_collection_are_not_held(workspace, prefix):
    workspace.write_files(*NAMES[:2], "crew/z.md")
    workspace.write_policy(default="docs", crew="crew")
    workspace.run_index()
    for name in ("a.md", "b.md"):
        (workspace.directory / "docs" / name).rename(workspace.directory / f"crew/{prefix}{name}")
    assert workspace.run_index().exit_code == 0
    assert workspace.list_served("default") == set()


async def test_notifies_admins_of_hold_once(workspace, redis_url, monkeypatch):
    monkeypatch.setenv("REDIS_URL", redis_url)
    workspace.write_files(*NAMES[:3])
    workspace.write_policy(
        'admins = ["slack:UADMIN"]\n[approvals]\nchannel = "web:reviewers"', crew="docs"
    )
    settings = load_settings()
    async with open_container(settings, tools=False) as container:
        settings.by_platform["slack"] = None
        reindexer = Reindexer(
            container.redis,
            container.knowledge_base,
            container.policy.collections,
            container.case_manager.learned_answers.load_source,
            partial(notify_admins_of_hold, container.settings, container.access, container.outbox),
        )
        for deleted in ([], NAMES[:2], []):
            workspace.delete_files(*deleted)
            await container.reindex_requests.submit_request(
                ReindexRequest(id="sync:crew", collections=("crew",))
            )
            await reindexer.run({})
        [(_, private)] = await container.outbox.read_entries("slack")
        [(_, shared)] = await container.outbox.read_entries("web")
        record = (
            await container.reindex_requests.get_last_reindexes(container.policy.collections)
        )["crew"]
    assert private.to.only_for.id == "slack:UADMIN"
    assert [fact.value for fact in private.reply.facts] == ["a.md", "b.md"]
    assert "reindex crew confirm" in shared.reply.markdown
    assert shared.reply.facts == ()
    assert "2 held for removal" in format_counts(record.report)
    [check] = [
        each for each in await run_diagnostics(load_settings()) if each.subject == "Collection crew"
    ]
    assert not check.ok
    assert "a.md, b.md" in check.detail


def test_documents_of_unmounted_subdirectory_are_held(workspace, monkeypatch):
    workspace.write_files(*NAMES[:3], "docs/share/x/y.md", "docs/local/z.md")
    workspace.write_policy(default="docs")
    with monkeypatch.context() as patch:
        patch.setattr("os.path.ismount", lambda path: path.name == "share")
        workspace.run_index()
    workspace.delete_files("docs/share/x/y.md", "docs/local/z.md")
    result = workspace.run_index()
    assert (result.exit_code, "share/x/y.md" in result.output) == (1, True)
    assert workspace.list_served("default") == {"a.md", "b.md", "c.md", "share/x/y.md"}
