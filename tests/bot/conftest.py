import itertools
import os
from contextlib import AsyncExitStack, closing

import pytest

from adapters.core.events import (
    ButtonPressed,
    CommandReceived,
    Conversation,
    MessageReceived,
    PlatformUser,
)
from adapters.core.protocols import Capabilities
from adapters.queues.outbox import SendReply
from bot.chat.factory import create_event_handler
from bot.config.settings import load_settings
from bot.container import open_container
from bot.sample import HANDBOOK_DIRECTORY
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource

MEMBER = PlatformUser(id="slack:UMEMBER", member=True)
COLLEAGUE = PlatformUser(id="slack:UCOLLEAGUE", member=True)
ADMIN = PlatformUser(id="slack:UADMIN", member=True)
GUEST = PlatformUser(id="slack:UGUEST")
THREAD = Conversation(platform="slack", chat="CHELP", thread="1.0", audience="members")

POLICY = """
admins = ["slack:UADMIN"]
[collections.default]
[collections.staff]
[approvals]
channel = "slack:CREVIEW"
reviewers = ["slack:UADMIN"]
"""


def build_direct_conversation(person):
    platform, _, name = person.id.partition(":")
    return Conversation(platform=platform, chat=f"D{name}", audience="private")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory. The environment is restored afterwards."""
    monkeypatch.chdir(tmp_path)
    before = dict(os.environ)
    yield tmp_path
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def knowledge_base(tmp_path_factory):
    staff = tmp_path_factory.mktemp("staff")
    (staff / "doors.md").write_text("# Doors\n\nThe door code of the staff entrance is 4711.\n")
    with closing(
        KnowledgeBase(SearchSettings(), WeaviateSettings(), tmp_path_factory.mktemp("i"))
    ) as it:
        it.index_collection("default", [DirectorySource(HANDBOOK_DIRECTORY)])
        it.index_collection("staff", [DirectorySource(staff)])
        yield it


class ChatDriver:
    """Passes events to the real router, and reads its replies from the outbox."""

    def __init__(self, container):
        self.container = container
        self._ids = itertools.count(1)
        self._positions = {}

    def build_event(self, kind, person, where, **fields):
        number = next(self._ids)
        fields = {"message": f"{number}.0"} | fields
        return kind(id=f"test:{number}", sender=person, conversation=where, **fields)

    async def send_message(self, text, person=MEMBER, where=THREAD, **fields):
        return await self.deliver_event(
            self.build_event(MessageReceived, person, where, text=text, **fields)
        )

    async def send_command(self, text, person=MEMBER, where=THREAD):
        return await self.deliver_event(self.build_event(CommandReceived, person, where, text=text))

    async def press_button(self, send, label, person=MEMBER):
        (action,) = (button.action for button in send.reply.buttons if button.label == label)
        where = send.to.conversation if send.to.conversation.thread else THREAD
        return await self.deliver_event(
            self.build_event(ButtonPressed, person, where, action=action)
        )

    async def deliver_event(self, event):
        await create_event_handler(self.container)(event)
        return await self.read_new_messages(event.conversation.platform)

    async def read_new_messages(self, platform="slack"):
        """Return the non-transient messages since the last call."""
        entries = await self.container.outbox.read_entries(
            platform, self._positions.get(platform, "0")
        )
        if entries:
            self._positions[platform] = entries[-1][0]
        return [e for _, e in entries if isinstance(e, SendReply) and not e.transient]


def get_visible_text(*sends):
    """Return the title, body, footer and facts of `sends`."""
    replies = [send.reply for send in sends]
    facts = [f"{fact.label}: {fact.value}" for reply in replies for fact in reply.facts]
    return "\n".join([*(f"{r.title}\n{r.markdown}\n{r.footer}" for r in replies), *facts])


@pytest.fixture
async def open_chat_driver(working_directory, redis_url, knowledge_base):
    """Yield a function that opens a `ChatDriver` for a policy."""
    async with AsyncExitStack() as stack:

        async def open_driver(policy=POLICY, **environment):
            (working_directory / "deskcrew.toml").write_text(policy)
            os.environ.update(environment, REDIS_URL=redis_url)
            container = await stack.enter_async_context(open_container(load_settings()))
            container.knowledge_base = knowledge_base
            slack = Capabilities(command_prefix="/deskcrew ", own_threads=True, ephemeral=True)
            await container.chats.set_capabilities("slack", slack)
            return ChatDriver(container)

        yield open_driver


@pytest.fixture
async def chat_driver(open_chat_driver):
    return await open_chat_driver()
