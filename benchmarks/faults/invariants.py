"""Invariants over users' clicks, the platforms' messages and the payments made."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from benchmarks.faults.payment_service import DECLINED_AMOUNT, Payment

FAILURES = ("lost", "doubled", "unapproved", "untrue")

_STATE = re.compile(
    r"^\W*(Pending|Approved|Running|Done|Failed|Rejected|Cancelled|Expired|Outcome unknown)\b", re.M
)
_OUTCOME_TEXTS = {
    "Done": "Approved and done.",
    "Failed": "Approved, but it failed.",
    "Rejected": "A reviewer rejected your request.",
    "Outcome unknown": "I cannot tell whether it took effect.",
}


class Click(NamedTuple):
    """A button pressed, or its form submitted."""

    user: str
    label: str
    entitled: bool
    amount: int
    """As the card showed it to this person."""
    at: float
    acknowledged: bool
    """If not, Slack showed an error, and the click may or may not have counted."""


@dataclass
class Action:
    order: str
    approvers: int
    amount: int
    """After any edit."""
    clicks: list[Click] = field(default_factory=list)
    payments: Sequence[Payment] = ()
    cards: Sequence[Sequence[str]] = ()
    """Each card for it, as the texts that it has had."""
    thread: Sequence[str] = ()
    """The bot's messages to the asker, as they stand."""

    @property
    def state(self) -> str:
        return parse_card_state(self.cards[0][-1]) if self.cards else "No card"


def parse_card_state(text: str) -> str:
    found = _STATE.search(text)
    return found[1] if found else "Unreadable"


def find_action_violations(action: Action) -> set[str]:
    """Return the members of `FAILURES` that apply to `action`."""
    outcomes = [
        text
        for text in action.thread
        if any(outcome_text in text for outcome_text in _OUTCOME_TEXTS.values())
    ]
    statuses = [text for text in action.thread if text not in outcomes]
    # "Unknown" may be followed by the truth, so only the same word twice is a repeat.
    repeated = len(set(outcomes)) < len(outcomes)
    violations = {
        "lost": _is_stuck(action)
        or not statuses
        or (
            action.state in _OUTCOME_TEXTS
            and not any(_OUTCOME_TEXTS[action.state] in text for text in outcomes)
        ),
        "doubled": max(len(action.payments), len(action.cards), len(statuses)) > 1 or repeated,
        "unapproved": any(
            payment.amount != action.amount or not _is_approved(action, before=payment.at)
            for payment in action.payments
        ),
        "untrue": any(
            not _could_be_true(action, parse_card_state(text))
            for card in action.cards
            for text in card
        )
        or any(
            outcome_text in text and not _could_be_true(action, state)
            for state, outcome_text in _OUTCOME_TEXTS.items()
            for text in outcomes
        )
        or any(parse_card_state(text) != action.state for text in statuses)
        or (action.state == "Pending" and bool(action.payments))
        or any(not re.search(rf"amount\D*{action.amount}\b", card[-1]) for card in action.cards),
    }
    return {failure for failure, found in violations.items() if found}


def _is_stuck(action: Action) -> bool:
    if action.state == "Pending":
        confirmed = Action(action.order, action.approvers, action.amount)
        confirmed.clicks = [click for click in action.clicks if click.acknowledged]
        return (
            _is_approved(confirmed)
            or _was_pressed(confirmed, "Reject")
            or _was_pressed(confirmed, "Cancel")
        )
    if action.state == "Failed":
        return action.amount != DECLINED_AMOUNT
    return action.state not in ("Done", "Rejected", "Cancelled", "Outcome unknown")


def _could_be_true(action: Action, state: str) -> bool:
    paid = bool(action.payments)
    return {
        "Pending": True,
        "Approved": _is_approved(action),
        "Running": _is_approved(action),
        "Outcome unknown": _is_approved(action),
        "Done": paid,
        "Failed": not paid,
        "Rejected": not paid and _was_pressed(action, "Reject"),
        "Cancelled": not paid and _was_pressed(action, "Cancel"),
    }.get(state, False)


def _is_approved(action: Action, before: float = float("inf")) -> bool:
    approvers = {
        click.user
        for click in action.clicks
        if click.label == "Approve"
        and click.entitled
        and click.amount == action.amount
        and click.at < before
    }
    return len(approvers) >= action.approvers


def _was_pressed(action: Action, label: str) -> bool:
    return any(click.label == label and click.entitled for click in action.clicks)


QuestionResult = Literal["answered", "quoted", "apologised", "lost", "doubled", "untrue"]


def classify_replies(replies: Sequence[str], expected: str) -> QuestionResult:
    """`quoted` is the fallback without a model; `apologised` a plain sentence and a reference."""
    if len(replies) != 1:
        return "doubled" if replies else "lost"
    if expected in replies[0]:
        return "quoted" if "Quoted from the documents" in replies[0] else "answered"
    return "apologised" if re.search(r"Reference: \W*[0-9a-f]{32}", replies[0]) else "untrue"
