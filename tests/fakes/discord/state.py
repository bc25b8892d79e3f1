"""The state of one fake Discord guild (users, channels, messages) and its gateway."""

import asyncio
import json
import math
import time
from dataclasses import dataclass, field
from itertools import count

from aiohttp import WSMsgType, web

from tests.fakes.discord.markup import parse_discord_markdown

TOKEN = "fake.discord.secret"
GUILD, BOT_ROLE = "900000000000000001", "900000000000000002"
BOT = {
    "id": "900000000000000003",
    "username": "Deskcrew",
    "discriminator": "0",
    "avatar": None,
    "bot": True,
}

TEXT, DIRECT, PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 0, 1, 11, 12, 15
VIEW, SEND, ATTACH, HISTORY = 1 << 10, 1 << 11, 1 << 15, 1 << 16
OPEN_THREADS, SEND_IN_THREADS = 1 << 35, 1 << 38
GRANTED = VIEW | SEND | ATTACH | HISTORY | OPEN_THREADS | SEND_IN_THREADS
EPHEMERAL, NO_EMBEDS = 64, 4
MESSAGE_CONTENT = 1 << 15

_PAST_TIMESTAMP = "2020-01-01T00:00:00+00:00"


@dataclass
class Channel:
    id: str
    type: int
    name: str = "help"
    parent: Channel | None = None
    denied: int = 0
    """Permissions that the bot lacks here."""
    recipient: dict | None = None
    archived: bool = False
    typing_until: float = 0.0
    messages: dict = field(default_factory=dict)

    def has_permissions(self, permissions):
        return not (self.parent or self).denied & (permissions | VIEW)

    @property
    def json(self):
        if self.type == DIRECT:
            return {"id": self.id, "type": DIRECT, "recipients": [self.recipient]}
        fields = {"id": self.id, "type": self.type, "name": self.name, "guild_id": GUILD}
        fields["last_message_id"] = next(reversed(self.messages), None)
        if self.parent is None:
            overwrite = {"id": BOT["id"], "type": 1, "allow": "0", "deny": str(self.denied)}
            return fields | {"position": 0, "permission_overwrites": [overwrite]}
        state = {"archived": self.archived, "auto_archive_duration": 1440}
        return fields | {
            "parent_id": self.parent.id, "owner_id": BOT["id"], "message_count": 0,
            "member_count": 1, "thread_metadata": state | {"archive_timestamp": _PAST_TIMESTAMP},
        }  # fmt: skip


@dataclass
class SentMessage:
    """One of the bot's messages."""

    channel: Channel
    json: dict
    only_for: str | None = None
    thinking: bool = False
    pings: bool = False
    files: dict = field(default_factory=dict)
    at: float = 0.0

    def apply_edit(self, body, files):
        """Omitted fields keep their values, except `allowed_mentions`, which is reset."""
        self.json |= {k: body[k] for k in ("content", "components", "flags") if k in body}
        self.json["flags"] |= EPHEMERAL if self.only_for else 0
        self.files = files if "attachments" in body else self.files
        self.parsed = parse_discord_markdown(self.json["content"])
        allowed = body.get("allowed_mentions", {"parse": ["everyone"], "replied_user": True})
        self.pings = bool(self.parsed.mentions and allowed.get("parse")) or bool(
            "message_reference" in body and allowed.get("replied_user")
        )
        self.thinking, self.at = False, time.monotonic()

    @property
    def previews(self):
        return self.parsed.unfurls and not self.json["flags"] & NO_EMBEDS

    @property
    def buttons(self):
        return [button for row in self.json["components"] for button in row["components"]]


@dataclass
class Interaction:
    json: dict
    channel: Channel
    user: dict
    original: SentMessage | None = None
    started: float = field(default_factory=time.monotonic)
    response: dict | None = None
    answered: float | None = None


@dataclass
class Session:
    intents: int
    socket: web.WebSocketResponse | None = None
    events: list = field(default_factory=list)
    written_count: int = 0
    wakeup_event: asyncio.Event = field(default_factory=asyncio.Event)


