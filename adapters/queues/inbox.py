"""Pending events: deduplicated, ordered per conversation and scheduled fairly between senders.

Each conversation is a partition. A consumer leases a partition while it handles the oldest event,
which is deleted only when acknowledged. Partitions are ranked by fair queueing: each of a sender's
partitions gets a virtual time one after their previous, so a burst delays only its sender.

In the Redis keys, `lane` is a partition, `clock` and `turn` are the queue's and a sender's virtual
time, `bell` is the wake-up list and `holders` maps partitions to lease owners.
"""

import logging
import secrets
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.core.events import ButtonPressed, Conversation, Event
from adapters.queues.outbox import get_trace_context

logger = logging.getLogger(__name__)

InboxQueue = Literal["messages", "clicks"]
"""Clicks have a separate queue, so that a backlog of messages does not delay them."""

# Slack retries a delayed event for a day.
_DEDUPLICATION_TTL_SECONDS = 26 * 60 * 60

_SCRIPT_PRELUDE = """
local prefix = ARGV[1]
local function get_time_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local function schedule_partition(partition)
  local oldest_entry = redis.call('LINDEX', prefix .. 'lane:' .. partition, 0)
  local sender = string.match(oldest_entry, '^[^\\n]*')
  local queue_time = tonumber(redis.call('GET', prefix .. 'clock') or 0)
  local sender_time = tonumber(redis.call('GET', prefix .. 'turn:' .. sender) or 0)
  local virtual_time = math.max(queue_time, sender_time) + 1
  redis.call('SET', prefix .. 'turn:' .. sender, virtual_time, 'EX', 600)
  redis.call('ZADD', prefix .. 'ready', virtual_time, partition)
  redis.call('LPUSH', prefix .. 'bell', 1)
  redis.call('LTRIM', prefix .. 'bell', 0, 15)
end
"""

_ENQUEUE_SCRIPT = """
local deduplication_key, ttl_seconds, partition, entry = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
if not redis.call('SET', deduplication_key, 1, 'NX', 'EX', ttl_seconds) then return 0 end
redis.call('INCR', prefix .. 'waiting')
if redis.call('RPUSH', prefix .. 'lane:' .. partition, entry) == 1 then
  schedule_partition(partition)
end
return 1
"""

_CLAIM_SCRIPT = """
local lease_owner, lease_ms = ARGV[2], ARGV[3]
local now_ms = get_time_ms()
local partition = redis.call('ZRANGEBYSCORE', prefix .. 'leases', 0, now_ms, 'LIMIT', 0, 1)[1]
if not partition then
  local lowest_ranked = redis.call('ZPOPMIN', prefix .. 'ready')
  if not lowest_ranked[1] then return nil end
  partition = lowest_ranked[1]
  redis.call('SET', prefix .. 'clock', lowest_ranked[2])
end
redis.call('ZADD', prefix .. 'leases', get_time_ms() + lease_ms, partition)
redis.call('HSET', prefix .. 'holders', partition, lease_owner)
local attempt = redis.call('HINCRBY', prefix .. 'attempts', partition, 1)
return {partition, redis.call('LINDEX', prefix .. 'lane:' .. partition, 0), attempt}
"""

_RENEW_SCRIPT = """
local partition, lease_owner, lease_ms = ARGV[2], ARGV[3], ARGV[4]
if redis.call('HGET', prefix .. 'holders', partition) ~= lease_owner then return 0 end
redis.call('ZADD', prefix .. 'leases', get_time_ms() + lease_ms, partition)
return 1
"""

_ACKNOWLEDGE_SCRIPT = """
local partition, lease_owner = ARGV[2], ARGV[3]
if redis.call('HGET', prefix .. 'holders', partition) ~= lease_owner then return 0 end
redis.call('HDEL', prefix .. 'holders', partition)
redis.call('HDEL', prefix .. 'attempts', partition)
redis.call('ZREM', prefix .. 'leases', partition)
redis.call('LPOP', prefix .. 'lane:' .. partition)
redis.call('DECR', prefix .. 'waiting')
if redis.call('EXISTS', prefix .. 'lane:' .. partition) == 1 then
  schedule_partition(partition)
end
return 1
"""


