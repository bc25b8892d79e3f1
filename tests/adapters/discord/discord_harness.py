"""Simulates user actions against the fake Discord server."""

import time
from contextlib import asynccontextmanager

from adapters.discord.settings import DiscordSettings
from tests.fakes.discord.server import FakeDiscord, build_rate_limit_error
from tests.fakes.discord.state import BOT, TOKEN
from tests.support.platform_harness import VisibleMessage, wait_until

MENTION = f"<@{BOT['id']}>"


@asynccontextmanager
async def open_harness(redis_url=None, *, rate_limits=False):
    async with FakeDiscord(rate_limits=rate_limits) as server:
        yield DiscordHarness(server)


class DiscordHarness:
    platform = "discord"
    unsupported_features = frozenset()

    def __init__(self, server):
        self.server = server
        self.violations = server.violations
        self.environment = {
            "DISCORD_TOKEN": TOKEN,
            "DISCORD_API_URL": f"{server.url}/api/v10",
            "DISCORD_GATEWAY_URL": server.gateway_url,
            "DISCORD_REQUESTS_PER_SECOND": "50" if server.rate_limits else "0",
        }
        self._last_message = None

    def create_adapter(self, *, wrong_token=False):
        from adapters.discord.adapter import DiscordAdapter

        arguments = {k.removeprefix("DISCORD_").lower(): v for k, v in self.environment.items()}
        settings = DiscordSettings(**arguments | ({"token": "wrong.secret"} if wrong_token else {}))
        self.server.heartbeat_seconds = 0.25
        # Must exceed the identify interval in conftest.py, during which the socket is not read.
        return DiscordAdapter(settings, idle_timeout_seconds=4)

    def add_user(self, name, *, roles=()):
        return f"discord:{self.server.add_user(name, roles=map(_unqualify_id, roles))['id']}"

    def add_channel(self, name, **state):
        return f"discord:{self.server.add_channel(name=name, **state).id}"

    def get_user(self, user_id):
        return self.server.users[_unqualify_id(user_id)]

    def get_channel(self, chat):
        return self.server.channels[_unqualify_id(chat)]

    async def send_direct_message(self, user_id, text, *, file=None):
        channel = self.server.ensure_direct_channel(self.get_user(user_id))
        self._last_message = self.server.send_message(
            self.get_user(user_id), channel, text, file=file
        )
        return f"discord:{channel.id}"

    async def send_mention(self, user_id, chat, text):
        self._last_message = self.server.send_message(
            self.get_user(user_id), self.get_channel(chat), f"{MENTION} {text}"
        )

    async def send_follow_up(self, user_id, visible, text):
        sent = self.server.sent[visible.id]
        reply = {} if visible.thread else {"reply_to": sent.json, "mentions": [BOT]}
        self._last_message = self.server.send_message(
            self.get_user(user_id), sent.channel, text, **reply
        )

    async def send_command(self, user_id, chat, text, *, age=0):
        name, _, arguments = text.partition(" ")
        registered = await wait_until(lambda: self.server.commands.get("deskcrew"))
        [subcommand] = [option for option in registered["options"] if option["name"] == name]
        required = any(option.get("required") for option in subcommand.get("options", ()))
        assert arguments or not required, f"Discord does not send {name} without its text"
        values = [subcommand["options"][0] | {"value": arguments}] if arguments else []
        selected = {"type": 1, "name": name, "options": values}
        data = {"id": registered["id"], "type": 1, "name": "deskcrew", "options": [selected]}
        return self.server.send_interaction(
            self.get_user(user_id), self.get_channel(chat), 2, data, age=age
        )

    async def press_button(self, user_id, visible, label, values=None):
        user, sent = self.get_user(user_id), self.server.sent[visible.id]
        [custom_id] = [b["custom_id"] for b in sent.buttons if b["label"] == label]
        data = {"component_type": 2, "custom_id": custom_id}
        click = self.server.send_interaction(user, sent.channel, 3, data, sent)
        if values is None:
            return click
        await wait_until(lambda: click.response)
        return self.submit_modal(click, values)

    def submit_modal(self, click, values):
        modal, components = click.response["data"], []
        for label in modal["components"]:
            text_input = label["component"]
            value = values.get(label["label"], text_input.get("value", ""))
            submitted = {"type": 4, "custom_id": text_input["custom_id"], "value": value}
            components.append({"type": 18, "component": submitted})
        data = {"custom_id": modal["custom_id"], "components": components}
        return self.server.send_interaction(click.user, click.channel, 5, data, click.original)

    async def redeliver_last_message(self):
        self.server.dispatch_event("MESSAGE_CREATE", self._last_message)

    async def send_ignorable_events(self, chat):
        server, channel = self.server, self.get_channel(chat)
        other_user = server.add_user("someone")
        server.send_message(BOT, channel, f"{MENTION} my own words")
        server.send_message(server.add_user("other", bot=True), channel, f"{MENTION} hello")
        server.send_message(other_user, channel, f"{MENTION} hello", webhook_id="1")
        server.send_message(other_user, channel, f"{MENTION} a thread's name", type=18)
        server.dispatch_event(
            "MESSAGE_UPDATE", server.build_message(other_user, channel, f"{MENTION} hello")
        )
        server.dispatch_event("SOMETHING_NEW", {"channel_id": channel.id})

    def list_visible_messages(self, chat=None):
        return [
            _build_visible_message(sent)
            for sent in self.server.sent.values()
            if not sent.thinking and chat in (None, _get_chat_id(sent.channel))
        ]

    def is_typing(self, chat):
        return any(
            _get_chat_id(channel) == chat and channel.typing_until > time.monotonic()
            for channel in self.server.channels.values()
        ) or any(s.thinking and _get_chat_id(s.channel) == chat for s in self.server.sent.values())

    def rate_limit_next_send(self, seconds):
        self.server.faults.append(build_rate_limit_error(seconds))

    def lose_next_send_result(self):
        self.server.faults.append("lose")

    def stall_connection(self):
        self.server.stall_connection()


def _unqualify_id(qualified_id):
    return qualified_id.removeprefix("discord:")


def _get_chat_id(channel):
    return f"discord:{(channel.parent or channel).id}"


def _build_visible_message(sent):
    return VisibleMessage(
        id=sent.json["id"],
        chat=_get_chat_id(sent.channel),
        thread=sent.channel.id if sent.channel.parent else None,
        text=sent.parsed.text,
        buttons=tuple(button["label"] for button in sent.buttons),
        links=tuple(sent.parsed.links),
        files=sent.files,
        only_for=sent.only_for and f"discord:{sent.only_for}",
        pings=sent.pings,
        previews=bool(sent.previews),
        at=sent.at,
    )
