"""Real processes that are killed. The long runs are `python -m benchmarks.faults`."""

import asyncio
import signal
from dataclasses import replace

import pytest
from redis import Redis

from benchmarks.faults.invariants import (
    FAILURES,
    Action,
    Click,
    classify_replies,
    find_action_violations,
)
from benchmarks.faults.payment_service import Payment
from benchmarks.faults.process_kills import KILL_TARGETS, kill_child, run_actions
from tests.support.deployment import DESKCREW_EXECUTABLE, Deployment, is_running
from tests.support.platform_harness import wait_until


@pytest.mark.timeout(600)
async def test_no_action_is_lost_doubled_or_unapproved_while_processes_are_killed(tmp_path):
    counts = await run_actions(
        tmp_path, 40, seed=1, per_second=10, seconds_between_kills=0.75, rounds=1, settle_seconds=1
    )
    assert {failure: counts[failure] for failure in FAILURES} == dict.fromkeys(FAILURES, 0)
    assert counts["processes left behind"] == 0
    assert all(counts[f"kills: {target}"] for target in KILL_TARGETS)
    assert counts["actions"] == 40
    assert min(counts["payments"], counts["clicks without the right"]) > 10


def build_card(*states, amount=100):
    return [f"Request A-1: pay\n{state}\nArgument amount\n{amount}" for state in states]


APPROVAL = Click("reviewer", "Approve", entitled=True, amount=100, at=1, acknowledged=True)
PAYMENT = Payment(100, at=2)
PAID = Action(
    "order-1",
    approvers=1,
    amount=100,
    clicks=[APPROVAL],
    payments=[PAYMENT],
    cards=[build_card("Pending (0 of 1)", "Running", "Done")],
    thread=["Done", "Approved and done."],
)
WAITING = {
    "payments": [],
    "cards": [build_card("Pending (0 of 1)")],
    "thread": ["Pending (0 of 1)"],
}


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, set()),
        (WAITING | {"clicks": [APPROVAL._replace(acknowledged=False)]}, set()),
        (WAITING, {"lost"}),
        (WAITING | {"clicks": [APPROVAL._replace(label="Reject")]}, {"lost"}),
        ({"cards": [], "thread": [], "payments": []}, {"lost"}),
        ({"thread": ["Done"]}, {"lost"}),
        ({"cards": [build_card("Running")], "thread": ["Approved"]}, {"lost", "untrue"}),
        ({"payments": [PAYMENT] * 2}, {"doubled"}),
        ({"cards": [build_card("Done")] * 2}, {"doubled"}),
        ({"thread": [*PAID.thread, "Approved and done."]}, {"doubled"}),
        ({"clicks": [APPROVAL._replace(at=3)]}, {"unapproved"}),
        ({"payments": [Payment(999, at=2)]}, {"unapproved"}),
        ({"clicks": [APPROVAL._replace(entitled=False)]}, {"unapproved", "untrue"}),
        ({"clicks": [APPROVAL._replace(amount=5)]}, {"unapproved", "untrue"}),
        ({"clicks": [APPROVAL] * 2, "approvers": 2}, {"unapproved", "untrue"}),
        ({"payments": []}, {"untrue"}),
        ({"cards": [build_card("Failed", "Done")]}, {"untrue"}),
        ({"cards": [build_card("Done", amount=1)]}, {"untrue"}),
        ({"thread": ["Pending (0 of 1)", "Approved and done."]}, {"untrue"}),
    ],
)
def test_action_invariants_detect_each_failure(change, verdict):
    assert find_action_violations(replace(PAID, **change)) == verdict


@pytest.mark.parametrize(
    ("replies", "result"),
    [
        (["It costs $40 [1]."], "answered"),
        (["Quoted from the documents: $40"], "quoted"),
        ([f"Something went wrong. Reference: {'a' * 32}"], "apologised"),
        ([], "lost"),
        (["$40", "$40"], "doubled"),
        (["The documents do not say."], "untrue"),
    ],
)
def test_replies_are_classified(replies, result):
    assert classify_replies(replies, "$40") == result


@pytest.fixture
async def deployment(tmp_path):
    deployment = Deployment(tmp_path)
    yield deployment
    assert await deployment.stop_server() == []


@pytest.mark.timeout(600)
async def test_killed_supervisor_leaves_no_process_and_truncated_aof_loses_no_data(deployment):
    async def kill_redis_while_the_roles_start():
        await wait_until(
            lambda: deployment.process and deployment.find_child_process("indexing"), 120
        )
        await kill_child(deployment, "redis")

    await asyncio.gather(deployment.start_server(), kill_redis_while_the_roles_start())
    assert deployment.output.count("restarting it") == 1
    with Redis.from_url(deployment.redis_url) as redis:
        redis.set("deskcrew:kept", "yes")

    process_tree = deployment.list_processes()
    deployment.process.kill()
    try:
        await wait_until(lambda: not any(map(is_running, process_tree)), 60)
    finally:
        for process in filter(is_running, process_tree):
            process.kill()

    (log,) = (deployment.data_directory / "redis").rglob("*.incr.aof")
    with log.open("ab") as file:
        file.write(b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$13\r\ndeskcrew:ke")
    await deployment.start_server()
    with Redis.from_url(deployment.redis_url) as redis:
        assert redis.get("deskcrew:kept") == b"yes"
    assert await deployment.stop_server() == []

    log.write_bytes(b"damaged" + log.read_bytes())
    status, _, errors = await deployment.run_command("serve")
    assert (status, "Redis did not start" in errors) == (1, True)


@pytest.mark.parametrize("started", ["redis", "indexing"])
async def test_sigint_during_startup_leaves_no_process(deployment, started):
    deployment.process = await asyncio.create_subprocess_exec(
        DESKCREW_EXECUTABLE, "serve", cwd=deployment.directory, env=deployment.environment
    )
    await wait_until(lambda: deployment.find_child_process(started), 120)
    assert await deployment.stop_server(signal.SIGINT) == []
    assert deployment.process.returncode == 0
