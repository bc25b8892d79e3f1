"""People who request payments in Slack and press every button, entitled or not."""

import asyncio
import copy
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.faults.environment import (
    RECOVERY_TIMEOUT_SECONDS,
    TOOLS,
    FaultEnvironment,
    poll_until,
)
from benchmarks.faults.invariants import FAILURES, Action, Click, find_action_violations
from benchmarks.faults.payment_service import DECLINED_AMOUNT
from tests.adapters.slack.slack_harness import strip_platform_prefix
from tests.fakes.slack.state import Message

_MAX_CONCURRENT_SCENARIOS = 80
_SLACK_ACK_TIMEOUT_SECONDS = 3


class ActionWorkload:
    def __init__(self, externals: FaultEnvironment, seed: int) -> None:
        self.externals, self.seed = externals, seed
        self.scenarios: list[_Scenario] = []
        self.modals: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """A person has one form open at a time."""
        self._cards: defaultdict[str, list[Message]] = defaultdict(list)
        self._scanned_count = 0

    async def run_scenarios(
        self, should_continue: Callable[[int], bool], per_second: float
    ) -> None:
        """Start requests while `should_continue(started_count)`; return after the last click."""
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_SCENARIOS)
        async with asyncio.TaskGroup() as tasks:
            while should_continue(len(self.scenarios)):
                await semaphore.acquire()
                self.scenarios.append(scenario := _Scenario(self, len(self.scenarios)))
                tasks.create_task(scenario.run_scenario()).add_done_callback(
                    lambda _: semaphore.release()
                )
                await asyncio.sleep(1 / per_second)

    def find_cards(self, order: str) -> list[Message]:
        messages = self.externals.slack.workspace.threads.get(None, [])
        for message in messages[self._scanned_count :]:
            if (
                message.channel == strip_platform_prefix(self.externals.review_chat)
                and not message.only_for
            ):
                for named in set(re.findall(r"order-\d+", message.text)):
                    self._cards[named].append(message)
        self._scanned_count = len(messages)
        return [card for card in self._cards[order] if not card.deleted]

    def is_settled(self) -> bool:
        """Whether no action is lost or shows a stale state. Only these two can still resolve."""
        return not any(
            find_action_violations(s.observe_action()) & {"lost", "untrue"} for s in self.scenarios
        )

    def count_results(self) -> Counter[str]:
        """Return the counts, and print each action that violates an invariant."""
        counts = Counter({**dict.fromkeys(FAILURES, 0), "actions": len(self.scenarios)})
        for scenario in self.scenarios:
            action = scenario.observe_action()
            if failures := find_action_violations(action):
                counts.update(failures)
                print(failures, action)
            counts["clicks"] += len(action.clicks)
            counts["clicks without the right"] += sum(not c.entitled for c in action.clicks)
            counts["payments"] += len(action.payments)
            state = action.state
            if state == "Outcome unknown":
                state += f", {scenario.tool.name}, {'paid' if action.payments else 'not paid'}"
            counts[f"cards: {state}"] += 1
        counts["retries that the ledger knew by their key"] = self.externals.payment_service.repeats
        return counts


