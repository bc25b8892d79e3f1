"""Reasons for aborting the model's processing of a request."""

from typing import Literal

StopCause = Literal[
    "model_down",
    "rejected",
    "cap_reached",
    "steps",
    "dollars",
    "seconds",
    "no_progress",
    "too_long",
    "malformed",
    "unverified",
    "refusal",
]


class RequestAbortedError(Exception):
    """The user is told `cause`. `detail` is for the operator and never contains user text."""

    def __init__(self, cause: StopCause, detail: str = "") -> None:
        super().__init__(detail or cause)
        self.cause: StopCause = cause
