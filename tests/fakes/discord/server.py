"""A loopback Discord HTTP API, with its limits, errors and rate limit headers."""

import math
import time
from collections import deque
from functools import partial

from aiohttp import web

from tests.fakes.discord import state as discord_state
from tests.fakes.discord import validation
from tests.fakes.discord.http_messages import Call, build_response, parse_request
from tests.fakes.discord.state import BOT, TOKEN, DiscordState, SentMessage

_MESSAGES_PATH = "/channels/{channel_id}/messages"
_MESSAGE_PATH = _MESSAGES_PATH + "/{message_id}"
_WEBHOOK_PATH = "/webhooks/{webhook_id}/{webhook_token}"
_COMMANDS_PATH = "/applications/{application_id}/commands"


class ApiError(Exception):
    def __init__(self, status, code=0, message="Refused", headers=None, **extra):
        self.status, self.headers = status, headers or {}
        self.body = {"code": code, "message": message, **extra}


def build_rate_limit_error(seconds, *, is_global=False):
    headers = {"Retry-After": str(math.ceil(seconds)), "Via": "1.1 google"}
    headers |= {"X-RateLimit-Global": "true"} if is_global else {}
    extra = {"retry_after": seconds, "global": is_global}
    return ApiError(429, 0, "You are being rate limited.", headers, **extra)


