"""A loopback Bot API server with Telegram's limits, errors and rules of delivery."""

import asyncio
import json
import math
import re
import time
from collections import defaultdict, deque
from contextlib import suppress

from aiohttp import web

from tests.fakes.telegram import validation
from tests.fakes.telegram.markup import MarkupError, ParsedText, parse_telegram_html
from tests.fakes.telegram.state import BOT, SentMessage, TelegramState

TOKEN = "4242:fake-secret"

_TEXT_FIELDS = {"text", "parse_mode", "action", "callback_query_id", "file_id", "document"}
_SEND_METHODS = {"sendMessage", "sendDocument", "editMessageText"}
_ADMIN_RIGHTS = (
    "can_be_edited is_anonymous can_manage_chat can_delete_messages can_manage_video_chats "
    "can_restrict_members can_promote_members can_change_info can_invite_users can_post_stories "
    "can_edit_stories can_delete_stories can_post_messages can_send_welcome_messages"
)
_GIFTS = "unlimited_gifts limited_gifts unique_gifts premium_subscription gifts_from_channels"


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status, self.description, self.parameters = status, description, parameters


class MalformedError(ApiError):
    def __init__(self, description):
        super().__init__(400, f"Bad Request: {description}")


class FakeTelegram(TelegramState):
    def __init__(self, *, rate_limits=False):
        super().__init__()
        self.rate_limits = rate_limits
        self.webhook = ""
        self.commands = []
        self.answers = {}
        """Maps a callback query id to the answer's text and monotonic time."""
        self.calls = []
        self.violations = []
        self.rate_limited_count = 0
        self.faults = deque()
        """Queued per send: an `ApiError` to return, or "lose" to apply it and drop the connection.
        """
        self._send_times = defaultdict(deque)
        self._poll = None
        self._stalled_poll = None

    async def __aenter__(self):
        app = web.Application(client_max_size=50 << 20)
        app.router.add_post("/bot{token}/{method}", self._handle_api_call)
        app.router.add_get("/file/bot{token}/{path}", self._handle_download)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def stall_connection(self):
        """Never respond to the current poll, or to the next one if none is open."""
        self._stalled_poll = self._poll or "next"

    async def _handle_api_call(self, request):
        method = request.match_info["method"]
        try:
            if request.match_info["token"] != TOKEN:
                raise ApiError(401, "Unauthorized")
            arguments = _parse_arguments(await request.post())
            self.calls.append(method)
            files = arguments.pop("files")
            if violations := validation.find_violations(method, arguments):
                raise MalformedError("; ".join(violations))
            fault = self.faults.popleft() if self.faults and method in _SEND_METHODS else None
            if isinstance(fault, ApiError):
                raise fault
            handler = getattr(self, "_" + re.sub("[A-Z]", lambda m: "_" + m[0].lower(), method))
            result = handler(**arguments, **({"files": files} if files else {}))
            result = await result if asyncio.iscoroutine(result) else result
            if fault == "lose":
                request.transport.abort()
            return web.json_response({"ok": True, "result": result})
        except ApiError as error:
            if isinstance(error, MalformedError):
                self.violations.append(f"{method}: {error.description}")
            body = {"ok": False, "error_code": error.status, "description": error.description}
            return web.json_response(body | {"parameters": error.parameters}, status=error.status)

    async def _handle_download(self, request):
        data = self.files.get(request.match_info["path"])
        if request.match_info["token"] != TOKEN or data is None:
            raise web.HTTPNotFound
        return web.Response(body=data)

    async def _get_updates(self, offset=0, timeout=0, allowed_updates=None):
        if self.webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        self.updates = [update for update in self.updates if update["update_id"] >= offset]
        poll = self._poll = object()
        self._stalled_poll = poll if self._stalled_poll == "next" else self._stalled_poll
        self._wakeup_event.set()
        self._wakeup_event = wakeup_event = asyncio.Event()
        if timeout and not self.updates:
            with suppress(TimeoutError):
                await asyncio.wait_for(wakeup_event.wait(), timeout)
        if self._stalled_poll is poll:
            await asyncio.Future()
        if self._poll is not poll:
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        self._poll = None
        return self.updates[:100]

    def _get_me(self):
        # The Bot API's BotFullInfo always has these.
        unused_fields = dict.fromkeys(
            ("supports_guest_queries", "supports_inline_queries", "needs_inline_query_location",
             "can_connect_to_business", "has_main_web_app", "has_topics_enabled",
             "allows_users_to_create_topics", "has_topic_sidebar", "can_manage_bots",
             "supports_join_request_queries"),
            False,
        )  # fmt: skip
        in_groups = {"can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}
        return BOT | unused_fields | in_groups

    def _get_webhook_info(self):
        return {"url": self.webhook, "has_custom_certificate": False, "pending_update_count": 0}

    def _set_my_commands(self, commands):
        for command in commands:
            if not re.fullmatch("[a-z0-9_]{1,32}", command["command"]):
                raise MalformedError("BOT_COMMAND_INVALID")
            if not 1 <= len(command["description"]) <= 256:
                raise MalformedError("command description is too long")
        self.commands = commands
        return True

    def _get_chat(self, chat_id):
        gifts = dict.fromkeys(_GIFTS.split(), False)
        extra = {"accent_color_id": 0, "max_reaction_count": 11, "accepted_gift_types": gifts}
        # Telegram adds new types before libraries support them.
        extra["available_reactions"] = [{"type": "newer_than_the_library"}]
        return self._require_chat(chat_id).json | extra

    def _get_chat_member(self, chat_id, user_id):
        status = self._require_chat(chat_id).bot_status
        rights = dict.fromkeys(_ADMIN_RIGHTS.split(), True) if status == "administrator" else {}
        return {"status": status, "user": BOT, **rights}

    def _get_file(self, file_id):
        if len(self.files[file_id]) > 20 << 20:
            raise ApiError(400, "Bad Request: file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": file_id}

    def _send_chat_action(self, chat_id, action, message_thread_id=None):
        self._require_chat(chat_id).typing_until = time.monotonic() + 5
        return True

    def _send_message(self, chat_id, text, parse_mode=None, link_preview_options=(), **options):
        parsed = _parse_text(text, parse_mode)
        sent = self._store_sent_message(chat_id, parsed, **options)
        sent.previews = _has_link_preview(parsed, link_preview_options)
        return sent.json

    def _send_document(self, chat_id, document, files, parse_mode=None, **options):
        name, data = files[document.removeprefix("attach://")]
        sent = self._store_sent_message(chat_id, ParsedText("", (), False), **options)
        sent.files = {name: data}
        return sent.json

    def _store_sent_message(
        self, chat_id, parsed, message_thread_id=None, reply_parameters=None, reply_markup=None
    ):
        chat = self._require_chat(chat_id)
        if message_thread_id and message_thread_id not in chat.topics:
            raise MalformedError("message thread not found")
        markup = _validate_markup(reply_markup or {}, chat)
        self._enforce_rate_limit(chat)
        message = self._build_message(chat, BOT, message_thread_id) | {"text": parsed.text}
        if reply_parameters and reply_parameters["message_id"] in chat.messages:
            message["reply_to_message"] = chat.messages[reply_parameters["message_id"]]
        elif reply_parameters and not reply_parameters.get("allow_sending_without_reply"):
            raise ApiError(400, "Bad Request: message to be replied not found")
        chat.typing_until = 0.0
        chat.messages[message["message_id"]] = message
        sent = chat.sent[message["message_id"]] = SentMessage(chat.id, message, parsed, markup)
        return sent

    def _edit_message_text(
        self, chat_id, message_id, text, parse_mode=None, link_preview_options=(), reply_markup=None
    ):
        chat = self._require_chat(chat_id)
        if (sent := chat.sent.get(message_id)) is None:
            raise ApiError(400, "Bad Request: message to edit not found")
        if sent.files:
            raise MalformedError("there is no text in the message to edit")
        parsed, markup = _parse_text(text, parse_mode), _validate_markup(reply_markup or {}, chat)
        if (parsed, markup) == (sent.parsed, sent.markup):
            raise ApiError(400, "Bad Request: message is not modified")
        self._enforce_rate_limit(chat)
        sent.parsed, sent.markup, sent.at = parsed, markup, time.monotonic()
        sent.previews = _has_link_preview(parsed, link_preview_options)
        sent.json["text"] = parsed.text
        return sent.json

    def _delete_message(self, chat_id, message_id):
        chat = self._require_chat(chat_id)
        if message_id not in chat.sent:
            raise ApiError(400, "Bad Request: message to delete not found")
        if time.time() - chat.sent[message_id].json["date"] > 48 * 3600:
            raise ApiError(400, "Bad Request: message can't be deleted for everyone")
        del chat.sent[message_id], chat.messages[message_id]
        return True

    def _answer_callback_query(self, callback_query_id, text="", show_alert=False):
        if len(text) > 200:
            raise MalformedError("MESSAGE_TOO_LONG")
        if callback_query_id in self.answers or callback_query_id not in self.clicks:
            raise ApiError(400, "Bad Request: query is too old and response timeout expired")
        self.answers[callback_query_id] = text, time.monotonic()
        return True

    def _require_chat(self, chat_id):
        chat = self.chats.get(chat_id)
        if chat is None:
            raise ApiError(400, "Bad Request: chat not found")
        if chat.migrated_to:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, description, migrate_to_chat_id=chat.migrated_to)
        if not chat.started:
            raise ApiError(403, "Forbidden: bot can't initiate conversation with a user")
        if chat.bot_status == "kicked":
            raise ApiError(403, "Forbidden: bot was kicked from the group chat")
        return chat

    def _enforce_rate_limit(self, chat):
        """Count sends and edits. A private chat's limit of one per second allows a short burst."""
        if not self.rate_limits:
            return
        now = time.monotonic()
        limits = {"all": (30, 1), chat.id: (8, 5) if chat.type == "private" else (20, 60)}
        for scope, (allowed, seconds) in limits.items():
            timestamps = self._send_times[scope]
            while timestamps and timestamps[0] <= now - seconds:
                timestamps.popleft()
            if len(timestamps) >= allowed:
                self.rate_limited_count += 1
                raise build_rate_limit_error(math.ceil(timestamps[0] + seconds - now))
        for scope in limits:
            self._send_times[scope].append(now)


def build_rate_limit_error(seconds):
    return ApiError(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def _parse_arguments(form):
    arguments = {"files": {}}
    for name, value in form.items():
        if isinstance(value, web.FileField):
            with value.file:
                arguments["files"][name] = value.filename, value.file.read()
        elif name in _TEXT_FIELDS or value.startswith("@"):
            arguments[name] = value
        else:
            arguments[name] = json.loads(value)
    return arguments


def _parse_text(text, parse_mode):
    if parse_mode != "HTML":
        raise MalformedError("parse_mode must be HTML")
    try:
        return parse_telegram_html(text)
    except MarkupError as error:
        raise MalformedError(str(error)) from None


def _has_link_preview(parsed, options):
    return bool(parsed.links or "://" in parsed.text) and not dict(options).get("is_disabled")


def _validate_markup(markup, chat):
    for row in markup.get("inline_keyboard", ()):
        if len(row) > 8 or not all(1 <= len(b["callback_data"].encode()) <= 64 for b in row):
            raise MalformedError("BUTTON_DATA_INVALID")
    if markup.get("force_reply") and chat.type == "channel":
        raise MalformedError("inline keyboard expected")
    return markup
