"""A running Slack adapter, with one member and one channel."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from adapters.core.replies import Destination, Reply
from adapters.slack.adapter import SlackAdapter
from tests.adapters.slack.slack_harness import create_slack_adapter
from tests.fakes.slack.server import FakeSlack
from tests.support.platform_harness import RecordingHost, run_adapter, send_reply


@dataclass
class SlackAdapterFixture:
    slack: FakeSlack
    adapter: SlackAdapter
    host: RecordingHost
    member: str
    channel: str

    async def send_question(self, user=None, channel=None, **options):
        await self.slack.send_mention(
            user or self.member, channel or self.channel, "When?", **options
        )
        return await self.host.wait_for_next_event()

    async def send_command(self, channel=None):
        await self.slack.send_command(self.member, channel or self.channel, "reindex")
        return await self.host.wait_for_next_event()

    async def post_reply(self, to, markdown="", **fields):
        """Post a reply and return the handle of its last message."""
        key = self.slack.workspace.generate_id("key-")
        return (await send_reply(self.adapter, to, Reply(markdown=markdown, **fields), key))[-1]

    async def update_reply(self, to, handle, markdown="", *, transient=False, **fields):
        [part] = self.adapter.render_reply(Reply(markdown=markdown, **fields))
        return await self.adapter.update_message(to, handle, part, transient=transient)

    async def post_card(self, *buttons):
        await self.post_reply(
            Destination.from_event(await self.send_question()), "Send?", buttons=buttons
        )
        return self.slack.list_bot_messages()[-1]


@asynccontextmanager
async def open_adapter_fixture():
    async with FakeSlack() as slack:
        member, channel = slack.add_user("member"), slack.add_channel("help")
        async with run_adapter(adapter := create_slack_adapter(slack, ping_seconds=1)) as host:
            yield SlackAdapterFixture(slack, adapter, host, member, channel)
        assert slack.violations == []
