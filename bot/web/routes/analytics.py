"""Admin routes: traces, dashboard, gaps and audit log, limited to the caller's collections."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from bot.telemetry.trace_store.dashboard import Dashboard, load_dashboard
from bot.telemetry.trace_store.records import COUNT_RETENTION_DAYS, TraceSummary
from bot.telemetry.trace_store.store import Trace, TraceStore
from bot.web.authentication import AdminCaller
from bot.web.dependencies import AuditDep, GapsDep, RedisDep, ReferencesDep
from bot.web.errors import build_not_found_error
from bot.web.redaction import redact_trace
from bot.web.routes.parameters import Limit, Offset, SearchTerms
from crew.outcomes import Decision
from workers.analytics.gaps import RETENTION_DAYS, Topic

router = APIRouter(tags=["Insights"])

_AUDIT_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}


class TraceList(BaseModel):
    total: int
    traces: list[TraceSummary]


@router.get("/traces")
async def list_traces(
    caller: AdminCaller,
    redis: RedisDep,
    q: SearchTerms = "",
    decision: Decision | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> TraceList:
    """The latest first. `q` looks in the masked question, the person and the trace's id."""
    summaries = await TraceStore(redis).search_traces(caller.collection_filter, q)
    summaries = [summary for summary in summaries if decision in (None, summary.decision)]
    return TraceList(total=len(summaries), traces=summaries[offset : offset + limit])


@router.get("/traces/{id}")
async def read_trace(
    caller: AdminCaller, redis: RedisDep, references: ReferencesDep, id: str
) -> Trace:
    """Every span of one request, from all processes. Its text is masked.

    Unless you have every collection, text is hidden once a passage behind it has changed.
    """
    if trace := await TraceStore(redis).get_trace(id, caller.collection_filter):
        is_restricted = caller.collection_filter is not None
        return await redact_trace(references, trace, is_restricted=is_restricted)
    raise build_not_found_error("trace")


@router.get("/dashboard")
async def read_dashboard(
    caller: AdminCaller,
    redis: RedisDep,
    days: Annotated[int, Query(ge=1, le=COUNT_RETENTION_DAYS)] = 1,
) -> Dashboard:
    """Volume, outcomes, latency, tokens and cost: by the hour for one day, else by the UTC day."""
    return await load_dashboard(redis, caller.collection_filter, days)


@router.get("/gaps")
async def list_gaps(
    caller: AdminCaller, gaps: GapsDep, days: Annotated[int, Query(ge=1, le=RETENTION_DAYS)] = 30
) -> list[Topic]:
    """Questions that went unanswered or were thumbed down, by topic, the most asked first."""
    return await gaps.list_topics(caller.collections, days, quote_private=True)


@router.get(
    "/audit",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _AUDIT_MEDIA_TYPES.values()}}},
)
async def export_audit_log(
    caller: AdminCaller, audit: AuditDep, format: Literal["jsonl", "csv"] = "jsonl"
) -> StreamingResponse:
    """Who asked for what, who decided and what ran, the oldest first."""
    lines = (audit.export_csv if format == "csv" else audit.export_jsonl)(caller.collection_filter)
    return StreamingResponse(lines, media_type=_AUDIT_MEDIA_TYPES[format])
