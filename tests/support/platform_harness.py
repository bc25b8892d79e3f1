"""A common interface to the user side of every fake platform, and a recording `Host`.

Each platform has a module `tests/adapters/<platform>/<platform>_harness.py` whose async context
manager `open_harness(redis_url)` starts the fake with rate limits disabled. Test either
`harness.create_adapter()` in this process, or a real `deskcrew serve` that was given
`harness.environment`. Users and chats are named by qualified id, as in `deskcrew.toml`.
"""

import asyncio
import importlib
import inspect
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, Protocol

from adapters.core.events import Conversation
from adapters.core.protocols import Adapter, CommandHelp
from adapters.core.replies import Destination

Feature = Literal[
    "channels",  # shared chats, other bots and unknown events; otherwise direct messages only
    "commands",
    "files",  # in both directions
    "redelivery",
    "tokens",
    "rate_limits",
    "finding_lost_sends",
    "connection",  # a persistent connection that can become unresponsive
    "length_limit",
]


@dataclass(frozen=True)
class VisibleMessage:
    """The current visible state of one of the bot's messages."""

    id: str
    chat: str
    """Qualified. For a thread, its parent."""
    text: str
    """With markup and escapes decoded by the fake's own parser."""
    thread: str | None = None
    buttons: tuple[str, ...] = ()
    """Labels."""
    links: tuple[str, ...] = ()
    files: dict[str, bytes] = field(default_factory=dict)
    only_for: str | None = None
    """The only user who can see it, if it is ephemeral."""
    pings: bool = False
    previews: bool = False
    at: float = 0.0
    """`time.monotonic()` of its last change."""


class PlatformHarness(Protocol):
    """Methods that act as a user return when the event is sent, not when it is handled."""

    platform: str
    environment: dict[str, str]
    """Environment variables that point the product at the fake."""
    unsupported_features: frozenset[Feature]
    """Features that the platform lacks. Methods that need them may be omitted."""
    violations: list[str]
    """Requests that the real platform would have refused as malformed or too large."""

    def create_adapter(self, *, wrong_token: bool = False) -> Adapter:
        """Return an adapter on the real SDK, with a short heartbeat timeout."""

    def add_user(self, name: str) -> str:
        """Add an ordinary user, who is in every channel. Call before the adapter connects."""

    def add_channel(self, name: str) -> str:
        """Add a shared chat that the bot is in. Call before the adapter connects."""

    async def send_direct_message(
        self, user: str, text: str, *, file: tuple[str, bytes] | None = None
    ) -> str:
        """Send the bot a direct message and return the chat's id."""

    async def send_mention(self, user: str, chat: str, text: str) -> None:
        """Address the bot in a channel, with every event that the platform sends for that."""

    async def send_follow_up(self, user: str, message: VisibleMessage, text: str) -> None:
        """Answer the bot's message with no mention: in its thread, or as a reply to it."""

    async def send_command(self, user: str, chat: str, text: str) -> None:
        """Use the platform's own kind of command. `text` is like `reindex` or `ask why?`."""

    async def press_button(
        self, user: str, message: VisibleMessage, label: str, values: dict[str, str] | None = None
    ) -> None:
        """Press a button. With `values`, by input label, wait for its form and submit it."""

    async def redeliver_last_message(self) -> None:
        """Deliver the last message once more."""

    async def send_ignorable_events(self, chat: str) -> None:
        """Send all that must be ignored: the bot's own message, another bot that mentions it,
        an edit that changes nothing, and an event of an unknown kind."""

    def list_visible_messages(self, chat: str | None = None) -> list[VisibleMessage]:
        """The bot's messages that were not deleted, oldest first."""

    def is_typing(self, chat: str) -> bool:
        """Return whether a typing indicator is visible in `chat`."""

    def rate_limit_next_send(self, retry_after_seconds: int) -> None: ...

    def lose_next_send_result(self) -> None:
        """Post the next message, then drop the connection instead of answering."""

    def stall_connection(self) -> None:
        """Keep the present connection open, but send and answer nothing on it."""


def open_harness(platform, redis_url):
    return importlib.import_module(f"tests.adapters.{platform}.{platform}_harness").open_harness(
        redis_url
    )


async def wait_until(condition, seconds=30):
    """Poll the sync or async `condition` every 10 ms and return its first truthy result."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"condition is falsy after {seconds} s: " + inspect.getsource(condition).strip()
            )
        await asyncio.sleep(0.01)


async def wait_for_text(harness, text, chat=None, seconds=30):
    """Wait for and return the bot's newest message that contains `text`."""
    matches = await wait_until(
        lambda: [
            message for message in harness.list_visible_messages(chat) if text in message.text
        ],
        seconds,
    )
    return matches[-1]


class RecordingHost:
    def __init__(self):
        self.commands = [
            CommandHelp(name="ask", summary="Ask a question", arguments="QUESTION"),
            CommandHelp(name="reindex", summary="Read the documents again"),
            CommandHelp(name="help", summary="List the commands"),
        ]
        self.groups = frozenset()
        self.events = []
        """Deduplicated by event id."""
        self.deliveries = []
        """Including duplicates."""
        self.followed = set()
        """Keys of conversations."""
        self.forms = {}
        self.state = {}
        self.migrations = []
        self.connections = []
        self.failures = 0
        """The number of upcoming `enqueue_event` calls that fail."""
        self._consumed_count = 0

    async def enqueue_event(self, event):
        if self.failures:
            self.failures -= 1
            raise ConnectionError("the store is down")
        self.deliveries.append(event)
        if all(event.id != existing.id for existing in self.events):
            self.events.append(event)

    async def is_following(self, conversation):
        return conversation.key in self.followed

    async def get_form(self, action):
        return self.forms.get(action)

    async def set_state(self, key, value, ttl_seconds):
        self.state[key] = value

    async def get_state(self, key):
        return self.state.get(key)

    async def migrate_chat(self, old_chat, new_chat):
        self.migrations.append((old_chat, new_chat))

    def report_connection_state(self, connected):
        self.connections.append(connected)

    async def wait_for_next_event(self):
        """Wait for and return the oldest event that this method has not returned yet."""
        await wait_until(lambda: len(self.events) > self._consumed_count)
        self._consumed_count += 1
        return self.events[self._consumed_count - 1]


@asynccontextmanager
async def run_adapter(adapter, host=None):
    """Run `adapter`, and yield its host once it is connected."""
    host = host or RecordingHost()
    previous_count = len(host.connections)
    task = asyncio.create_task(adapter.run(host))
    try:
        await wait_until(lambda: task.done() or True in host.connections[previous_count:])
        if not task.done():
            yield host
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def send_reply(adapter, to, reply, key="key"):
    """Post every part of a reply, as the gateway does. Returns their handles."""
    return [
        await adapter.post_message(to, part, f"{key}:{index}", maybe_sent=False)
        for index, part in enumerate(adapter.render_reply(reply))
    ]


def build_chat_destination(chat):
    return Destination(conversation=Conversation.from_chat_id(chat))