class FakeDiscord(DiscordState):
    def __init__(self, *, rate_limits=False):
        super().__init__()
        self.rate_limits = rate_limits
        self.bucket_seconds = 5
        self.check_schemas = True
        self.interactions_endpoint = None
        self.commands = {}
        self.blocked_recipients = set()
        self.nonces = {}
        self.calls = []
        self.violations = []
        self.rate_limited_count = 0
        self.faults = deque()
        """Queued per send: an `ApiError` to return, or "lose" to apply it and drop the connection.
        """
        self._buckets = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=210 << 20)
        for method, path, handler in [
            ("GET", "/users/@me", lambda _: BOT),
            ("GET", "/users/@me/guilds", lambda c: [] if "after" in c.query else [self.guild]),
            ("POST", "/users/@me/channels", self._open_direct_channel),
            ("GET", "/users/{user_id}", self._get_user),
            ("GET", "/oauth2/applications/@me", self._get_application),
            ("GET", "/gateway/bot", self._get_gateway_limits),
            ("GET", "/guilds/{guild_id}", lambda _: self.guild),
            (
                "GET",
                "/guilds/{guild_id}/members/{user_id}",
                lambda c: self.build_member(self._get_user(c)),
            ),
            ("GET", _COMMANDS_PATH, self._list_commands),
            ("POST", _COMMANDS_PATH, self._create_command),
            ("GET", "/channels/{channel_id}", lambda call: self._get_channel(call).json),
            ("PATCH", "/channels/{channel_id}", self._update_thread),
            ("POST", "/channels/{channel_id}/typing", self._trigger_typing),
            ("GET", _MESSAGES_PATH, self._get_history),
            ("POST", _MESSAGES_PATH, self._post_message),
            ("PATCH", _MESSAGE_PATH, self._edit_message),
            ("DELETE", _MESSAGE_PATH, self._delete_message),
            ("POST", _MESSAGE_PATH + "/threads", self._open_thread),
            (
                "POST",
                "/interactions/{interaction_id}/{interaction_token}/callback",
                self._handle_interaction_response,
            ),
            ("POST", _WEBHOOK_PATH, self._post_follow_up),
            ("PATCH", _WEBHOOK_PATH + "/messages/@original", self._edit_response),
            ("DELETE", _WEBHOOK_PATH + "/messages/@original", self._delete_response),
            ("PATCH", _WEBHOOK_PATH + "/messages/{message_id}", self._edit_response),
            ("DELETE", _WEBHOOK_PATH + "/messages/{message_id}", self._delete_response),
        ]:
            app.router.add_route(
                method, f"/api/v10{path}", partial(self._handle_request, path, handler)
            )
        app.router.add_get("/gateway", self.serve_gateway)
        app.router.add_get("/attachments/{id}", self._handle_download)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        host_port = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.url, self.gateway_url = f"http://{host_port}", f"ws://{host_port}/gateway"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle_request(self, path, handler, request):
        call = await parse_request(request)
        self.calls.append(f"{request.method} {path}")
        exempt = path.startswith(("/interactions", "/webhooks"))
        try:
            if not exempt and request.headers.get("Authorization") != f"Bot {TOKEN}":
                raise ApiError(401, 0, "401: Unauthorized")
            headers = self._enforce_rate_limit(request.method, path, call, exempt)
            if self.check_schemas:
                self._reject_violations(
                    validation.find_schema_violations(request.method, path, call.body)
                )
            is_send = handler in (
                self._post_message,
                self._edit_message,
                self._post_follow_up,
                self._edit_response,
            )
            fault = self.faults.popleft() if self.faults and is_send else None
            if isinstance(fault, ApiError):
                raise fault
            result = handler(call)
            if fault == "lose":
                request.transport.abort()
            return build_response(204 if result is None else 200, result, headers)
        except ApiError as error:
            return build_response(error.status, error.body, error.headers)

    async def _handle_download(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token was sent to the file server")
        if request.match_info["id"] not in self.files:
            raise web.HTTPNotFound
        return web.Response(body=self.files[request.match_info["id"]])

    def _reject_violations(self, violations):
        self.violations += violations
        if violations:
            raise ApiError(400, 50035, "Invalid Form Body")

    def _enforce_rate_limit(self, method, path, call, exempt):
        """Allow 50 requests per second globally, and 5 per channel or interaction per window."""
        name, now = f"{method} {path}", time.monotonic()
        major_parameter = call.path.get("channel_id") or call.path.get("webhook_token")
        allowed = 5 if self.rate_limits else 10_000
        limits = {} if exempt or not self.rate_limits else {"all": (50, 1)}
        limits[name, major_parameter] = allowed, self.bucket_seconds
        for bucket, (limit, seconds) in limits.items():
            used_count, reset_at = self._buckets.get(bucket, (0, 0))
            used_count, reset_at = (
                (used_count + 1, reset_at) if now < reset_at else (1, now + seconds)
            )
            self._buckets[bucket] = used_count, reset_at
            if used_count > limit:
                self.rate_limited_count += 1
                raise build_rate_limit_error(reset_at - now, is_global=bucket == "all")
        return {
            "X-RateLimit-Bucket": str(hash(name)),
            "X-RateLimit-Limit": str(allowed),
            "X-RateLimit-Remaining": str(allowed - used_count),
            "X-RateLimit-Reset-After": f"{reset_at - now + 0.001:.3f}",
        }

    def _get_application(self, _):
        return {
            "id": BOT["id"], "name": "Deskcrew", "description": "", "icon": None, "owner": BOT,
            "bot_public": False, "bot_require_code_grant": False, "verify_key": "",
            "flags": 1 << 19 if self.message_content else 0,
            "interactions_endpoint_url": self.interactions_endpoint,
        }  # fmt: skip

    def _get_gateway_limits(self, _):
        limit = {"total": 1000, "remaining": self.remaining_identifies, "max_concurrency": 1}
        limit["reset_after"] = int(self.identify_reset_seconds * 1000)
        return {"url": self.gateway_url, "shards": 1, "session_start_limit": limit}

    def _get_user(self, call):
        if call.path["user_id"] not in self.users:
            raise ApiError(404, 10013, "Unknown User")
        return self.users[call.path["user_id"]]

    def _list_commands(self, _):
        defaults = {"id": self.generate_snowflake(), "application_id": BOT["id"]}
        return [defaults | command for command in self.commands.values()]

    def _create_command(self, call):
        def drop_empty_fields(command):
            fields = {name: value for name, value in command.items() if value}
            return fields | {
                name: list(map(drop_empty_fields, fields[name]))
                for name in {"options"} & set(fields)
            }

        self._reject_violations(validation.find_command_violations(call.body))
        self.commands[call.body["name"]] = drop_empty_fields(call.body) | {
            "id": self.generate_snowflake(),
            "application_id": BOT["id"],
            "type": 1,
        }
        return self.commands[call.body["name"]]

    def _open_direct_channel(self, call):
        return self.ensure_direct_channel(
            self._get_user(Call({"user_id": str(call.body["recipient_id"])}, {}))
        ).json

    def _get_channel(self, call, required_permissions=0):
        channel = self.channels.get(call.path["channel_id"])
        if channel is None:
            raise ApiError(404, 10003, "Unknown Channel")
        if not channel.has_permissions(0):
            raise ApiError(403, 50001, "Missing Access")
        if not channel.has_permissions(required_permissions):
            raise ApiError(403, 50013, "Missing Permissions")
        return channel

    def _get_writable_channel(self, call):
        channel = self._get_channel(call)
        if channel.type == discord_state.FORUM:
            raise ApiError(400, 50008, "Cannot send messages in a non-text channel")
        if channel.recipient and channel.recipient["id"] in self.blocked_recipients:
            raise ApiError(403, 50007, "Cannot send messages to this user")
        required_permissions = (
            discord_state.SEND_IN_THREADS if channel.parent else discord_state.SEND
        )
        required_permissions |= discord_state.ATTACH if call.files else 0
        required_permissions |= (
            discord_state.HISTORY if "message_reference" in (call.body or ()) else 0
        )
        return self._get_channel(call, required_permissions)

    def _update_thread(self, call):
        self.set_archived(self._get_channel(call), call.body["archived"])
        return self._get_channel(call).json

    def _trigger_typing(self, call):
        self._get_writable_channel(call).typing_until = time.monotonic() + 10

    def _get_history(self, call):
        messages = self._get_channel(call, discord_state.HISTORY).messages.values()
        later_messages = [
            message for message in messages if int(message["id"]) > int(call.query["after"])
        ]
        later_messages = [
            {k: v for k, v in message.items() if k != "member"} for message in later_messages
        ]
        return later_messages[: int(call.query["limit"])][::-1]

    def _post_message(self, call):
        channel = self._get_writable_channel(call)
        if call.body.get("enforce_nonce") and call.body["nonce"] in self.nonces:
            return self.nonces[call.body["nonce"]].json
        sent = self._create_message(channel, call)
        self.nonces[call.body.get("nonce")] = sent
        if channel.archived:
            self.set_archived(channel, False)
        channel.typing_until = 0.0
        channel.messages[sent.json["id"]] = sent.json
        self.dispatch_event("MESSAGE_CREATE", sent.json)
        return sent.json

    def _create_message(self, channel, call, only_for=None):
        self._reject_violations(validation.find_message_violations(call.body, call.files))
        sent = SentMessage(channel, self.build_message(BOT, channel, ""), only_for)
        sent.apply_edit(call.body, call.files)
        if "message_reference" in call.body:
            sent.json["message_reference"] = call.body["message_reference"] | {
                "channel_id": channel.id
            }
        self.sent[sent.json["id"]] = sent
        return sent

    def _get_bot_message(self, call):
        if call.path["message_id"] not in self._get_channel(call).messages:
            raise ApiError(404, 10008, "Unknown Message")
        return self.sent[call.path["message_id"]]

    def _edit_message(self, call):
        sent = self._get_bot_message(call)
        if sent.channel.archived:
            raise ApiError(400, 50083, "Thread is archived")
        self._reject_violations(validation.find_message_violations(call.body, call.files))
        sent.apply_edit(call.body, call.files)
        return sent.json

    def _delete_message(self, call):
        sent = self._get_bot_message(call)
        del self.sent[sent.json["id"]], sent.channel.messages[sent.json["id"]]

    def _open_thread(self, call):
        channel, message_id = (
            self._get_channel(call, discord_state.OPEN_THREADS),
            call.path["message_id"],
        )
        if message_id not in channel.messages:
            raise ApiError(404, 10008, "Unknown Message")
        if message_id in self.channels:
            raise ApiError(400, 160004, "A thread has already been created for this message")
        name = call.body["name"]
        self._reject_violations(
            [] if 1 <= len(name) <= 100 else ["a thread's name is not 1 to 100"]
        )
        thread = self.add_channel(
            discord_state.PUBLIC_THREAD, channel_id=message_id, name=name, parent=channel
        )
        self.send_message(channel.messages[message_id]["author"], thread, "", type=21)
        return thread.json

    def _handle_interaction_response(self, call):
        interaction = self.interactions[call.path["interaction_token"]]
        if interaction.response:
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        if time.monotonic() - interaction.started > 3:
            raise ApiError(404, 10062, "Unknown interaction")
        response_type, data = call.body["type"], call.body.get("data") or {}
        allowed = {2: (5, 9), 3: (5, 6, 9), 5: (5, 6)}[interaction.json["type"]]
        self._reject_violations(
            []
            if response_type in allowed
            else [f"response {response_type} does not suit the interaction"]
        )
        if response_type == 9:
            self._reject_violations(validation.find_modal_violations(data))
        if response_type == 5:
            ephemeral_user_id = (
                interaction.user["id"] if data.get("flags", 0) & discord_state.EPHEMERAL else None
            )
            message = self.build_message(BOT, interaction.channel, "")
            interaction.original = SentMessage(
                interaction.channel, message, ephemeral_user_id, thinking=True
            )
            self.sent[message["id"]] = interaction.original
        interaction.response, interaction.answered = call.body, time.monotonic()
        return {"interaction": {"id": interaction.json["id"], "type": interaction.json["type"]}}

    def _get_interaction(self, call):
        interaction = self.interactions[call.path["webhook_token"]]
        if time.monotonic() - interaction.started > 900:
            raise ApiError(401, 50027, "Invalid Webhook Token")
        if interaction.response is None:
            raise ApiError(404, 10015, "Unknown Webhook")
        return interaction

    def _post_follow_up(self, call):
        interaction = self._get_interaction(call)
        original = interaction.original
        if original and original.thinking and original.json["id"] in self.sent:
            return self._edit_response(call)  # The first follow-up replaces the placeholder.
        ephemeral_user_id = (
            interaction.user["id"] if call.body.get("flags", 0) & discord_state.EPHEMERAL else None
        )
        return self._create_message(interaction.channel, call, ephemeral_user_id).json

    def _get_response_message(self, call):
        original = self._get_interaction(call).original
        sent = self.sent.get(call.path.get("message_id") or (original and original.json["id"]))
        if sent is None:
            raise ApiError(404, 10008, "Unknown Message")
        return sent

    def _edit_response(self, call):
        sent = self._get_response_message(call)
        self._reject_violations(validation.find_message_violations(call.body, call.files))
        sent.apply_edit(call.body, call.files)
        return sent.json

    def _delete_response(self, call):
        del self.sent[self._get_response_message(call).json["id"]]
