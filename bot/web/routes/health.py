"""Liveness and readiness. Component status is public; error details require an admin."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.storage import heartbeats
from bot.telemetry.exposition import CONTENT_TYPE, render_metrics
from bot.web.authentication import AdminCaller, MetricsCaller
from bot.web.dependencies import InboxDep, RedisDep, SettingsDep
from bot.web.errors import ErrorResponse, build_not_found_error

router = APIRouter(tags=["Health"])


class Liveness(BaseModel):
    alive: bool = True


class Readiness(BaseModel):
    ready: bool
    parts: dict[str, bool] = Field(description="Each role, platform and dependency.")


class Health(BaseModel):
    problems: dict[str, str | None] = Field(description="By part: what is wrong, or null.")
    processes: list[heartbeats.Heartbeat]
    waiting: int = Field(description="Messages that no desk has finished yet.")


@router.get("/healthz", name="liveness")
async def get_liveness() -> Liveness:
    """This process answers. It does not use Redis."""
    return Liveness()


@router.get("/readyz", name="readiness", responses={503: {"model": Readiness}})
async def get_readiness(redis: RedisDep, settings: SettingsDep, response: Response) -> Readiness:
    """200 while every role runs and every platform and dependency answers, else 503."""
    return _build_readiness_response(await _collect_readiness(redis, settings.platforms), response)


@router.get(
    "/readyz/{part}",
    name="readiness_of_part",
    responses={"4XX": {"model": ErrorResponse}, 503: {"model": Readiness}},
)
async def get_component_readiness(
    redis: RedisDep, settings: SettingsDep, response: Response, part: str
) -> Readiness:
    """The same for one part, such as `desk`, `redis`, `store` or `slack`."""
    components = await _collect_readiness(redis, settings.platforms)
    if part not in components:
        raise build_not_found_error("part")
    return _build_readiness_response({part: components[part]}, response)


@router.get(
    "/api/health", responses={"4XX": {"model": ErrorResponse}, 503: {"model": ErrorResponse}}
)
async def read_health(
    caller: AdminCaller, redis: RedisDep, settings: SettingsDep, inbox: InboxDep
) -> Health:
    """Every process, and what is wrong with each part."""
    return Health(
        problems=await _collect_component_errors(redis, settings.platforms),
        processes=await heartbeats.list_live_processes(redis),
        waiting=await inbox.count_pending_events(),
    )


@router.get(
    "/metrics",
    name="metrics",
    response_class=PlainTextResponse,
    responses={
        status: {"content": {"application/json": {"schema": ErrorResponse.model_json_schema()}}}
        for status in ("4XX", 503)
    },
)
async def get_metrics(caller: MetricsCaller, redis: RedisDep, settings: SettingsDep) -> Response:
    """The whole deployment's metrics, for Prometheus. They span every collection."""
    if caller.get_denial_reason("metrics") and caller.collection_filter is not None:
        raise HTTPException(403, "Metrics need the metrics scope, or every collection.")
    exposition = await render_metrics(redis, settings.platforms)
    return Response(exposition, media_type=CONTENT_TYPE)


async def _collect_readiness(redis: Redis, platforms: list[str]) -> dict[str, bool]:
    try:
        errors = await _collect_component_errors(redis, platforms)
    except RedisError:
        return dict.fromkeys(
            ("redis", *heartbeats.ROLES, *_list_reported_components(platforms)), False
        )
    return {part: error is None for part, error in errors.items()}


async def _collect_component_errors(redis: Redis, platforms: list[str]) -> dict[str, str | None]:
    unreported = dict.fromkeys(
        _list_reported_components(platforms), "no process has reported on it"
    )
    return {"redis": None, **unreported, **await heartbeats.get_component_errors(redis)}


def _list_reported_components(platforms: list[str]) -> tuple[str, ...]:
    return ("store", "web", *platforms)


def _build_readiness_response(components: dict[str, bool], response: Response) -> Readiness:
    ready = all(components.values())
    response.status_code = 200 if ready else 503
    return Readiness(ready=ready, parts=components)
