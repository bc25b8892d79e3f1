"""The declaration of a chat command, and one parsed use of it."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from bot.chat.context import EventContext

CommandHandler = Callable[[EventContext, str], Awaitable[None]]
"""Takes the event's context and the text after the command's name."""


@dataclass(frozen=True)
class KnownNames:
    """The names that a command's arguments may refer to."""

    tools: Collection[str]
    collections: Collection[str]
    administered_collections: Collection[str]


def _has_no_arguments(_: KnownNames, arguments: str) -> bool:
    return not arguments


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    arguments: str = ""
    admin_only: bool = False
    requires_access: bool = False
    """Like a question, it requires a collection and a chat that is not paused."""
    accepts_arguments: Callable[[KnownNames, str], bool] = _has_no_arguments
    """Validates the text after the name. In a message, "status of my refund?" is a question."""


@dataclass(frozen=True)
class Invocation:
    command: Command
    arguments: str
    has_valid_arguments: bool
