"""The daily spending cap, shared by all processes through Redis.

A process spends only from an allowance reserved in Redis, so concurrent calls cannot exceed the
cap together. One allowance covers many calls, so few calls wait for Redis.
"""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from time import monotonic

from redis.asyncio import Redis
from redis.exceptions import RedisError

from crew.settings import LimitSettings
from crew.stop_causes import RequestAbortedError

logger = logging.getLogger(__name__)

_ALLOWANCES_KEY = "deskcrew:lease:spending"
_ALLOWANCE_RENEWAL_SECONDS = 30
_MARGIN_SECONDS = 10
# Fraction of the remaining daily budget. Small, so that an idle process reserves little.
_HEADROOM_FRACTION = 0.01

# Idempotent: replaces the owner's allowance. Returns nil if too little budget remains.
_GRANT_ALLOWANCE_SCRIPT = """
local owner, needed, ttl_seconds = ARGV[1], tonumber(ARGV[3]), tonumber(ARGV[5])
local now = tonumber(redis.call('TIME')[1])
-- JSON has no infinity.
local available = math.min(ARGV[2], 1e12) - (redis.call('GET', KEYS[1]) or 0)
local allowances = redis.call('HGETALL', KEYS[2])
for index = 1, #allowances, 2 do
    local dollars, expires_at = unpack(cjson.decode(allowances[index + 1]))
    if expires_at < now then
        redis.call('HDEL', KEYS[2], allowances[index])
    elseif allowances[index] ~= owner then
        available = available - dollars
    end
end
if available < needed then return false end
local allowed = needed + (available - needed) * ARGV[4]
redis.call('HSET', KEYS[2], owner, cjson.encode({allowed, now + ttl_seconds}))
return tostring(allowed)
"""
# The marker key makes the write idempotent, since REDIS_URL may enable client retries.
_ADD_COST_ONCE_SCRIPT = """
if redis.call('SET', KEYS[2], 1, 'NX', 'EX', 60) then
    redis.call('INCRBYFLOAT', KEYS[1], ARGV[1])
    redis.call('EXPIRE', KEYS[1], 172800)
end
"""


class DailyBudget:
    """If `redis` is None, as in a CLI command, it counts only this process."""

    def __init__(self, redis: Redis | None, limits: LimitSettings) -> None:
        self._redis = redis
        self._limits = limits
        self._owner_id = uuid.uuid4().hex
        self._local_totals: dict[str, float] = {}
        self._in_flight_dollars = 0.0
        self._spent_dollars = 0.0
        """Spent by this process since it started."""
        self._allowance_limit_dollars = 0.0
        """The value of `_spent_dollars` at which the allowance is exhausted."""
        self._renew_at = 0.0
        self._reservation_lock = asyncio.Lock()

    async def get_spent_today(self) -> float:
        if self._redis is None:
            return self._local_totals.get(_build_daily_key(), 0.0)
        return float(await self._redis.get(_build_daily_key()) or 0)

    @asynccontextmanager
    async def reserve_cost(self, dollars: float) -> AsyncIterator[None]:
        """Reserve a call's maximum cost during the block. Raises `RequestAbortedError`."""
        async with self._reservation_lock:
            required_dollars = self._in_flight_dollars + dollars
            if dollars and (
                self._spent_dollars + required_dollars > self._allowance_limit_dollars
                or monotonic() > self._renew_at
            ):
                spent, requested_at = self._spent_dollars, monotonic()
                self._allowance_limit_dollars = spent + await self._acquire_allowance(
                    required_dollars
                )
                self._renew_at = requested_at + _ALLOWANCE_RENEWAL_SECONDS
            self._in_flight_dollars += dollars
        try:
            yield
        finally:
            self._in_flight_dollars -= dollars

    async def record_cost(self, dollars: float) -> None:
        if not dollars:
            return
        try:
            if self._redis is None:
                self._local_totals = {_build_daily_key(): await self.get_spent_today() + dollars}
            else:
                marker = f"deskcrew:spending:call:{uuid.uuid4().hex}"
                await self._redis.eval(
                    _ADD_COST_ONCE_SCRIPT, 2, _build_daily_key(), marker, f"{dollars:.9f}"
                )
        except RedisError as error:
            logger.warning("$%.4f is missing from today's total: %s", dollars, type(error).__name__)
        finally:
            self._spent_dollars += dollars

    async def close(self) -> None:
        """Release the allowance, or many short commands would reserve the whole cap."""
        if self._redis is not None and self._allowance_limit_dollars:
            with suppress(RedisError):
                await self._redis.hdel(_ALLOWANCES_KEY, self._owner_id)

    async def _acquire_allowance(self, required_dollars: float) -> float:
        cap = self._limits.daily_dollars
        if self._redis is None:
            allowance = cap - await self.get_spent_today()
        else:
            # The TTL must cover a call that starts just before the renewal time.
            ttl_seconds = _ALLOWANCE_RENEWAL_SECONDS + self._limits.seconds + _MARGIN_SECONDS
            script_arguments = (
                self._owner_id,
                cap,
                required_dollars,
                _HEADROOM_FRACTION,
                ttl_seconds,
            )
            try:
                granted = await self._redis.eval(
                    _GRANT_ALLOWANCE_SCRIPT,
                    2,
                    _build_daily_key(),
                    _ALLOWANCES_KEY,
                    *script_arguments,
                )
            except RedisError:
                raise RequestAbortedError(
                    "model_down", "Today's spending cannot be read from Redis."
                ) from None
            allowance = 0.0 if granted is None else max(float(granted), required_dollars)
        if allowance < required_dollars:
            raise RequestAbortedError(
                "cap_reached", "Today's spending has reached limits.daily_dollars."
            )
        return allowance


def _build_daily_key() -> str:
    return f"deskcrew:spending:{datetime.now(UTC):%Y-%m-%d}"
