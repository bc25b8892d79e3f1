"""Lets `deskcrew ask` and `deskcrew mcp` use a running desk, whose models are already loaded."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import TypeAdapter
from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.config.settings import Settings
from bot.errors import SetupError
from bot.storage import heartbeats
from bot.storage.redis_connection import is_redis_reachable
from bot.storage.result_queue import push_result, wait_for_result
from bot.telemetry.spans import mark_span_failed, start_span
from crew.outcomes import Outcome
from crew.request import Request

logger = logging.getLogger(__name__)

AnswerFunction = Callable[[Request], Awaitable[Outcome]]

_RPC_QUEUE_KEY = "deskcrew:calls"
_MAX_CONCURRENT_REQUESTS = 16
_TIMEOUT_MARGIN_SECONDS = 15


async def choose_answer_function(
    settings: Settings, redis: Redis, load_local: Callable[[bool], Awaitable[AnswerFunction]]
) -> AnswerFunction:
    """Return the RPC client if a compatible desk is running, otherwise `load_local(has_redis)`."""
    has_redis = await is_redis_reachable(redis)
    if has_redis and await has_compatible_rpc_server(redis, settings):
        return partial(send_rpc_request, redis, settings)
    return await load_local(has_redis)


async def has_compatible_rpc_server(redis: Redis, settings: Settings) -> bool:
    """A desk with another `responder_digest` would answer with other settings than requested."""
    return any(
        heartbeat.role == "desk" and heartbeat.settings == settings.responder_digest
        for heartbeat in await heartbeats.list_live_processes(redis)
    )


async def send_rpc_request(redis: Redis, settings: Settings, request: Request) -> Outcome:
    request = request.model_copy(update={"id": secrets.token_hex(12)})
    await push_result(redis, _RPC_QUEUE_KEY, request.model_dump_json())
    timeout_seconds = settings.policy.limits.seconds + _TIMEOUT_MARGIN_SECONDS
    if result := await wait_for_result(redis, f"{_RPC_QUEUE_KEY}:{request.id}", timeout_seconds):
        return TypeAdapter(Outcome).validate_json(result)
    raise SetupError("The running service could not answer. See its log, or `deskcrew doctor`.")


async def run_rpc_server(redis: Redis, answer_request: AnswerFunction) -> None:
    """Serve requests until cancelled. No chat message, history entry or case is created."""
    semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
    async with asyncio.TaskGroup() as tasks:
        while True:
            try:
                payload = await wait_for_result(redis, _RPC_QUEUE_KEY, 60)
            except RedisError:
                await asyncio.sleep(1)
                continue
            if payload:
                await semaphore.acquire()
                request = Request.model_validate_json(payload)
                task = tasks.create_task(_handle_rpc_request(redis, answer_request, request))
                task.add_done_callback(lambda _: semaphore.release())


async def _handle_rpc_request(
    redis: Redis, answer_request: AnswerFunction, request: Request
) -> None:
    with start_span("call", {"deskcrew.person": request.asker.id}):
        try:
            result = (await answer_request(request)).model_dump_json()
        except Exception as error:
            mark_span_failed(error)
            logger.exception("RPC request %s failed", request.id)
            result = ""
    try:
        await push_result(redis, f"{_RPC_QUEUE_KEY}:{request.id}", result)
    except RedisError:
        logger.warning("Redis failed while storing the result of RPC request %s", request.id)
