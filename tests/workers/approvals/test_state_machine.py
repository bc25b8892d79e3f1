"""Clicks, edits, expiry and crashes in any order, against real Redis.

The oracle is kept apart from the stored record: it knows only which people pressed Approve on a
card that showed which amount, and every edit uses an amount that was never used before.
"""

import asyncio
import itertools
from collections import Counter, defaultdict

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from tests.support.worker_harness import (
    ANA,
    BO,
    DANA,
    MEMBER,
    SECONDS_PER_HOUR,
    WorkerHarness,
    get_button_labels,
    get_labeled_values,
)

ANA_TOO = PlatformUser(id="telegram:1")
IDENTITIES = {ANA.id: "ana", ANA_TOO.id: "ana", BO.id: "bo"}
"""The accounts whose votes count. Dana is a reviewer too, but she is the requester."""

users = st.sampled_from([ANA, BO, ANA, BO, ANA_TOO, DANA, MEMBER])
card_ages = st.sampled_from([0, 0, 1, 5])
STATE_LABELS = {"unknown": "outcome unknown"}


class ApprovalMachine(RuleBasedStateMachine):
    def __init__(self, url, loop, final_states):
        super().__init__()
        self.run, self.final_states = loop.run, final_states
        self.harness = WorkerHarness(Redis.from_url(url, decode_responses=True), url)
        self.run(self.harness.redis.flushall())
        self.harness.tool_override, self.harness.get_readable_collections = (
            self.run_tool,
            self.get_collections,
        )
        self.concurrent_action = None
        self.amounts = itertools.count(100)
        self.workers, self.tool_futures, self.clicks, self.cards = [], [], [], []
        self.approvers = defaultdict(set)
        self.final = None
        self.returned = False

    async def run_tool(self):
        self.tool_futures.append(gate := asyncio.get_running_loop().create_future())
        await gate
        self.returned = True
        return "Refunded"

    async def get_collections(self, chat_id):
        """Awaited between the read and the write of a record, so races are injected here."""
        meanwhile, self.concurrent_action = self.concurrent_action, None
        if meanwhile:
            await meanwhile()
        return frozenset({"default"})

    @initialize(
        required=st.sampled_from([2, 2, 1]),
        tool=st.sampled_from(["refund", "safe_refund"]),
        initial_step_count=st.sampled_from([0, 1, 1, 1, 2, 3, 4]),
    )
    def create_request(self, required, tool, initial_step_count):
        """Random steps seldom reach a run, so most sequences start with fixed initial steps."""
        self.required = required
        self.restart_services()
        self.approval = self.run(self.harness.request_approval(tool, collections=("default",)))
        self.cards.append(self.run(self.harness.deliver_and_get_card(self.approval)))
        for user in (ANA, BO)[:initial_step_count]:
            self.approve_request(user, 0)
        if initial_step_count > 2:
            self.dequeue_jobs(0)
        if initial_step_count > 3:
            self.end_run("worker killed")

    @rule()
    def restart_services(self):
        self.harness.configure_services(
            required=self.required,
            reviewers=(DANA.id, *IDENTITIES),
            same_person=[[ANA.id, ANA_TOO.id]],
        )

    def build_click(self, label, user, age):
        card = self.cards[max(-1 - age, -len(self.cards))]
        if label not in get_button_labels(card):
            card = self.cards[0]
        if label not in get_button_labels(card):
            return None
        if label == "Approve" and user.id in IDENTITIES and not self.is_expired():
            self.approvers[float(get_labeled_values(card)["Argument amount"])].add(
                IDENTITIES[user.id]
            )
        action = card.buttons[get_button_labels(card).index(label)].action
        self.clicks.append(
            self.harness.build_button_event(action, user, a1=str(next(self.amounts)), reason="x")
        )
        return self.clicks[-1]

    def is_expired(self):
        return self.harness.clock_offset_seconds >= 24 * SECONDS_PER_HOUR

    def press_buttons(self, *clicks):
        async def press_concurrently():
            await asyncio.gather(
                *(self.harness.case_manager.handle_button_press(item) for item in clicks if item)
            )

        self.run(press_concurrently())

    @rule(
        slow_reviewer=st.sampled_from([ANA, BO]),
        label=st.sampled_from(["Approve", "Edit", "Reject"]),
    )
    def interleave_clicks(self, slow_reviewer, label):
        fast_click = self.build_click(label, BO if slow_reviewer == ANA else ANA, 0)

        async def run_competing_click():
            await self.harness.case_manager.handle_button_press(fast_click)
            await self.start_workers(0)
            self.check_final_state(await self.harness.approvals.get_case(self.approval.id, ANA))

        self.concurrent_action = run_competing_click
        self.approve_request(slow_reviewer, 0)
        self.concurrent_action = None

    @rule(editor=st.sampled_from([ANA, BO]), approver=users, age=card_ages)
    def edit_then_approve(self, editor, approver, age):
        self.press_other_button("Edit", editor, 0)
        self.deliver_messages(lose=False)
        self.approve_request(approver, age)

    @rule(user=users)
    def approve_after_expiry(self, user):
        self.advance_time(25 * SECONDS_PER_HOUR, sweeps=0)
        self.approve_request(user, 0)

    @rule(user=users, age=card_ages)
    def approve_request(self, user, age):
        self.press_buttons(self.build_click("Approve", user, age))

    @rule(
        clicks=st.lists(
            st.tuples(st.sampled_from(["Approve"] * 4 + ["Edit"]), users, card_ages), max_size=4
        )
    )
    def race_clicks(self, clicks):
        self.press_buttons(*(self.build_click(*item) for item in clicks))

    @rule(
        label=st.sampled_from(["Reject", "Edit", "It took effect", "It had no effect"]),
        user=users,
        age=card_ages,
    )
    def press_other_button(self, label, user, age):
        self.press_buttons(self.build_click(label, user, age))

    @rule(user=st.sampled_from([MEMBER, ANA, BO, DANA]))
    def cancel_request(self, user):
        self.press_buttons(
            self.harness.build_button_event(f"approval:cancel:{self.approval.id}:1", user)
        )

    @rule(index=st.integers(0, 20))
    def redeliver_click(self, index):
        self.press_buttons(*self.clicks[index : index + 1])

    @rule(
        seconds=st.sampled_from([1, 4, 7, 7, 7, SECONDS_PER_HOUR, 25 * SECONDS_PER_HOUR]),
        sweeps=st.integers(0, 2),
    )
    def advance_time(self, seconds, sweeps):
        async def sweep():
            await asyncio.gather(
                *(self.harness.case_manager.process_due_records() for _ in range(sweeps))
            )

        self.harness.clock_offset_seconds += seconds
        self.run(sweep())

    @rule(duplicates=st.integers(0, 2))
    def dequeue_jobs(self, duplicates):
        self.run(self.start_workers(duplicates))

    async def start_workers(self, duplicates):
        for _ in range(len(self.harness.drain_jobs()) + duplicates):
            job = self.harness.approvals.run_action({"id": self.approval.id})
            self.workers.append(asyncio.create_task(job))
        await self.wait_until_workers_block()

    @rule(outcome=st.sampled_from(["returns", "raises", "worker killed"]))
    def end_run(self, outcome):
        async def end(gate):
            if outcome == "returns":
                gate.set_result(None)
            elif outcome == "raises":
                gate.set_exception(OSError())
            else:
                gate.cancel()  # Nothing after the tool's call runs, as after SIGKILL.
            await self.wait_until_workers_block()

        if self.tool_futures:
            self.run(end(self.tool_futures.pop(0)))

    @rule()
    def lose_jobs(self):
        self.harness.drain_jobs()

    @rule(lose=st.sampled_from([False, False, True]))
    def deliver_messages(self, lose):
        self.run(self.harness.deliver_messages(lose=lose))
        if (card := self.harness.delivered[self.approval.card_key].reply) != self.cards[-1]:
            self.cards.append(card)

    async def wait_until_workers_block(self):
        """Wait until every job has ended or is blocked in the tool."""
        while sum(not worker.done() for worker in self.workers) > len(self.tool_futures):
            await asyncio.sleep(0.001)
        for worker in self.workers:
            if worker.done() and not worker.cancelled():
                worker.result()

    def load_approval(self):
        return self.run(self.harness.approvals.get_case(self.approval.id, ANA))

    @invariant()
    def check_only_approved_arguments_run_once(self):
        stored, calls = self.load_approval(), self.harness.tool_calls
        for arguments, context in calls:
            assert len(self.approvers[arguments.amount]) >= self.required
            assert arguments.amount == stored.arguments["amount"]
            assert context.idempotency_key == self.approval.idempotency_key
        approvers = self.approvers[stored.arguments["amount"]]
        assert {IDENTITIES.get(voter.id) for voter in stored.votes} <= approvers
        assert len(calls) <= (4 if stored.tool == "safe_refund" else 1)
        assert bool(calls) == (
            stored.state in ("running", "done", "failed", "unknown") or stored.maybe_ran
        )
        if stored.state == "done":
            assert self.returned or stored.closed_by
        if self.returned and stored.tool == "refund":
            assert stored.state == "done"
        self.check_final_state(stored)

    def check_final_state(self, stored):
        assert self.final in (None, stored.state)
        if stored.state in ("rejected", "expired", "cancelled"):
            self.final = stored.state

    def teardown(self):
        """After the faults stop, no run is unfinished and the card matches the record."""
        try:
            if self.cards:
                for _ in range(2):
                    self.advance_time(2 * SECONDS_PER_HOUR, 1)
                    self.dequeue_jobs(0)
                    while self.tool_futures:
                        self.end_run("returns")
                    self.deliver_messages(lose=False)
                self.check_only_approved_arguments_run_once()
                state = self.load_approval().state
                assert state not in ("approved", "running")
                assert STATE_LABELS.get(state, state) in self.cards[-1].markdown.lower()
                self.final_states[state] += 1
        finally:
            self.run(self.harness.redis.aclose())
            self.harness.queue.connection.close()


def test_nothing_runs_unapproved_or_twice(shared_redis_url):
    final_states = Counter()
    with asyncio.Runner() as loop:
        run_state_machine_as_test(
            lambda: ApprovalMachine(shared_redis_url, loop, final_states),
            settings=settings(max_examples=120, stateful_step_count=15),
        )
    assert final_states["done"] and final_states["unknown"], "the sequences no longer reach a run"
