"""The state of a Slack workspace, and the Web API's methods on it."""

import itertools
import time
from dataclasses import dataclass, field

from tests.fakes.slack import validation as rules
from tests.fakes.slack.validation import ApiError, require_condition

TEAM, BOT, BOT_ID = "T0HOME", "U0DESKCREW", "B0DESKCREW"


@dataclass
class Channel:
    id: str
    name: str
    kind: str
    """`channel`, `group` (private), `mpim` or `im`."""
    members: set
    shared: bool = False
    archived: bool = False


@dataclass
class Message:
    channel: str
    ts: str
    user: str
    thread: str | None = None
    only_for: str | None = None
    body: dict = field(default_factory=dict)
    text: str = ""
    """The visible text."""
    links: tuple = ()
    pings: bool = False
    previews: bool = False
    versions: list = field(default_factory=list)
    """Its text after each change."""
    files: dict = field(default_factory=dict)
    reactions: set = field(default_factory=set)
    deleted: bool = False
    posted_at: float = field(default_factory=time.monotonic)
    at: float = 0.0
    """`time.monotonic()` of its last change."""

    @property
    def buttons(self):
        """By label."""
        rows = [block for block in self.body.get("blocks") or () if block["type"] == "actions"]
        return {button["text"]["text"]: button for row in rows for button in row["elements"]}

    def update_body(self, body, *, unfurls):
        previous_links = self.links
        self.body = self.body | body
        self.text, self.links, self.pings = rules.parse_visible_content(self.body)
        self.previews |= unfurls and not set(self.links) <= set(previous_links)
        self.versions.append(self.text)
        self.at = time.monotonic()

    def to_json(self, *, metadata=False):
        payload = {"type": "message", "ts": self.ts, "user": self.user}
        payload |= {name: self.body[name] for name in ("text", "blocks") if name in self.body}
        if self.thread:
            payload["thread_ts"] = self.thread
        if self.user == BOT:
            payload["bot_id"] = BOT_ID
        if metadata and "metadata" in self.body:
            payload["metadata"] = self.body["metadata"]
        return payload


@dataclass
class ResponseUrl:
    channel: str
    user: str
    original: Message | None = None
    uses: int = 0
    issued: float = field(default_factory=time.monotonic)


