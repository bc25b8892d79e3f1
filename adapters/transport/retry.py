"""Retries and reconnections with exponential backoff."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    retry_if_result,
    stop_after_attempt,
    stop_never,
    wait_exponential,
)

from adapters.core.errors import RetryLaterError

logger = logging.getLogger(__name__)


async def retry_with_backoff[Result](
    call: Callable[[], Awaitable[Result]], max_attempts: int | None = None
) -> Result:
    """Retry the idempotent `call` on `RetryLaterError`, without limit if `max_attempts` is None.

    Wait for the error's `delay` if it has one, otherwise from 0.25 s up to 30 s.
    """
    async for attempt in AsyncRetrying(
        retry=retry_if_exception_type(RetryLaterError),
        wait=_compute_retry_delay,
        stop=stop_after_attempt(max_attempts) if max_attempts else stop_never,
        reraise=True,
    ):
        with attempt:
            result = await call()
    return result


async def reconnect_forever(
    run_session: Callable[[], Awaitable[None]],
    *,
    min_delay_seconds: float,
    max_delay_seconds: float,
    stable_seconds: float,
) -> None:
    """Call `run_session` again whenever it returns, until it raises or is cancelled.

    The delay doubles from `min_delay_seconds` to `max_delay_seconds`, and is reset by a session
    that lasted `stable_seconds`.
    """

    async def run_timed_session() -> float:
        started_at = time.monotonic()
        await run_session()
        return time.monotonic() - started_at

    while True:
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda duration: duration < stable_seconds),
            wait=wait_exponential(min_delay_seconds, max=max_delay_seconds),
        )
        await retrying(run_timed_session)
        await asyncio.sleep(min_delay_seconds)


def _compute_retry_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    logger.warning("%s; retrying", error)
    return getattr(error, "delay", None) or wait_exponential(0.25, max=30)(state)
