"""Backup and restore against a real Redis."""

import asyncio
import gzip
import io
import json

import pytest
from redis.asyncio import Redis

from adapters.queues.inbox import Inbox
from bot.auth.credentials import CredentialStore, Grant
from bot.backup import archive
from bot.backup.archive import read_backup, write_backup
from bot.backup.keys import is_included_in_backup
from bot.backup.restore import restore_backup
from bot.backup.snapshot import take_snapshot
from bot.errors import SetupError
from bot.storage.chat_store import ChatStore
from bot.storage.schema_version import SCHEMA_VERSION, SCHEMA_VERSION_KEY, ensure_schema_version
from crew.memory.settings import MemorySettings
from knowledge.results import Turn
from tests.support.memory_factory import build_memory
from tests.support.worker_harness import (
    ANA,
    DANA,
    SECONDS_PER_HOUR,
    WorkerHarness,
    find_button,
    get_button_labels,
    get_labeled_values,
)

PROGRAM = Grant(person="web:program", scopes=("chat",), collections=None)


@pytest.fixture
def harness(redis, redis_url):
    harness = WorkerHarness(redis, redis_url)
    yield harness
    harness.queue.connection.close()


async def dump_backup(redis):
    file = io.BytesIO()
    write_backup(await take_snapshot(redis), file)
    return file.getvalue()


async def wipe_and_restore(redis, data):
    await redis.flushall()
    return await restore_backup(redis, read_backup(io.BytesIO(data)))


async def dump_all_keys(redis):
    return {key: await redis.dump(key) for key in await redis.keys()}


async def test_restores_cases_audit_log_memory_and_tokens(harness, redis):
    ticket = await harness.open_ticket()
    await harness.tickets.send_reply(ticket.id, ANA, "Guide dogs are welcome.")
    draft = await harness.learned_answers.create_draft(ticket.id, ANA)
    await harness.learned_answers.approve_answer(draft.id, draft.version, ANA, "default")
    turns = (Turn(role="user", text="Wo parke ich? 🚗\u2028\x00"),)
    memory = build_memory(redis, MemorySettings())
    await memory.append_turns("thread", "event", DANA.id, turns, ("default",))
    await ChatStore(redis).update_state("slack:CHELP", mode="all")
    _, token = await CredentialStore(redis).issue_token(PROGRAM, SECONDS_PER_HOUR, "test")
    _, link = await CredentialStore(redis).issue_link(PROGRAM, SECONDS_PER_HOUR, "test")
    tickets, audit = (
        await harness.tickets.list_cases(ANA),
        [e async for e in harness.case_manager.audit.read_entries()],
    )

    await wipe_and_restore(redis, await dump_backup(redis))

    assert [each.id for each in tickets] == [ticket.id]
    assert await harness.tickets.list_cases(ANA) == tickets
    assert [entry async for entry in harness.case_manager.audit.read_entries()] == audit
    (learned,) = await harness.learned_answers.list_regression_questions("default")
    assert learned.answer == "Guide dogs are welcome."
    assert (await memory.load_history("thread", ("default",))).turns == turns
    assert (await ChatStore(redis).get_state("slack:CHELP")).mode == "all"
    assert (await CredentialStore(redis).verify_token(token)).person == PROGRAM.person
    assert await CredentialStore(redis).redeem_link(link, SECONDS_PER_HOUR) is None


