import asyncio
from contextlib import aclosing
from itertools import count

import pytest

from knowledge.sources.settings import CollectionSettings
from knowledge.sources.watcher import watch_collections


async def wait_for_change(changes, action):
    """Repeat `action` until a change is reported, since the first scan is not observable."""
    pending = asyncio.ensure_future(anext(changes))
    async with asyncio.timeout(60):
        for attempt in count():
            action(attempt)
            if (await asyncio.wait([pending], timeout=0.4))[0]:
                return pending.result()
    return None


async def test_only_watched_directory_whose_documents_changed_is_reported(tmp_path):
    collections = {
        name: CollectionSettings(path=tmp_path / name, watch=name != "off")
        for name in ("noise", "off", "hr")
    }
    for name in collections:
        (tmp_path / name / "sub").mkdir(parents=True)

    def action(attempt):
        for name in "noise/.a.md", "noise/a.png", "off/a.md":
            (tmp_path / name).write_text(str(attempt))
        if attempt > 1:
            (tmp_path / "hr/sub/a.md").write_text(str(attempt))

    # With polling this slow, only a notification can explain the report.
    async with aclosing(watch_collections(collections, poll_seconds=600)) as changes:
        assert await wait_for_change(changes, action) == "hr"


async def test_reports_directory_created_and_deleted_later(tmp_path):
    directory = tmp_path / "docs"

    def create_file(attempt):
        if attempt:
            directory.mkdir(exist_ok=True)
            (directory / "a.md").write_text(str(attempt))

    collections = {"hr": CollectionSettings(path=directory)}
    async with aclosing(watch_collections(collections, poll_seconds=0.1)) as changes:
        assert await wait_for_change(changes, create_file) == "hr"
        directory.rename(tmp_path / "gone")
        assert await asyncio.wait_for(anext(changes), 60) == "hr"
        assert await wait_for_change(changes, create_file) == "hr"


async def test_blocks_without_watched_collections():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(watch_collections({"web": CollectionSettings()})), 0.05)


async def test_stops_on_cancellation_at_any_time(tmp_path):
    async def cancel_after(milliseconds):
        directory = tmp_path / str(milliseconds)
        directory.mkdir()
        collections = {"hr": CollectionSettings(path=directory)}

        async def consume_changes():
            async with aclosing(watch_collections(collections, poll_seconds=40)) as changes:
                async for _ in changes:
                    pass

        task = asyncio.create_task(consume_changes())
        await asyncio.sleep(0.1)
        (directory / "a.md").write_text("new")
        await asyncio.sleep(milliseconds / 1000)
        task.cancel()
        await asyncio.wait([task], timeout=20)
        return task.done()

    assert all(await asyncio.gather(*map(cancel_after, range(0, 400, 16))))
