"""The daily cap across processes, each with its own `DailyBudget`."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest

from crew.llm import daily_budget
from crew.llm.daily_budget import DailyBudget
from crew.settings import LimitSettings
from crew.stop_causes import RequestAbortedError

LIMITS = LimitSettings(daily_dollars=1)


@pytest.mark.parametrize("processes", [1, 4])
async def test_concurrent_calls_cannot_exceed_cap(redis, processes):
    desks = [DailyBudget(redis, LIMITS) for _ in range(processes)]

    async with AsyncExitStack() as in_flight:

        async def reserve_call(process_budget):
            with suppress(RequestAbortedError):
                await in_flight.enter_async_context(process_budget.reserve_cost(0.09))
                return process_budget

        started = await asyncio.gather(*map(reserve_call, desks * 20))
        for process_budget in filter(None, started):
            await process_budget.record_cost(0.09)

    assert 0.8 < await desks[0].get_spent_today() <= 1


@pytest.mark.parametrize("shared", [True, False], ids=["redis", "alone"])
async def test_one_process_can_spend_the_whole_cap(redis, shared):
    process_budget = DailyBudget(redis if shared else None, LIMITS)

    with suppress(RequestAbortedError):
        for _ in range(200):
            async with process_budget.reserve_cost(0.02):
                await process_budget.record_cost(0.01)

    assert 0.98 < await process_budget.get_spent_today() <= 1


async def test_an_allowance_covers_many_calls(redis):
    process_budget = DailyBudget(redis, LIMITS)
    async with process_budget.reserve_cost(0.001):
        held = await redis.hgetall("deskcrew:lease:spending")

    for _ in range(5):
        async with process_budget.reserve_cost(0.001):
            await process_budget.record_cost(0.001)

    assert await redis.hgetall("deskcrew:lease:spending") == held


async def test_allowance_of_crashed_process_expires(redis, monkeypatch):
    with monkeypatch.context() as long_ago:
        long_ago.setattr(daily_budget, "_MARGIN_SECONDS", -3600)
        async with DailyBudget(redis, LIMITS).reserve_cost(1):
            pass

    async with DailyBudget(redis, LIMITS).reserve_cost(1):
        assert await redis.hlen("deskcrew:lease:spending") == 1


async def test_close_releases_allowance(redis):
    for _ in range(3):
        command = DailyBudget(redis, LIMITS)
        async with command.reserve_cost(0.6):
            await command.record_cost(0.01)
        await command.close()

    assert await command.get_spent_today() == pytest.approx(0.03)


async def test_infinite_cap_allows_every_call(redis):
    process_budget = DailyBudget(redis, LimitSettings(daily_dollars=float("inf")))
    async with process_budget.reserve_cost(500):
        await process_budget.record_cost(500)

    assert await process_budget.get_spent_today() == 500