class DiscordState:
    def __init__(self):
        self.message_content = True
        self.heartbeat_seconds = 41.25
        self.remaining_identifies = 1000
        self.identify_reset_seconds = 86_400
        self.identify_interval_seconds = 0
        """Minimum time between identifies. Discord requires 5 s."""
        self._identified_at = -math.inf
        self.resumes = 0
        self.gateway_available = True
        self.gateway_request_count = 0
        self.users, self.role_ids_by_user, self.roles = (
            {BOT["id"]: BOT},
            {BOT["id"]: [BOT_ROLE]},
            [],
        )
        self.channels, self.sent, self.interactions, self.files = {}, {}, {}, {}
        self.sessions = {}
        self.url = self.gateway_url = ""
        self._counter = count()
        self._stalled_sockets = set()

    def generate_snowflake(self, age=0):
        return str(
            (int((time.time() - age) * 1000) - 1420070400000 << 22) + next(self._counter) % 4096
        )

    def add_user(self, name, *, bot=False, roles=()):
        user = {
            "id": self.generate_snowflake(),
            "username": name,
            "discriminator": "0",
            "avatar": None,
        }
        self.users[user["id"]], self.role_ids_by_user[user["id"]] = user | {"bot": bot}, list(roles)
        return self.users[user["id"]]

    def add_role(self, name):
        self.roles.append({"id": self.generate_snowflake(), "name": name})
        return self.roles[-1]["id"]

    def add_channel(self, type_code=TEXT, *, channel_id=None, announce=True, **state):
        channel = Channel(channel_id or self.generate_snowflake(), type_code, **state)
        self.channels[channel.id] = channel
        if announce and type_code != DIRECT:
            self.dispatch_event(
                "THREAD_CREATE" if channel.parent else "CHANNEL_CREATE", channel.json
            )
        return channel

    def ensure_direct_channel(self, user):
        channel_id = str(int(user["id"]) + (1 << 21))
        return self.channels.get(channel_id) or self.add_channel(
            DIRECT, channel_id=channel_id, recipient=user
        )

    def build_member(self, user):
        roles = self.role_ids_by_user[user["id"]]
        return {"user": user, "roles": roles, "joined_at": _PAST_TIMESTAMP, "flags": 0}

    @property
    def guild(self):
        bot_role = {"id": BOT_ROLE, "name": "Deskcrew", "permissions": str(GRANTED)}
        roles = [{"id": GUILD, "name": "@everyone"}, bot_role | {"tags": {"bot_id": BOT["id"]}}]
        return {"id": GUILD, "name": "A server", "owner_id": "1", "roles": roles + self.roles}

    def build_message(self, user, channel, content, **extra):
        message = {
            "id": self.generate_snowflake(), "type": 0, "channel_id": channel.id, "author": user,
            "content": content, "attachments": [], "components": [], "flags": 0,
            "mentions": [u for n, u in self.users.items() if f"<@{n}>" in content],
            "mention_roles": [r["id"] for r in self.guild["roles"] if f"<@&{r['id']}>" in content],
        }  # fmt: skip
        if channel.type != DIRECT:
            message |= {"guild_id": GUILD, "member": self.build_member(user)}
        return message | extra

    def send_message(self, user, channel, content, *, reply_to=None, file=None, **extra):
        message = self.build_message(user, channel, content, **extra)
        if reply_to:
            reference = {"message_id": reply_to["id"], "channel_id": channel.id}
            message |= {"type": 19, "message_reference": reference, "referenced_message": reply_to}
        if file:
            snowflake = self.generate_snowflake()
            self.files[snowflake], url = file[1], f"{self.url}/attachments/{snowflake}?hm=signed"
            fields = {"id": snowflake, "filename": file[0], "size": len(file[1])}
            message["attachments"] = [fields | {"url": url, "proxy_url": url}]
        channel.messages[message["id"]] = message
        self.dispatch_event("MESSAGE_CREATE", message)
        return message

    def send_interaction(self, user, channel, type_code, data, message=None, age=0):
        snowflake = self.generate_snowflake(age)
        event = {
            "id": snowflake, "type": type_code, "version": 1,
            "token": f"interaction-secret-{snowflake}",
            "application_id": BOT["id"], "attachment_size_limit": 20 << 20, "data": data,
            "channel": channel.json, "channel_id": channel.id,
        }  # fmt: skip
        if channel.type == DIRECT:
            event["user"] = user
        else:
            event |= {"guild_id": GUILD, "member": self.build_member(user)}
        event |= {"message": message.json} if message else {}
        self.interactions[event["token"]] = Interaction(event, channel, user, message)
        self.dispatch_event("INTERACTION_CREATE", event)
        return self.interactions[event["token"]]

    def set_archived(self, thread, archived=True):
        thread.archived = archived
        self.dispatch_event("THREAD_UPDATE", thread.json)

    def dispatch_event(self, name, data):
        for session in self.sessions.values():
            hides_content = (
                name == "MESSAGE_CREATE"
                and "guild_id" in data
                and not session.intents & MESSAGE_CONTENT
                and BOT not in (data["author"], *data["mentions"])
            )
            self._enqueue_event(
                session, name, data | {"content": "", "attachments": []} if hides_content else data
            )

    def stall_connection(self):
        self._stalled_sockets |= {session.socket for session in self.sessions.values()}

    async def close_sockets(self, code, *, end_sessions=False):
        sockets = [
            session.socket for session in self.sessions.values() if session.socket is not None
        ]
        if end_sessions:
            self.sessions.clear()
        for socket in sockets:
            await socket.close(code=code)

    async def serve_gateway(self, request):
        self.gateway_request_count += 1
        if not self.gateway_available:
            raise web.HTTPServiceUnavailable
        socket = web.WebSocketResponse(timeout=0.2)
        await socket.prepare(request)
        await socket.send_json(
            {"op": 10, "d": {"heartbeat_interval": self.heartbeat_seconds * 1000}}
        )
        writer = None
        try:
            async for frame in socket:
                if frame.type is not WSMsgType.TEXT or socket in self._stalled_sockets:
                    continue
                payload = json.loads(frame.data)
                if payload["op"] == 1:
                    await socket.send_json({"op": 11})
                elif session := await self._authenticate_session(
                    socket, payload["op"], payload["d"]
                ):
                    session.socket, session.wakeup_event = socket, asyncio.Event()
                    writer = asyncio.create_task(
                        self._write_events(socket, session, session.wakeup_event)
                    )
        finally:
            if writer:
                writer.cancel()
        return socket

    async def _authenticate_session(self, socket, op, payload):
        if payload["token"] != TOKEN or (op == 2 and self.remaining_identifies == 0):
            await socket.close(code=4004)
        elif op == 6 and (session := self.sessions.get(payload["session_id"])):
            self.resumes += 1
            session.written_count = payload["seq"]
            self._enqueue_event(session, "RESUMED", {})
            return session
        elif op == 6:
            await socket.send_json({"op": 9, "d": False})
        elif payload["intents"] & MESSAGE_CONTENT and not self.message_content:
            await socket.close(code=4014)
        elif time.monotonic() - self._identified_at < self.identify_interval_seconds:
            self.remaining_identifies -= 1
            await socket.send_json({"op": 9, "d": False})
        else:
            self._identified_at = time.monotonic()
            return self._create_session(payload["intents"])
        return None

    def _create_session(self, intents):
        self.remaining_identifies -= 1
        name = self.generate_snowflake()
        session = self.sessions[name] = Session(intents)
        guilds = [{"id": GUILD, "unavailable": True}]
        ready = {"session_id": name, "resume_gateway_url": self.gateway_url}
        self._enqueue_event(session, "READY", ready | {"user": BOT, "guilds": guilds})
        visible = [c for c in self.channels.values() if c.type != DIRECT and not c.archived]
        contents = {
            "unavailable": False,
            "members": [self.build_member(BOT)],
            "channels": [channel.json for channel in visible if not channel.parent],
            "threads": [channel.json for channel in visible if channel.parent],
        }
        self._enqueue_event(session, "GUILD_CREATE", self.guild | contents)
        return session

    def _enqueue_event(self, session, name, data):
        session.events.append(
            json.dumps({"op": 0, "t": name, "s": len(session.events) + 1, "d": data})
        )
        session.wakeup_event.set()

    async def _write_events(self, socket, session, wakeup_event):
        while (
            socket not in self._stalled_sockets and session.socket is socket and not socket.closed
        ):
            if session.written_count < len(session.events):
                session.written_count += 1
                await socket.send_str(session.events[session.written_count - 1])
            else:
                wakeup_event.clear()
                await wakeup_event.wait()