class Workspace:
    """A method called `chat_update` serves `chat.update`."""

    def __init__(self):
        self.url = ""
        self.users = {BOT: {"id": BOT, "name": "deskcrew", "team_id": TEAM, "is_bot": True}}
        self.channels, self.groups, self.messages, self.threads = {}, {}, {}, {}
        self.files, self.triggers, self.views, self.response_urls = {}, {}, {}, {}
        self.page_size = 200
        self._id_counter = itertools.count(1)
        self._last_microsecond = 0
        self._pending_files = {}

    def generate_id(self, prefix):
        return f"{prefix}{next(self._id_counter):08d}"

    def generate_timestamp(self):
        self._last_microsecond = max(self._last_microsecond + 1, time.time_ns() // 1000)
        return "{}.{:06d}".format(*divmod(self._last_microsecond, 1_000_000))

    def add_message(self, channel, user, body, *, thread=None, only_for=None):
        message = Message(channel, self.generate_timestamp(), user, thread, only_for)
        message.update_body(body, unfurls=not only_for and body.get("unfurl_media") is not False)
        if user == BOT and not only_for:
            message.files = self._pending_files.pop((channel, thread), {})
        self.messages[message.ts] = message
        self.threads.setdefault(thread, []).append(message)
        return message

    def ensure_direct_channel(self, user):
        channel = "D" + user[1:]
        self.channels.setdefault(channel, Channel(channel, "", "im", {user, BOT}))
        return channel

    def handle_response_url(self, response_url, body):
        if time.monotonic() - response_url.issued > 30 * 60:
            raise ApiError("expired_url")
        if response_url.uses >= 5:
            raise ApiError("used_url")
        response_url.uses += 1
        original = response_url.original
        if body.get("delete_original"):
            require_condition(original, "nothing to delete", "message_not_found")
            original.deleted, response_url.original = True, None
            return
        rules.check_message(body)
        if original and body.get("replace_original"):
            original.update_body(body, unfurls=not original.only_for)
        else:
            reader = None if body.get("response_type") == "in_channel" else response_url.user
            added = self.add_message(response_url.channel, BOT, body, only_for=reader)
            response_url.original = original or added

    def auth_test(self, _):
        names = {"user": "deskcrew", "team": "Fake workspace"}
        return names | {"user_id": BOT, "bot_id": BOT_ID, "team_id": TEAM}

    def chat_postMessage(self, arguments):  # noqa: N802
        channel = self._get_joined_channel(arguments["channel"])
        rules.check_message(arguments)
        thread = arguments.get("thread_ts")
        if thread:
            parent = self.messages.get(thread)
            is_in_channel = parent and parent.channel == channel.id and not parent.only_for
            require_condition(
                is_in_channel and not parent.thread, "thread_ts is no parent", "thread_not_found"
            )
        message = self.add_message(channel.id, BOT, arguments, thread=thread)
        return {"channel": channel.id, "ts": message.ts, "message": message.to_json()}

    def chat_postEphemeral(self, arguments):  # noqa: N802
        channel, thread = self._get_joined_channel(arguments["channel"]), arguments.get("thread_ts")
        if arguments["user"] not in channel.members:
            raise ApiError("user_not_in_channel")
        rules.check_message(arguments)
        replies = [reply for reply in self.threads.get(thread, ()) if not reply.only_for]
        require_condition(
            not thread or replies, "never shown in a thread without replies", "invalid_thread"
        )
        message = self.add_message(
            channel.id, BOT, arguments, thread=thread, only_for=arguments["user"]
        )
        return {"message_ts": message.ts}

    def chat_update(self, arguments):
        message = self._get_message(arguments["channel"], arguments["ts"])
        require_condition(message.user == BOT, "not the bot's message", "cant_update_message")
        rules.check_message(arguments, update=True)
        message.update_body(arguments, unfurls=True)
        message.files |= self._pending_files.pop((message.channel, message.thread), {})
        return {"channel": message.channel, "ts": message.ts}

    def chat_delete(self, arguments):
        message = self._get_message(arguments["channel"], arguments["ts"])
        require_condition(message.user == BOT, "not the bot's message", "cant_delete_message")
        message.deleted = True
        return {"channel": message.channel, "ts": message.ts}

    def reactions_add(self, arguments):
        message = self._get_message(arguments["channel"], arguments["timestamp"])
        if arguments["name"] in message.reactions:
            raise ApiError("already_reacted")
        message.reactions.add(arguments["name"])
        return {}

    def reactions_remove(self, arguments):
        message = self._get_message(arguments["channel"], arguments["timestamp"])
        if arguments["name"] not in message.reactions:
            raise ApiError("no_reaction")
        message.reactions.remove(arguments["name"])
        return {}

    def conversations_info(self, arguments):
        channel = self._get_visible_channel(arguments["channel"])
        if channel.kind == "im":
            return {"channel": {"id": channel.id, "is_im": True}}
        return {
            "channel": {
                "id": channel.id,
                "name": channel.name,
                "is_im": False,
                "is_mpim": channel.kind == "mpim",
                "is_private": channel.kind != "channel",
                "is_member": BOT in channel.members,
                "is_archived": channel.archived,
                "is_shared": channel.shared,
                "is_ext_shared": channel.shared,
            }
        }

    def conversations_members(self, arguments):
        return self._paginate_items(
            "members", sorted(self._get_visible_channel(arguments["channel"]).members), arguments
        )

    def conversations_open(self, arguments):
        if arguments["users"] not in self.users:
            raise ApiError("user_not_found")
        return {"channel": {"id": self.ensure_direct_channel(arguments["users"])}}

    def conversations_history(self, arguments):
        return self._paginate_messages(reversed(self.threads.get(None, [])), arguments)

    def conversations_replies(self, arguments):
        if arguments["ts"] not in self.messages:
            raise ApiError("thread_not_found")
        thread = [self.messages[arguments["ts"]], *self.threads.get(arguments["ts"], ())]
        return self._paginate_messages(thread, arguments)

    def users_info(self, arguments):
        if arguments["user"] not in self.users:
            raise ApiError("user_not_found")
        return {"user": self.users[arguments["user"]]}

    def users_list(self, arguments):
        team_users = [user for user in self.users.values() if user["team_id"] == TEAM]
        return self._paginate_items("members", team_users, arguments)

    def usergroups_list(self, arguments):
        return {"usergroups": [{"id": id_, "name": f"Team {id_}"} for id_ in self.groups]}

    def usergroups_users_list(self, arguments):
        if arguments["usergroup"] not in self.groups:
            raise ApiError("no_such_subteam")
        return {"users": sorted(self.groups[arguments["usergroup"]])}

    def views_open(self, arguments):
        if arguments["trigger_id"] not in self.triggers:
            raise ApiError("exchanged_trigger_id", "a trigger works once")
        user, issued = self.triggers.pop(arguments["trigger_id"])
        if time.monotonic() - issued > 3:
            raise ApiError("expired_trigger_id")
        rules.check_view(arguments["view"])
        self.views[user] = arguments["view"] | {"id": self.generate_id("V")}
        return {"view": self.views[user]}

    def files_getUploadURLExternal(self, arguments):  # noqa: N802
        require_condition(int(arguments["length"]) > 0, "an empty file", "invalid_arguments")
        file = self.add_file(arguments["filename"], None, size=int(arguments["length"]))
        return {"file_id": file["id"], "upload_url": f"{self.url}/upload/{file['id']}"}

    def files_completeUploadExternal(self, arguments):  # noqa: N802
        channel = self._get_joined_channel(arguments["channel_id"])
        for file_reference in arguments["files"]:
            file, data = self.files[file_reference["id"]]
            require_condition(
                data and len(data) == file["size"], "not uploaded whole", "file_not_found"
            )
            require_condition(not file["shares"], "completed twice", "file_not_found")
            file["shares"] = {"private": {channel.id: []}}
            # Slack shows it as a message of its own; tests find it on the bot's next one there.
            location = (channel.id, arguments.get("thread_ts"))
            self._pending_files.setdefault(location, {})[file["name"]] = data
        return {"files": arguments["files"]}

    def files_info(self, arguments):
        if arguments["file"] not in self.files:
            raise ApiError("file_not_found")
        return {"file": self.files[arguments["file"]][0]}

    def add_file(self, name, data, *, size=None, mimetype="text/plain"):
        file = {"id": self.generate_id("F"), "name": name, "mimetype": mimetype, "shares": {}}
        file |= {"size": size or len(data), "url_private": f"{self.url}/files/{file['id']}"}
        self.files[file["id"]] = (file, data)
        return file

    def _get_visible_channel(self, channel_id):
        channel = self.channels.get(channel_id)
        if not channel or (channel.kind != "channel" and BOT not in channel.members):
            raise ApiError("channel_not_found")
        return channel

    def _get_joined_channel(self, channel_id):
        channel = self._get_visible_channel(channel_id)
        if BOT not in channel.members:
            raise ApiError("not_in_channel")
        if channel.archived:
            raise ApiError("is_archived")
        return channel

    def _get_message(self, channel_id, ts):
        channel, message = self._get_joined_channel(channel_id), self.messages.get(ts)
        if not message or message.channel != channel.id or message.deleted or message.only_for:
            raise ApiError("message_not_found")
        return message

    def _paginate_messages(self, messages, arguments):
        channel = self._get_joined_channel(arguments["channel"])
        metadata = arguments.get("include_all_metadata") in (True, "true", "1")
        payload = [
            message.to_json(metadata=metadata)
            for message in messages
            if message.channel == channel.id and not message.deleted and not message.only_for
        ]
        return self._paginate_items("messages", payload, arguments)

    def _paginate_items(self, name, items, arguments):
        start = int(arguments.get("cursor") or 0)
        end = start + min(int(arguments.get("limit", 100)), self.page_size)
        cursor = str(end) if end < len(items) else ""
        return {name: items[start:end], "response_metadata": {"next_cursor": cursor}}
