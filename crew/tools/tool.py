"""The plug-in API: `Tool`, `ToolContext` and the tool errors."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from crew.request import Requester


class ToolError(Exception):
    """The tool had no effect. The message is safe to show to the requester.

    After any other exception, or a timeout, the outcome is unknown.
    """


class ToolArgumentsError(ToolError):
    """The tool is unknown or forbidden to the requester, or the arguments are invalid."""


class ToolUnavailableError(ToolError):
    """The service is unreachable or rejected the call temporarily. A retry may succeed."""


class OutcomeUnknownError(Exception):
    """The call was sent, but no definite response arrived. The message is safe to show."""


@dataclass(frozen=True)
class ToolContext:
    asker: Requester
    idempotency_key: str
    """The same on every attempt at one approved action."""
    approval_id: str | None = None
    """The id of the approval request that authorised the call. None for a read-only call."""

    @property
    def digest(self) -> str:
        """The idempotency key in a form that is safe as a file name or a message id."""
        return hashlib.sha256(self.idempotency_key.encode()).hexdigest()[:32]

    @property
    def metadata(self) -> dict[str, str]:
        """The metadata of a remote call. It is outside the arguments, so no model can alter it."""
        return {"deskcrew/asker": self.asker.id, "deskcrew/idempotency_key": self.idempotency_key}


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel]
    run: Callable[[Any, ToolContext], Awaitable[str]]
    """Takes a validated instance of `arguments`, and returns the result as text."""
    read_only: bool = False
    """Any other tool is risky: only a worker runs it, and only once approved."""
    idempotent: bool = False
    """It honours the idempotency key, so running it again is safe."""
    personal: bool = False
    """Its result is about the requester, and may appear only in a private reply."""
    timeout_seconds: float = 30.0
