"""A strict fake Slack on loopback, with user actions. Ids are Slack's own, not qualified.

Enter `FakeSlack()` as an async context manager, start the bot with its `environment`, and assert at
the end that `violations` is empty. Rate limits are disabled unless `rate_limits=True`. Fault
injection and the call log are in `SlackTransport`. Every time is `time.monotonic()`.
"""

import time

from tests.fakes.slack.state import BOT, TEAM, Channel, ResponseUrl
from tests.fakes.slack.transport import SlackTransport
from tests.fakes.slack.validation import encode_typed_text

_SUBSCRIPTIONS = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}


class FakeSlack(SlackTransport):
    bot, team = BOT, TEAM

    def __init__(self, **options):
        super().__init__(**options)
        self._default_members = {BOT}

    def add_user(self, name, *, id=None, guest=False, external=False):
        """A full member joins every channel that was made without a list of members."""
        user = id or self.workspace.generate_id("U")
        self.workspace.users[user] = {
            "id": user,
            "name": name,
            "team_id": "T0OTHER" if external else TEAM,
            "profile": {"real_name": name},
            "is_restricted": guest,
        }
        if not guest and not external:
            self._default_members.add(user)
        return user

    def add_channel(self, name, members=None, *, id=None, kind="channel", shared=False, bot=True):
        """`kind` is `channel`, `group` (private) or `mpim` (a group's direct messages)."""
        channel = id or self.workspace.generate_id("C")
        if members is None and bot:
            readers = self._default_members
        else:
            readers = {*(members or self._default_members), BOT} - (set() if bot else {BOT})
        self.workspace.channels[channel] = Channel(channel, name, kind, readers, shared)
        return channel

    def add_group(self, members, *, id=None):
        group = id or self.workspace.generate_id("S")
        self.workspace.groups[group] = set(members)
        return group

    async def join_channel(self, user, channel):
        self.workspace.channels[channel].members = self.workspace.channels[channel].members | {user}
        await self.send_event({"type": "member_joined_channel", "user": user, "channel": channel})

    async def leave_channel(self, user, channel):
        self.workspace.channels[channel].members = self.workspace.channels[channel].members - {user}
        await self.send_event({"type": "member_left_channel", "user": user, "channel": channel})

    async def make_guest(self, user):
        self.workspace.users[user]["is_restricted"] = True
        await self.send_event({"type": "user_change", "user": self.workspace.users[user]})

    async def share_channel(self, channel):
        self.workspace.channels[channel].shared = True
        await self.send_event({"type": "channel_shared", "channel": channel})

    async def set_group(self, group, members):
        self.workspace.groups[group] = set(members)
        await self.send_event({"type": "subteam_members_changed", "subteam_id": group})

    async def send_event(self, event):
        """Return the envelope, or None if the app does not subscribe to the event type."""
        name = event["type"]
        channel = self.workspace.channels.get(event.get("channel"))
        if name == "message":
            name = f"message.{_SUBSCRIPTIONS[channel.kind]}"
            event = event | {"channel_type": channel.kind}
        if name not in self.subscriptions:
            return None
        payload = {"type": "event_callback", "team_id": TEAM, "event": event}
        payload |= {"event_id": self.workspace.generate_id("Ev"), "event_time": int(time.time())}
        payload["is_ext_shared_channel"] = bool(channel and channel.shared)
        return await self.deliver_envelope("events_api", payload)

    async def send_message(self, user, channel, text, *, thread=None, files=(), **fields):
        """Write a message, and return it. `files` come from `workspace.add_file`."""
        message = self.workspace.add_message(
            channel, user, {"text": encode_typed_text(text)}, thread=thread
        )
        event = message.to_json() | {"channel": channel} | fields
        if thread:
            event["parent_user_id"] = self.workspace.messages[thread].user
        if files:
            event |= {"subtype": "file_share", "files": list(files)}
        events = [event]
        if f"<@{BOT}>" in text and self.workspace.channels[channel].kind != "im":
            # The two events of one mention come in either order.
            events.insert(len(self.workspace.messages) % 2, event | {"type": "app_mention"})
        for item in events:
            await self.send_event(item)
        return message

    async def send_mention(self, user, channel, text, **options):
        return await self.send_message(user, channel, f"<@{BOT}> {text}", **options)

    async def send_direct_message(self, user, text, **options):
        return await self.send_message(
            user, self.workspace.ensure_direct_channel(user), text, **options
        )

    async def send_command(self, user, channel, text):
        """Type `/deskcrew text`. Returns the envelope."""
        payload = {"command": "/deskcrew", "text": encode_typed_text(text), "team_id": TEAM}
        payload |= {"user_id": user, "channel_id": channel}
        return await self.deliver_envelope(
            "slash_commands", payload | self._issue_trigger_and_response_url(user, channel)
        )

    async def click_button(self, user, message, label):
        """Returns the envelope."""
        button = message.buttons[label]
        container = {"type": "message", "channel_id": message.channel, "message_ts": message.ts}
        container["is_ephemeral"] = bool(message.only_for)
        if message.thread:
            container["thread_ts"] = message.thread
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user, "team_id": self.workspace.users[user]["team_id"]},
            "channel": {"id": message.channel},
            "container": container,
            "actions": [
                button | {"block_id": "row", "action_ts": self.workspace.generate_timestamp()}
            ],
        }
        if not message.only_for:
            payload["message"] = message.to_json()
        trigger_fields = self._issue_trigger_and_response_url(user, message.channel, message)
        return await self.deliver_envelope("interactive", payload | trigger_fields)

    async def submit_modal(self, user, values, seconds=30):
        """Wait for the user's modal and submit `values` by label; other inputs are unchanged."""
        await self.wait_until(lambda: user in self.workspace.views, seconds)
        view, form_values = self.workspace.views.pop(user), {}
        inputs = {block["label"]["text"]: block for block in view["blocks"]}
        assert set(values) <= set(inputs), f"the modal has {list(inputs)}"
        for label, block in inputs.items():
            element = block["element"]
            value = values.get(label, element.get("initial_value")) or None
            assert value or block.get("optional"), f"{label} is required"
            form_values[block["block_id"]] = {element["action_id"]: {"value": value}}
        payload = {"type": "view_submission", "team": {"id": TEAM}, "user": {"id": user}}
        payload["view"] = view | {"state": {"values": form_values}}
        return await self.deliver_envelope("interactive", payload)

    def list_bot_messages(self, channel=None, *, thread=None):
        """The bot's messages that were not deleted, oldest first."""
        workspace = self.workspace
        candidates = workspace.threads.get(thread, ()) if thread else workspace.messages.values()
        return [
            message
            for message in candidates
            if message.user == BOT and not message.deleted and channel in (None, message.channel)
        ]

    async def wait_for_message(
        self, text="", channel=None, *, thread=None, button=None, seconds=30
    ):
        """The bot's newest message that contains `text`, and has a button with this label."""

        def find_matching_messages():
            matches = [
                item for item in self.list_bot_messages(channel, thread=thread) if text in item.text
            ]
            return [item for item in matches if button is None or button in item.buttons]

        try:
            return (await self.wait_until(find_matching_messages, seconds))[-1]
        except TimeoutError:
            recent_texts = [message.text for message in self.list_bot_messages()[-10:]]
            raise TimeoutError(f"no message with {text!r} among {recent_texts}") from None

    def _issue_trigger_and_response_url(self, user, channel, message=None):
        trigger, response = (
            self.workspace.generate_id("trigger."),
            self.workspace.generate_id("response-"),
        )
        trigger += self.workspace.generate_timestamp()
        self.workspace.triggers[trigger] = (user, time.monotonic())
        self.workspace.response_urls[response] = ResponseUrl(channel, user, message)
        return {"trigger_id": trigger, "response_url": f"{self.url}/respond/{response}"}
