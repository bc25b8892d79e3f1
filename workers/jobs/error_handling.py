"""Logging and retries that never log an exception's message, which may quote user text."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from redis.exceptions import RedisError
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_fixed

logger = logging.getLogger(__name__)


_RETRY_INTERVAL_SECONDS = 0.2
_RETRIES_PER_WARNING = 150


def log_failure(operation: str, error: BaseException) -> None:
    """Log the type and the traceback of `error`, but not its message."""
    if isinstance(error, RedisError):
        logger.warning("%s failed: Redis gave %s", operation, type(error).__name__)
    else:
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("%s failed with %s\n%s", operation, type(error).__name__, frames)


@contextmanager
def log_and_suppress_errors(operation: str) -> Iterator[None]:
    """Log and suppress any `Exception`, so that it does not end the caller's loop."""
    try:
        yield
    except Exception as error:
        log_failure(operation, error)


async def retry_on_redis_error[Result](call: Callable[[], Awaitable[Result]]) -> Result:
    """Retry the idempotent `call` on `RedisError`, without limit."""
    async for attempt in AsyncRetrying(
        retry=retry_if_exception_type(RedisError),
        wait=wait_fixed(_RETRY_INTERVAL_SECONDS),
        before_sleep=_log_prolonged_outage,
    ):
        with attempt:
            result = await call()
    return result


def _log_prolonged_outage(state: RetryCallState) -> None:
    if state.outcome and state.attempt_number % _RETRIES_PER_WARNING == 0:
        error_type = type(state.outcome.exception()).__name__
        logger.warning("Still waiting for Redis, which gives %s", error_type)
