"""A payment service on loopback: the effect that approved actions have on the world."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web
from aiohttp.test_utils import TestServer

DECLINED_AMOUNT = 13
_MAX_RESPONSE_SECONDS = 0.4
_SHARE_FAILING_AFTER_PAYING = 0.05


class Payment(NamedTuple):
    amount: int
    at: float


class PaymentService:
    """`/keyed` pays once for each idempotency key, and `/plain` on every call."""

    def __init__(self, seed: int) -> None:
        self.url = ""
        self.payments: defaultdict[str, list[Payment]] = defaultdict(list)
        self.repeats = 0
        """Calls to `/keyed` with a key that was paid before."""
        self.callers: Counter[str] = Counter()
        """Calls by bearer token."""
        self.in_flight = 0
        self.honors_keys = True
        self._keys: set[str] = set()
        self._seed = seed

    async def handle_payment(self, request: web.Request) -> web.Response:
        sent, key = await request.json(), request.headers["Idempotency-Key"]
        order, amount = sent["order"], sent["amount"]
        self.callers[request.headers["Authorization"].removeprefix("Bearer ")] += 1
        if amount == DECLINED_AMOUNT:
            return web.Response(status=422)
        if request.match_info["manner"] == "keyed" and key in self._keys:
            self.repeats += 1
            return web.Response(text="paid")
        if self.honors_keys:
            self._keys.add(key)
        self.payments[order].append(Payment(amount, time.monotonic()))
        # The money has moved and the caller does not know yet: the worst moment to be killed.
        rng = random.Random(f"{self._seed}:{order}")
        self.in_flight += 1
        try:
            await asyncio.sleep(rng.uniform(0, _MAX_RESPONSE_SECONDS))
        finally:
            self.in_flight -= 1
        failing = rng.random() < _SHARE_FAILING_AFTER_PAYING
        return web.Response(text="paid", status=500 if failing else 200)


@asynccontextmanager
async def run_payment_service(seed: int) -> AsyncIterator[PaymentService]:
    payment_service, app = PaymentService(seed), web.Application()
    app.router.add_post("/{manner}", payment_service.handle_payment)
    async with TestServer(app, host="127.0.0.1") as server:
        payment_service.url = f"http://127.0.0.1:{server.port}"
        yield payment_service
