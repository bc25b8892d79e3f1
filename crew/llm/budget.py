"""Per-request limits on steps, cost and time, checked before each model call."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from crew.outcomes import Usage
from crew.settings import LimitSettings
from crew.stop_causes import RequestAbortedError, StopCause

MAX_CORRECTIONS = 2


class RequestBudget:
    def __init__(self, limits: LimitSettings) -> None:
        self.usage = Usage()
        self.steps_left = limits.steps
        self._limits = limits
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + limits.seconds
        self._corrections = 0
        self._next_step_exempt = False
        self._reserved_costs: list[float] = []
        self._reservation_released = asyncio.Event()

    @property
    def seconds_left(self) -> float:
        return self._deadline - self._loop.time()

    @property
    def dollars_left(self) -> float:
        return self._limits.dollars - self.usage.dollars

    @asynccontextmanager
    async def enforce_deadline(self) -> AsyncIterator[None]:
        """Cancel the block at the deadline, and raise `RequestAbortedError("seconds")`."""
        timeout = asyncio.timeout_at(self._deadline)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise RequestAbortedError("seconds") from None

    @asynccontextmanager
    async def reserve_dollars(
        self, fit_call: Callable[[], tuple[int, float]]
    ) -> AsyncIterator[tuple[int, float]]:
        """Yield `fit_call()`, a call's `max_tokens` and maximum cost, and reserve that cost.

        Waits while the calls in flight and this one could together exceed `limits.dollars`.
        """
        max_tokens, max_cost = fit_call()
        while self._reserved_costs and sum(self._reserved_costs) + max_cost > self.dollars_left:
            self._reservation_released.clear()
            await self._reservation_released.wait()
            max_tokens, max_cost = fit_call()
        self._reserved_costs.append(max_cost)
        try:
            yield max_tokens, max_cost
        finally:
            self._reserved_costs.remove(max_cost)
            self._reservation_released.set()

    def consume_step(self) -> None:
        if self.seconds_left <= 0:
            raise RequestAbortedError("seconds")
        if self._next_step_exempt:
            self._next_step_exempt = False
        elif self.steps_left == 0:
            raise RequestAbortedError("steps")
        else:
            self.steps_left -= 1

    def exempt_next_step(self) -> None:
        """Exclude the next call from the step count. Its cost and time still count."""
        self._next_step_exempt = True

    def consume_correction(self, exhausted_cause: StopCause = "malformed") -> None:
        """Count one correction. Errors that the same next call will fix count once."""
        if self._next_step_exempt:
            return
        if self._corrections == MAX_CORRECTIONS:
            raise RequestAbortedError(exhausted_cause)
        self._corrections += 1
        self.exempt_next_step()

    def record_usage(self, usage: Usage) -> None:
        self.usage = Usage(
            model_calls=self.usage.model_calls + usage.model_calls,
            input_tokens=self.usage.input_tokens + usage.input_tokens,
            output_tokens=self.usage.output_tokens + usage.output_tokens,
            dollars=self.usage.dollars + usage.dollars,
        )