async def test_every_key_type_keeps_value_and_expiry(redis):
    await redis.set("deskcrew:text", "", ex=SECONDS_PER_HOUR)
    await redis.set("deskcrew:brief", "gone by then", px=5000)
    await redis.hset("deskcrew:hash", mapping={"a": "1", "": "\n"})
    await redis.rpush("deskcrew:list", "b", "a", "b")
    await redis.sadd("deskcrew:set", "x", "y")
    scores = {"far": float("inf"), "near": 1798900000.1234567, "tiny": -1e-300}
    await redis.zadd("deskcrew:scores", scores)
    await redis.xadd("deskcrew:stream", {"n": "1"}, id="9-9")
    await redis.xadd("deskcrew:stream", {"n": "2"}, id="10-0")
    await redis.set("another-program", "not ours")
    backup = read_backup(io.BytesIO(await dump_backup(redis)))
    expiry = await redis.pexpiretime("deskcrew:text")
    entries = [
        each.model_copy(update={"expires_at": 1}) if each.key == "deskcrew:brief" else each
        for each in backup.entries
    ]
    await redis.flushall()
    await restore_backup(redis, archive.Backup(backup.made_at, entries))

    assert await redis.mget("deskcrew:text", "deskcrew:brief", "another-program") == [
        "",
        None,
        None,
    ]
    assert await redis.pexpiretime("deskcrew:text") == pytest.approx(expiry, abs=1000)
    assert await redis.ttl("deskcrew:hash") == -1
    assert await redis.hgetall("deskcrew:hash") == {"a": "1", "": "\n"}
    assert await redis.lrange("deskcrew:list", 0, -1) == ["b", "a", "b"]
    assert await redis.smembers("deskcrew:set") == {"x", "y"}
    assert dict(await redis.zrange("deskcrew:scores", 0, -1, withscores=True)) == scores
    assert await redis.xrange("deskcrew:stream") == [("9-9", {"n": "1"}), ("10-0", {"n": "2"})]


async def test_snapshot_is_consistent_under_concurrent_writes(redis, monkeypatch):
    stop = asyncio.Event()

    async def write_in_transactions():
        while not stop.is_set():
            number = await redis.incr("count")
            pipeline = redis.pipeline().set(f"deskcrew:record:{number}", 1)
            pipeline.xadd("deskcrew:log", {"wrote": number})
            await pipeline.sadd("deskcrew:index", f"deskcrew:record:{number}").execute()

    await redis.mset({f"deskcrew:filler:{number}": 1 for number in range(6000)})
    await redis.sadd("deskcrew:index", "deskcrew:filler:0")
    monkeypatch.setattr("bot.backup.snapshot._STREAM_PAGE_SIZE", 2)
    writer_task = asyncio.create_task(write_in_transactions())
    try:
        for _ in range(5):
            values = {entry.key: entry.value for entry in (await take_snapshot(redis)).entries}
            records = {key for key in values if key.startswith("deskcrew:record:")}
            assert records == set(values["deskcrew:index"]) - {"deskcrew:filler:0"}
            assert len(values.get("deskcrew:log", ())) == len(records)
        assert len(records) > 3
    finally:
        stop.set()
        await writer_task


@pytest.mark.parametrize("tool", ["refund", "safe_refund"])
@pytest.mark.parametrize("state", ["approved", "running"])
async def test_approved_action_does_not_run_after_restore(harness, redis, tool, state):
    backups = {}

    async def back_up_mid_run():
        backups["running"] = await dump_backup(redis)
        return "Refunded"

    harness.tool_override = back_up_mid_run
    request = await harness.request_approval(tool)
    await harness.approvals.approve_request(request.id, 1, ANA)
    backups["approved"] = await dump_backup(redis)
    (job,) = harness.drain_jobs()
    await harness.approvals.run_action(job.args[0])

    (open_approval,) = await wipe_and_restore(redis, backups[state])
    assert (open_approval.id, open_approval.state) == (request.id, state)
    for _ in range(3):
        await harness.approvals.run_action(job.args[0])
        await harness.advance_clock(60)
        await harness.run_jobs()
    assert len(harness.tool_calls) == 1
    card = await harness.deliver_and_get_card(request)
    assert get_button_labels(card) == ["It took effect", "It had no effect"]
    assert "Restored from a backup" in get_labeled_values(card)["Why"]
    assert ("restored", "") in await harness.read_audit_trail(request)


async def test_pending_approval_requires_new_click_after_restore(harness, redis):
    request = await harness.request_approval()
    card = await harness.deliver_and_get_card(request)
    await Inbox(redis).enqueue_event(
        harness.build_button_event(find_button(card, "Approve").action, ANA)
    )
    await redis.set("deskcrew:notes:slack:parked", "a click that was held back")

    await wipe_and_restore(redis, await dump_backup(redis))
    assert await Inbox(redis).count_pending_events("clicks") == 0
    assert not await redis.exists("deskcrew:notes:slack:parked")
    await harness.advance_clock(60)
    await harness.run_jobs()
    assert harness.tool_calls == []
    assert (
        "may have been decided and run"
        in get_labeled_values(await harness.deliver_and_get_card(request))["Why"]
    )
    await harness.press_button(card, "Approve", ANA)
    await harness.run_jobs()
    assert len(harness.tool_calls) == 1