class _InboxEntry(BaseModel):
    event: Event
    trace: dict[str, str]


@dataclass(frozen=True)
class ClaimedEvent:
    """An event whose partition `lease_owner` has leased."""

    queue: InboxQueue
    partition: str
    lease_owner: str
    event: Event
    trace: dict[str, str]
    attempt: int


class Inbox:
    def __init__(self, redis: Redis, *, lease_seconds: float = 10.0) -> None:
        self._redis = redis
        self.lease_seconds = lease_seconds
        self._enqueue_script, self._claim_script, self._renew_script, self._acknowledge_script = (
            redis.register_script(_SCRIPT_PRELUDE + body)
            for body in (_ENQUEUE_SCRIPT, _CLAIM_SCRIPT, _RENEW_SCRIPT, _ACKNOWLEDGE_SCRIPT)
        )

    async def enqueue_event(self, event: Event) -> bool:
        """Store `event`. Return False if its id is a duplicate."""
        return bool(await self._enqueue_script(args=_build_enqueue_arguments(event)))

    def add_to_pipeline(self, transaction: Pipeline, event: Event) -> None:
        """Enqueue `event` in `transaction`, atomically with the caller's state change."""
        transaction.eval(_SCRIPT_PRELUDE + _ENQUEUE_SCRIPT, 0, *_build_enqueue_arguments(event))

    async def claim_event(self, queue: InboxQueue) -> ClaimedEvent | None:
        """Claim an event, expired leases first. If none is ready, wait up to 1 s; return None."""
        lease_owner = secrets.token_hex(8)
        claimed = await self._claim_script(
            args=[_build_key_prefix(queue), lease_owner, self._lease_ms]
        )
        if claimed is None:
            await self._redis.blpop([_build_key_prefix(queue) + "bell"], timeout=1)
            return None
        partition, serialized_entry, attempt = claimed
        try:
            entry = _InboxEntry.model_validate_json(serialized_entry.partition("\n")[2])
        except ValidationError:
            # Otherwise it would crash each consumer in turn and block its partition forever.
            logger.error("Dropped an invalid event in partition %s", partition)
            await self._acknowledge_script(args=[_build_key_prefix(queue), partition, lease_owner])
            return None
        return ClaimedEvent(queue, partition, lease_owner, entry.event, entry.trace, attempt)

    async def renew_lease(self, claim: ClaimedEvent) -> bool:
        """Return False if another consumer has taken over the partition."""
        arguments = [
            _build_key_prefix(claim.queue),
            claim.partition,
            claim.lease_owner,
            self._lease_ms,
        ]
        return bool(await self._renew_script(args=arguments))

    async def acknowledge_event(self, claim: ClaimedEvent) -> None:
        await self._acknowledge_script(
            args=[_build_key_prefix(claim.queue), claim.partition, claim.lease_owner]
        )

    async def has_pending_message(self, conversation: Conversation) -> bool:
        """Return whether a message of `conversation` is queued or in flight."""
        return bool(
            await self._redis.exists(f"{_build_key_prefix('messages')}lane:{conversation.key}")
        )

    async def count_pending_events(self, queue: InboxQueue = "messages") -> int:
        """Return the number of unacknowledged events in `queue`."""
        return int(await self._redis.get(_build_key_prefix(queue) + "waiting") or 0)

    @property
    def _lease_ms(self) -> str:
        return str(int(self.lease_seconds * 1000))


def _build_key_prefix(queue: InboxQueue) -> str:
    return f"deskcrew:inbox:{queue}:"


def _build_enqueue_arguments(event: Event) -> list[str]:
    is_click = isinstance(event, ButtonPressed)
    entry = _InboxEntry(event=event, trace=get_trace_context())
    return [
        _build_key_prefix("clicks" if is_click else "messages"),
        f"deskcrew:inbox:seen:{event.id}",
        str(_DEDUPLICATION_TTL_SECONDS),
        event.sender.id if is_click else event.conversation.key,
        f"{event.sender.id}\n{entry.model_dump_json()}",
    ]
