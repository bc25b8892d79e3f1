"""Processes reindex requests, with one indexer at a time across the deployment."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Mapping

from opentelemetry import trace
from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.core.replies import Reply
from adapters.queues.outbox import Outbox, SendReply
from knowledge.errors import KnowledgeError, StoreError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.results import IndexFailure, IndexProgress, IndexReport
from knowledge.sources.factory import build_sources
from knowledge.sources.settings import CollectionSettings
from knowledge.sources.source import Source
from workers.indexing.formatting import format_counts, format_progress, render_reports
from workers.indexing.monitor import load_expected_indexes
from workers.indexing.requests import ReindexRequest, ReindexRequestStore
from workers.jobs.lease import run_with_lease
from workers.jobs.queues import JobPayload

logger = logging.getLogger(__name__)

_PROGRESS_INTERVAL_SECONDS = 2.0


class _IndexingCancelledError(Exception):
    """Ends the indexing thread, which cannot be cancelled. The next indexer resumes."""


class Reindexer:
    def __init__(
        self,
        redis: Redis,
        knowledge_base: KnowledgeBase,
        collections: Mapping[str, CollectionSettings],
        load_learned_source: Callable[[str], Awaitable[Source]],
        on_hold: Callable[[IndexReport], Awaitable[None]] | None = None,
    ) -> None:
        """`on_hold` is called when a reindex holds more removals than the previous one."""
        self._on_hold = on_hold
        self._redis = redis
        self._requests = ReindexRequestStore(redis)
        self._outbox = Outbox(redis)
        self._knowledge_base = knowledge_base
        self._collections = collections
        # Reused between runs, so that a website source keeps its download cache.
        self._sources = {name: build_sources(item) for name, item in collections.items()}
        self._load_learned_source = load_learned_source

    async def run(self, _: JobPayload) -> None:
        """The RQ job: process every due request, including those of a crashed worker."""
        if await self._requests.get_oldest_due_request():
            await run_with_lease(self._redis, "indexer", self._process_due_requests)

    async def _process_due_requests(self) -> None:
        await load_expected_indexes(self._requests, self._knowledge_base, self._collections)
        while due := await self._requests.get_oldest_due_request():
            request, stored = due
            names = [name for name in request.collections if name in self._collections]
            results = [await self._reindex_collection(request, name) for name in names]
            reports = [report for report, _ in results]
            await self._send_reply(
                request, render_reports(reports, request.readable), transient=False
            )
            if request.to is None and any(store_failed for _, store_failed in results):
                # No user receives this report, so nobody would repeat the request.
                await self._requests.submit_request(request.copy_with_backoff())
            else:
                await self._requests.complete_request(request, stored)

    async def _reindex_collection(
        self, request: ReindexRequest, collection: str
    ) -> tuple[IndexReport, bool]:
        """Return the report, and whether the store or its disk failed."""
        store_failed = False
        with trace.get_tracer(__name__).start_as_current_span("reindex") as span:
            try:
                report = await self._index_with_progress(request, collection)
            except RedisError:
                raise
            except Exception as error:
                reason, store_failed = str(error), isinstance(error, StoreError | OSError)
                if not isinstance(error, KnowledgeError):
                    logger.exception("The reindex of %s failed", collection)
                    reference = trace.format_trace_id(span.get_span_context().trace_id)
                    reason = f"Something went wrong. Reference: {reference}"
                failure = IndexFailure(name=collection, reason=reason)
                report = IndexReport(collection=collection, failed=(failure,))
        if report.rebuilt:
            logger.warning("The index of collection %s was damaged and was replaced", collection)
        if not request.learned_only:
            await self._report_new_hold(request, report)
            await self._requests.save_last_reindex(report, self._collections[collection])
        await self._requests.set_progress(None)
        if report.failed or report.removals_held:
            logger.warning("Reindexed %s: %s", collection, format_counts(report))
        return report, store_failed

    async def _report_new_hold(self, request: ReindexRequest, report: IndexReport) -> None:
        # An admin who requested the reindex in chat gets the hold in the reply.
        if self._on_hold and report.removals_held and request.to is None:
            previous = (await self._requests.get_last_reindexes(self._collections)).get(
                report.collection
            )
            if previous is None or report.removals_held > previous.report.removals_held:
                await self._on_hold(report)

    async def _index_with_progress(self, request: ReindexRequest, collection: str) -> IndexReport:
        sources = [await self._load_learned_source(collection)]
        if not request.learned_only:
            sources += self._sources[collection]
        stopped = threading.Event()
        latest: IndexProgress | None = None

        def record_progress(progress: IndexProgress) -> None:
            nonlocal latest
            latest = progress
            if stopped.is_set():
                raise _IndexingCancelledError

        indexing_task = asyncio.ensure_future(
            asyncio.to_thread(
                self._knowledge_base.index_collection,
                collection,
                sources,
                on_progress=record_progress,
                confirmed=request.confirmed,
                drop_other_sources=not request.learned_only,
            )
        )
        try:
            reported = None
            while not (await asyncio.wait([indexing_task], timeout=_PROGRESS_INTERVAL_SECONDS))[0]:
                await self._requests.set_progress(latest)
                if latest and latest != reported:
                    reported = latest
                    await self._send_reply(
                        request, Reply(title=format_progress(reported)), transient=True
                    )
            return indexing_task.result()
        finally:
            stopped.set()
            indexing_task.cancel()

    async def _send_reply(self, request: ReindexRequest, reply: Reply, *, transient: bool) -> None:
        if request.to:
            # A timestamp keeps versions increasing when another worker resumes the request.
            version = time.time_ns() // 1_000
            await self._outbox.enqueue_entries(
                SendReply(
                    to=request.to, key=request.id, reply=reply, version=version, transient=transient
                )
            )
