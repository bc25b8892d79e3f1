"""Approvals while processes are killed at random."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.faults.actions import ActionWorkload
from benchmarks.faults.environment import (
    RECOVERY_TIMEOUT_SECONDS,
    open_fault_environment,
    poll_until,
)
from tests.support.deployment import Deployment

KILL_TARGETS = ("gateway", "desk", "actions", "redis")
LEASE_EXPIRY_SECONDS = 15.0
_REQUESTS_PER_ROUND = 40


async def run_actions(
    directory: Path,
    count: int,
    seed: int,
    *,
    per_second: float = 5,
    seconds_between_kills: float = 4,
    rounds: int | None = None,
    settle_seconds: float = LEASE_EXPIRY_SECONDS,
    honor_keys: bool = True,
) -> Counter[str]:
    """Each round kills each of `KILL_TARGETS` once, in random order. `rounds=None` is unbounded."""
    async with open_fault_environment(seed) as externals:
        deployment, actions = (
            externals.create_deployment(directory),
            ActionWorkload(externals, seed),
        )
        externals.payment_service.honors_keys = honor_keys
        rng, kills = random.Random(seed), Counter[str]()

        def has_started(number: int) -> bool:
            return len(actions.scenarios) >= number

        async def kill_at_random() -> None:
            for _ in range(rounds or count):
                round_end = min(len(actions.scenarios) + _REQUESTS_PER_ROUND, count)
                for target in rng.sample(KILL_TARGETS, len(KILL_TARGETS)):
                    await asyncio.sleep(rng.uniform(0, 2 * seconds_between_kills))
                    if target in ("actions", "redis"):
                        # Left to chance, few kills would fall between a payment and its record.
                        await poll_until(
                            seconds_between_kills, lambda: externals.payment_service.in_flight
                        )
                    await kill_child(deployment, target)
                    kills[f"kills: {target}"] += 1
                if len(actions.scenarios) == count:
                    return
                # On a slow machine, kills at a fixed pace would leave nothing at work to hit.
                await poll_until(RECOVERY_TIMEOUT_SECONDS, partial(has_started, round_end))

        try:
            await deployment.start_server()
            await asyncio.gather(
                actions.run_scenarios(lambda n: n < count, per_second), kill_at_random()
            )
            await poll_until(RECOVERY_TIMEOUT_SECONDS, actions.is_settled, interval_seconds=1)
            await asyncio.sleep(settle_seconds)
            # A card may lag behind a click that was still on its way.
            await poll_until(settle_seconds, actions.is_settled, interval_seconds=1)
        finally:
            left = await deployment.stop_server()
        counts = actions.count_results()
        counts.update(kills, **{"processes left behind": len(left)})
        return counts


async def kill_child(deployment: Deployment, target: str) -> None:
    """SIGKILL for one of this deployment's own children, as soon as there is one."""

    def try_kill() -> bool:
        with suppress(psutil.NoSuchProcess):
            if process := deployment.find_child_process(target):
                process.kill()
                return True
        return False

    if not await poll_until(RECOVERY_TIMEOUT_SECONDS, try_kill):
        raise RuntimeError(f"The supervisor did not start {target} again:\n{deployment.output}")
