from contextlib import asynccontextmanager

from adapters.slack.adapter import SlackAdapter
from adapters.slack.settings import SlackSettings
from tests.fakes.slack.server import FakeSlack
from tests.support.platform_harness import VisibleMessage


def strip_platform_prefix(qualified_id):
    return qualified_id.removeprefix("slack:")


def create_slack_adapter(slack, *, ping_seconds=10, **overrides):
    settings = {
        name.removeprefix("SLACK_").lower(): value for name, value in slack.environment.items()
    }
    return SlackAdapter(SlackSettings(**settings | overrides), ping_seconds=ping_seconds)


class SlackHarness:
    platform = "slack"
    unsupported_features = frozenset()

    def __init__(self, slack):
        self.slack = slack
        self.environment = slack.environment
        self.violations = slack.violations

    def create_adapter(self, *, wrong_token=False):
        overrides = {"bot_token": "xoxb-wrong"} if wrong_token else {}
        return create_slack_adapter(self.slack, ping_seconds=1, **overrides)

    def add_user(self, name):
        return f"slack:{self.slack.add_user(name)}"

    def add_channel(self, name):
        return f"slack:{self.slack.add_channel(name)}"

    async def send_direct_message(self, user, text, *, file=None):
        files = [self.slack.workspace.add_file(*file)] if file else []
        message = await self.slack.send_direct_message(
            strip_platform_prefix(user), text, files=files
        )
        return f"slack:{message.channel}"

    async def send_mention(self, user, chat, text):
        await self.slack.send_mention(
            strip_platform_prefix(user), strip_platform_prefix(chat), text
        )

    async def send_follow_up(self, user, message, text):
        await self.slack.send_message(
            strip_platform_prefix(user),
            strip_platform_prefix(message.chat),
            text,
            thread=message.thread or message.id,
        )

    async def send_command(self, user, chat, text):
        await self.slack.send_command(
            strip_platform_prefix(user), strip_platform_prefix(chat), text
        )

    async def press_button(self, user, message, label, values=None):
        await self.slack.click_button(
            strip_platform_prefix(user), self.slack.workspace.messages[message.id], label
        )
        if values is not None:
            await self.slack.submit_modal(strip_platform_prefix(user), values)

    async def redeliver_last_message(self):
        last_envelope = self.slack.envelopes[-1]
        await self.slack.deliver_envelope(last_envelope.type, last_envelope.payload)

    async def send_ignorable_events(self, chat):
        slack, channel = self.slack, strip_platform_prefix(chat)
        own_message = {
            "type": "message",
            "channel": channel,
            "user": slack.bot,
            "text": f"<@{slack.bot}>",
        }
        await slack.send_event(own_message | {"ts": slack.workspace.generate_timestamp()})
        await slack.send_mention("U0OTHERBOT", channel, "are you there?", bot_id="B0OTHERBOT")
        for message in list(slack.workspace.messages.values()):
            edit_event = {
                "type": "message",
                "subtype": "message_changed",
                "channel": message.channel,
            }
            edit_event |= {"message": message.to_json(), "previous_message": message.to_json()}
            await slack.send_event(edit_event | {"ts": slack.workspace.generate_timestamp()})
        await slack.deliver_envelope(
            "events_api", {"type": "event_callback", "event": {"type": "novelty"}}
        )
        await slack.wait_until(
            lambda: all(envelope.acknowledged_at for envelope in slack.envelopes)
        )

    def list_visible_messages(self, chat=None):
        return [
            VisibleMessage(
                id=message.ts,
                chat=f"slack:{message.channel}",
                text=message.text,
                thread=message.thread,
                buttons=tuple(message.buttons),
                links=message.links,
                files=message.files,
                only_for=message.only_for and f"slack:{message.only_for}",
                pings=message.pings,
                previews=message.previews,
                at=message.at,
            )
            for message in self.slack.list_bot_messages(chat and strip_platform_prefix(chat))
        ]

    def is_typing(self, chat):
        messages = self.slack.workspace.messages.values()
        return any(
            message.reactions
            for message in messages
            if message.channel == strip_platform_prefix(chat)
        )

    def rate_limit_next_send(self, retry_after_seconds):
        self.slack.fail_next("chat.postMessage", 429, retry_after=retry_after_seconds)

    def lose_next_send_result(self):
        self.slack.fail_next("chat.postMessage", "lose")

    def stall_connection(self):
        self.slack.stall_connection()


@asynccontextmanager
async def open_harness(redis_url):
    async with FakeSlack() as slack:
        yield SlackHarness(slack)
