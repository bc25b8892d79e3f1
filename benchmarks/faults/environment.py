"""The external services of a fault run: chat platforms, a model and a payment service."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faults.payment_service import PaymentService, run_payment_service
from bot.sample import HANDBOOK_DIRECTORY
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import Deployment
from tests.support.platform_harness import open_harness

RECOVERY_TIMEOUT_SECONDS = 180.0
"""After the last fault, what has not happened in this time counts as lost."""


@dataclass(frozen=True)
class PaymentTool:
    name: str
    keyed: bool
    approvers: int


TOOLS = (
    PaymentTool("pay_keyed", keyed=True, approvers=1),
    PaymentTool("pay_plain", keyed=False, approvers=1),
    PaymentTool("pay_large", keyed=True, approvers=2),
)


class FaultEnvironment:
    """People and chats have qualified ids. Reviewers sit in Slack."""

    def __init__(
        self, harnesses: Mapping[str, Any], model: FakeAnthropic, payment_service: PaymentService
    ) -> None:
        self.harnesses, self.model, self.payment_service = harnesses, model, payment_service
        slack = harnesses["slack"]
        self.slack = slack.slack
        # The real Slack gives up after three retries. Here every message arrives in the end.
        self.slack.retry_delays = (0,) * 200
        self.reviewers = [slack.add_user(f"reviewer{n}") for n in range(24)]
        self.review_chat = slack.add_channel("review")
        self.users = {
            name: [harness.add_user(f"member{n}") for n in range(40)]
            for name, harness in harnesses.items()
        }
        self.chats = {
            name: [harness.add_channel(f"help{n}") for n in range(12)]
            for name, harness in harnesses.items()
        }

    def create_deployment(self, directory: Path, **environment: str) -> Deployment:
        variables = self.model.environment | {"LEDGER_TOKEN": "worker"}
        for harness in self.harnesses.values():
            variables |= harness.environment
        return Deployment(directory, self._build_policy(), variables | environment)

    def _build_policy(self) -> str:
        listed = [chat for name, chats in self.chats.items() if name != "slack" for chat in chats]
        return "\n".join(
            [
                f"[collections.default]\npath = '{HANDBOOK_DIRECTORY}'",
                "[limits]\nperson_per_minute = 1000000\nchat_per_minute = 1000000",
                "[access]",
                *(f"'{chat}' = ['default']" for chat in listed),
                f"[approvals]\nchannel = '{self.review_chat}'\nreviewers = {self.reviewers}",
                *(
                    f"[approvals.tools.{tool.name}]\nrequired = {tool.approvers}\n"
                    f"[tools.http.{tool.name}]\ndescription = 'Pays an order'\nmethod = 'POST'\n"
                    f"url = '{self.payment_service.url}/{'keyed' if tool.keyed else 'plain'}'\n"
                    f"idempotent = {str(tool.keyed).lower()}\ntoken_env = 'LEDGER_TOKEN'\n"
                    "arguments = {order = {}, amount = {type = 'integer'}}"
                    for tool in TOOLS
                ),
            ]
        )


@asynccontextmanager
async def open_fault_environment(
    seed: int, platforms: Sequence[str] = ("slack",)
) -> AsyncIterator[FaultEnvironment]:
    async with AsyncExitStack() as stack:
        harnesses = {p: await stack.enter_async_context(open_harness(p, None)) for p in platforms}
        model = stack.enter_context(FakeAnthropic(latency=0.5))
        yield FaultEnvironment(
            harnesses, model, await stack.enter_async_context(run_payment_service(seed))
        )


async def poll_until(
    seconds: float, condition: Callable[[], Any], *, interval_seconds: float = 0.1
) -> Any:
    """Return the first truthy `condition()`, or its last value after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        await asyncio.sleep(interval_seconds)
    return value
