"""Watches the directories of collections for changes."""

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path

from watchfiles import awatch

from knowledge.errors import SourceUnavailableError
from knowledge.sources.directory import DirectorySource
from knowledge.sources.settings import CollectionSettings
from knowledge.sources.source import Entry

logger = logging.getLogger(__name__)
_DEBOUNCE_MILLISECONDS = 150


async def watch_collections(
    collections: Mapping[str, CollectionSettings], *, poll_seconds: float = 10
) -> AsyncGenerator[str]:
    """Yield a collection's name whenever its listing changes, debounced. Never ends.

    A notification only triggers a scan, which also runs every `poll_seconds`: network drives send
    no notifications, and a directory may be created, mounted or replaced later.
    """
    pending: set[str] = set()
    changed = asyncio.Event()
    # Cancelling is not enough: the notifier can drop a cancellation, or turn it into an error.
    stop_event = threading.Event()

    async def watch_directory(name: str, path: Path) -> None:
        source = DirectorySource(path)
        previous_entries = await asyncio.to_thread(_try_list_entries, source)
        async with aclosing(_generate_scan_triggers(path, poll_seconds, stop_event)) as triggers:
            async for _ in triggers:
                entries = await asyncio.to_thread(_try_list_entries, source)
                if entries != previous_entries:
                    previous_entries = entries
                    pending.add(name)
                    changed.set()

    watchers = [
        asyncio.create_task(watch_directory(name, settings.path.expanduser()))
        for name, settings in collections.items()
        if settings.watch and settings.path is not None
    ]
    for watcher in watchers:
        watcher.add_done_callback(lambda _: changed.set())
    try:
        while await changed.wait():
            changed.clear()
            for watcher in filter(asyncio.Task.done, watchers):
                watcher.result()
            while pending:
                yield pending.pop()
    finally:
        stop_event.set()
        for watcher in watchers:
            watcher.cancel()
        await asyncio.gather(*watchers, return_exceptions=True)


def _try_list_entries(source: DirectorySource) -> list[Entry] | None:
    try:
        return source.list_entries()
    except SourceUnavailableError:
        return None


def _get_inode_id(path: Path) -> tuple[int, int]:
    stat_result = path.stat()
    return stat_result.st_dev, stat_result.st_ino


async def _generate_scan_triggers(
    path: Path, poll_seconds: float, stop_event: threading.Event
) -> AsyncGenerator[None]:
    while not stop_event.is_set():
        try:
            inode_id = await asyncio.to_thread(_get_inode_id, path)
            notifications = awatch(
                path,
                watch_filter=None,
                step=_DEBOUNCE_MILLISECONDS,
                rust_timeout=round(poll_seconds * 1000),
                yield_on_timeout=True,
                stop_event=stop_event,
            )
            async with aclosing(notifications):
                async for _ in notifications:
                    yield
                    if await asyncio.to_thread(_get_inode_id, path) != inode_id:
                        break
        except (OSError, RuntimeError) as error:
            if stop_event.is_set():
                return
            logger.debug("Polling a directory that cannot be watched: %s", type(error).__name__)
            await asyncio.sleep(poll_seconds)
            yield