async def test_rejects_corrupt_backup(harness, redis):
    await harness.request_approval()
    data = await dump_backup(redis)
    header, *lines = gzip.decompress(data).splitlines(keepends=True)
    stream = {"key": "deskcrew:x", "type": "stream", "value": [["2-0", {"a": ""}]] * 2}
    invalid_entries = [
        {"key": "other", "type": "string", "value": ""},
        {"key": "deskcrew:inbox:clicks:waiting", "type": "string", "value": "1"},
        {"key": "deskcrew:x", "type": "hash", "value": {}},
        {"key": "deskcrew:x", "type": "zset", "value": {"a": "NaN"}},
        stream,
    ]
    unpacked = [
        [header, *lines[:-1]],
        [header, *lines[:-1], lines[0]],
        lines,
        [b"[" * 100_000],
        *([header, *lines[:-1], json.dumps(each).encode()] for each in invalid_entries),
    ]
    damaged = [
        gzip.decompress(data),
        data + b"more",
        *(data[:end] for end in range(0, len(data), 7)),
        *(
            data[:offset] + bytes([data[offset] ^ 255]) + data[offset + 1 :]
            for offset in range(10, len(data), 7)
        ),
        *(gzip.compress(b"".join(each)) for each in unpacked),
    ]
    for each in damaged:
        with pytest.raises(SetupError):
            read_backup(io.BytesIO(each))


async def test_rejects_oversized_backup_on_write_and_read(harness, redis, monkeypatch):
    await harness.request_approval()
    data = await dump_backup(redis)
    monkeypatch.setattr(archive, "MAX_BACKUP_BYTES", 1000)
    with pytest.raises(SetupError, match="over 1 GiB"):
        read_backup(io.BytesIO(data))
    with pytest.raises(SetupError, match="over 1 GiB"):
        await dump_backup(redis)


@pytest.mark.parametrize("stored_kind", ["ticket", "token"])
async def test_restore_leaves_nonempty_target_unchanged(harness, redis, stored_kind):
    await harness.request_approval()
    backup = await take_snapshot(redis)
    await redis.flushall()
    await (
        harness.open_ticket()
        if stored_kind == "ticket"
        else CredentialStore(redis).issue_token(PROGRAM, SECONDS_PER_HOUR, "")
    )
    before = await dump_all_keys(redis)
    with pytest.raises(SetupError, match="already holds"):
        await restore_backup(redis, backup)
    assert await dump_all_keys(redis) == before


async def test_only_one_concurrent_restore_succeeds(redis, redis_url):
    await redis.rpush("deskcrew:list", "once")
    backup = await take_snapshot(redis)
    await redis.flushall()
    async with Redis.from_url(redis_url, decode_responses=True) as other:
        restores = (restore_backup(client, backup) for client in (redis, other))
        results = await asyncio.gather(*restores, return_exceptions=True)
    assert {type(result) for result in results} == {list, SetupError}
    assert await redis.lrange("deskcrew:list", 0, -1) == ["once"]


async def test_snapshot_rejects_redis_without_schema_version(redis):
    with pytest.raises(SetupError, match="holds no data"):
        await take_snapshot(redis)
    await ensure_schema_version(redis)
    assert (await take_snapshot(redis)).entries == []
    assert not is_included_in_backup(SCHEMA_VERSION_KEY)


async def test_rejects_newer_schema_version(redis):
    await ensure_schema_version(redis)
    backup, newer = await take_snapshot(redis), SCHEMA_VERSION + 1
    header = json.dumps({"kind": "deskcrew-backup", "format": newer}).encode()
    with pytest.raises(SetupError, match=f"This backup has format {newer}.*Upgrade"):
        read_backup(io.BytesIO(gzip.compress(header + b"\nanything")))
    await redis.set(SCHEMA_VERSION_KEY, newer)
    for attempt in (
        ensure_schema_version(redis),
        take_snapshot(redis),
        restore_backup(redis, backup),
    ):
        with pytest.raises(SetupError, match=f"in Redis has format {newer}.*Upgrade"):
            await attempt
    assert await redis.get(SCHEMA_VERSION_KEY) == str(newer)