class _Scenario:
    """One request. Its seed fixes what people try; timing decides who wins."""

    def __init__(self, actions: ActionWorkload, number: int) -> None:
        self._actions, self._externals, self._slack = (
            actions,
            actions.externals,
            actions.externals.slack,
        )
        self._rng = rng = random.Random(f"{actions.seed}:{number}")
        (self.tool,) = rng.choices(TOOLS, (4, 4, 2))
        amount = DECLINED_AMOUNT if rng.random() < 0.03 else rng.randrange(100, 1000)
        self.action = Action(f"order-{number:05d}", self.tool.approvers, amount)
        # Some askers are reviewers, who still may not approve their own request.
        own, *self._reviewers = map(strip_platform_prefix, rng.sample(self._externals.reviewers, 5))
        member, self._outsider = map(
            strip_platform_prefix, rng.sample(self._externals.users["slack"], 2)
        )
        self._requester = own if rng.random() < 0.3 else member
        self._chat = strip_platform_prefix(rng.choice(self._externals.chats["slack"]))
        self._request: Message | None = None

    def observe_action(self) -> Action:
        action = self.action
        action.payments = self._externals.payment_service.payments[action.order]
        action.cards = [card.versions for card in self._actions.find_cards(action.order)]
        action.thread = [message.text for message in self._list_thread_messages()]
        return action

    async def run_scenario(self) -> None:
        action = self.action
        text = f"do {self.tool.name} order={action.order} amount={action.amount}"
        self._request = await self._slack.send_mention(self._requester, self._chat, text)
        if not await poll_until(
            RECOVERY_TIMEOUT_SECONDS, lambda: self._actions.find_cards(action.order)
        ):
            return
        variants = {
            self._approve_request: 58,
            self._reject_then_approve: 10,
            self._approve_against_reject: 8,
            self._approve_against_cancel: 6,
            self._edit_then_approve: 8,
            self._approve_below_quorum: 10,
        }
        (variant,) = self._rng.choices(list(variants), list(variants.values()))
        card = self._copy_card()
        unauthorized_users = [
            p for p in (self._outsider, self._requester) if self._rng.random() < 0.35
        ]
        await asyncio.gather(
            variant(card),
            *(
                self._press_button(each, card, "Approve", entitled=False)
                for each in unauthorized_users
            ),
        )

    async def _approve_request(self, card: Message) -> None:
        """Up to two reviewers more than it takes, some of whom click twice."""
        users = self._reviewers[: self.tool.approvers + self._rng.randrange(3)]
        users += [user for user in users if self._rng.random() < 0.4]
        await asyncio.gather(*(self._press_button(user, card, "Approve") for user in users))

    async def _reject_request(self, card: Message) -> None:
        await self._press_button(self._reviewers[-1], card, "Reject", {"Why?": "Not due"})

    async def _reject_then_approve(self, card: Message) -> None:
        await self._reject_request(card)
        await poll_until(RECOVERY_TIMEOUT_SECONDS, lambda: not self._copy_card().buttons)
        await self._approve_request(card)

    async def _approve_against_reject(self, card: Message) -> None:
        await asyncio.gather(self._reject_request(card), self._approve_request(card))

    async def _approve_against_cancel(self, card: Message) -> None:
        if thread := await poll_until(RECOVERY_TIMEOUT_SECONDS, self._list_thread_messages):
            cancel = self._press_button(self._requester, copy.copy(thread[0]), "Cancel")
            await asyncio.gather(cancel, self._approve_request(card))

    async def _edit_then_approve(self, card: Message) -> None:
        """Everyone approves the outdated card. Half of the time, then the new one."""
        amount = self.action.amount + 1000
        await self._press_button(self._reviewers[-1], card, "Edit", {"amount (JSON)": str(amount)})
        self.action.amount = amount
        await poll_until(RECOVERY_TIMEOUT_SECONDS, lambda: "Version 2" in self._copy_card().text)
        edited = self._copy_card()
        await self._approve_request(card)
        if self._rng.random() < 0.5 and edited.buttons:
            await self._approve_request(edited)

    async def _approve_below_quorum(self, card: Message) -> None:
        """One approver too few, however often they click."""
        await self._press_button(self._outsider, card, "Approve", entitled=False)
        for user in self._reviewers[: self.tool.approvers - 1] * 2:
            await self._press_button(user, card, "Approve")

    async def _press_button(
        self,
        user: str,
        seen: Message,
        label: str,
        form: dict[str, str] | None = None,
        *,
        entitled: bool = True,
    ) -> None:
        """Presses again after an error from Slack, but never after an acknowledgement."""
        shown = re.search(r"amount\D*(\d+)", seen.text)

        async def send_and_record(sending: Awaitable[Any]) -> bool:
            at, envelope = time.monotonic(), await sending
            is_acknowledged = bool(
                await poll_until(_SLACK_ACK_TIMEOUT_SECONDS, lambda: envelope.acknowledged_at)
            )
            amount = int(shown[1]) if shown else 0
            self.action.clicks.append(Click(user, label, entitled, amount, at, is_acknowledged))
            return is_acknowledged

        await asyncio.sleep(self._rng.uniform(0, 0.02))
        views = self._slack.workspace.views
        deadline = time.monotonic() + RECOVERY_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if form is None:
                if await send_and_record(self._slack.click_button(user, seen, label)):
                    return
                continue
            async with self._actions.modals[user]:
                await self._slack.click_button(user, seen, label)
                opened = await poll_until(_SLACK_ACK_TIMEOUT_SECONDS + 0.5, lambda: user in views)
                if opened and await send_and_record(self._slack.submit_modal(user, form)):
                    return

    def _copy_card(self) -> Message:
        """As it looks now. Its buttons can be pressed later, as on a screen that is behind."""
        return copy.copy(self._actions.find_cards(self.action.order)[0])

    def _list_thread_messages(self) -> list[Message]:
        messages = self._slack.list_bot_messages(thread=self._request.ts) if self._request else []
        return [message for message in messages if not message.only_for]
