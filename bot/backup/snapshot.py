"""Reads a consistent snapshot of the included keys, without writing."""

from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.backup.archive import Backup
from bot.backup.entries import Entry
from bot.backup.keys import EXCLUDED_PREFIXES, KEY_PREFIX
from bot.errors import SetupError
from bot.storage.schema_version import SCHEMA_VERSION_KEY, require_schema_version

_STREAM_PAGE_SIZE = 2000

# One script, because no other command runs during it: a record, its indexes and its audit entry
# are consistent. For a stream, which is append-only, it returns only the last entry.
_READ_ALL_SCRIPT = """
local readers = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'}, stream = {'XREVRANGE', '+', '-', 'COUNT', 1},
}
local function is_included(key)
  for i = 2, #ARGV do
    if string.sub(key, 1, #ARGV[i]) == ARGV[i] then return false end
  end
  return true
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local rows, seen, cursor = {}, {}, '0'
repeat
  local page = redis.call('SCAN', cursor, 'MATCH', ARGV[1] .. '*', 'COUNT', 5000)
  cursor = page[1]
  for _, key in ipairs(page[2]) do
    local kind = not seen[key] and is_included(key) and redis.call('TYPE', key).ok
    seen[key] = true
    if kind and kind ~= 'none' then
      local reader = readers[kind]
      local value = redis.call(reader[1], key, unpack(reader, 2))
      rows[#rows + 1] = {key, kind, redis.call('PTTL', key), value}
    end
  end
until cursor == '0'
return {now, redis.call('GET', KEYS[1]) or '', rows}
"""


async def take_snapshot(redis: Redis) -> Backup:
    reply: Any = await redis.eval(
        _READ_ALL_SCRIPT, 1, SCHEMA_VERSION_KEY, KEY_PREFIX, *EXCLUDED_PREFIXES
    )
    now_ms, stored_format, rows = reply
    require_schema_version(stored_format or None, "The data in Redis")
    if not stored_format and not rows:
        raise SetupError(
            "This Redis holds no data of Deskcrew's. Set REDIS_URL or DESKCREW_DATA_DIR as the "
            "service has them."
        )
    entry_adapter: TypeAdapter[Entry] = TypeAdapter(Entry)
    entries = []
    for key, key_type, ttl_ms, value in rows:
        if key_type in ("hash", "zset"):
            value = dict(zip(value[::2], value[1::2], strict=True))
        elif key_type == "stream" and value:
            value = await _read_stream(redis, key, value[0][0])
        expires_at = None if ttl_ms < 0 else now_ms + ttl_ms
        fields = {"key": key, "type": key_type, "expires_at": expires_at, "value": value}
        entries.append(entry_adapter.validate_python(fields))
    return Backup(made_at=datetime.fromtimestamp(now_ms / 1000, UTC), entries=entries)


async def _read_stream(redis: Redis, key: str, last_id: str) -> list[Any]:
    stream_entries: list[Any] = []
    while page := await redis.xrange(
        key, f"({stream_entries[-1][0]}" if stream_entries else "-", last_id, _STREAM_PAGE_SIZE
    ):
        stream_entries += page
    return stream_entries
