"""A loopback fake of the Messages API that rejects what the real one rejects.

    with FakeAnthropic(latency=1.0) as server:      # runs in its own thread
        os.environ.update(server.environment)
        server.enqueue_replies(ScriptedFailure(529), "Hello [1].", build_tool_call("calculate"))

Scripted replies are used in order, and then `server.default_responder`. As a process:
`python -m tests.fakes.anthropic.server --latency 1` prints its URL; `GET /counts` returns totals.
"""

import argparse
import asyncio
import json
import re
import threading
from collections import Counter, deque

from aiohttp import web

from tests.fakes.anthropic.extractive_model import generate_extractive_reply
from tests.fakes.anthropic.scripting import (
    NoResponse,
    RecordedRequest,
    ScriptedFailure,
    ScriptedOutput,
    ScriptedReply,
    build_citing_reply,
    build_failed_web_search,
    build_output_reply,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
    build_web_search_reply,
    combine_replies,
)
from tests.fakes.anthropic.streaming import stream_response
from tests.fakes.anthropic.validation import (
    BEDROCK_RUNTIME_ONLY,
    MODELS,
    InvalidRequestError,
    compute_signature,
    require_condition,
    validate_request,
)

__all__ = [
    "FakeAnthropic",
    "NoResponse",
    "RecordedRequest",
    "ScriptedFailure",
    "ScriptedReply",
    "build_citing_reply",
    "build_failed_web_search",
    "build_output_reply",
    "build_plan_reply",
    "build_text_reply",
    "build_tool_call",
    "build_web_search_reply",
    "combine_replies",
    "generate_extractive_reply",
]  # fmt: skip

API_KEY = "stand-in-key"
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
CHARACTERS_PER_TOKEN = 4
MIN_CACHED_TOKENS = 512


class FakeAnthropic:
    def __init__(self, *, latency=0.0, provider="anthropic", thinks=True, port=0):
        self.latency = latency
        """Seconds before each reply."""
        self.provider = provider
        """`bedrock` requires its prefix and has no web search; `local` accepts any model or key."""
        self.thinks = thinks
        """Tool calls come after a signed thinking block, as current models' do."""
        self.workspace_id = None
        """If set, the key is not tied to a workspace, and each request must name this one."""
        self.default_responder = generate_extractive_reply
        self.requests = deque(maxlen=200)
        """The latest valid requests, as `RecordedRequest`."""
        self.rejections = deque(maxlen=200)
        """The error message for each invalid request."""
        self.counts = Counter(calls=0, input_tokens=0, output_tokens=0, in_flight=0)
        self._scripted_replies = deque()
        self._cached = set()
        self._port = port

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start_server(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def environment(self):
        return {"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": self.url}

    def enqueue_replies(self, *replies):
        """Each is text, `ScriptedReply`, `ScriptedFailure`, `NoResponse` or a request callback."""
        self._scripted_replies.extend(replies)

    async def _start_server(self):
        app = web.Application(client_max_size=32 * 2**20)
        app.router.add_post("/v1/messages", self._handle_messages)
        app.router.add_post("/model/{model}/invoke-with-response-stream", self._handle_messages)
        app.router.add_get("/counts", self._handle_counts)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle_counts(self, _):
        return web.json_response(self.counts)

    async def _handle_messages(self, request):
        recorded = RecordedRequest(await request.json(), dict(request.headers), request.path)
        headers = request.headers.copy()
        is_bedrock_runtime = "model" in request.match_info
        if is_bedrock_runtime:
            headers["anthropic-version"] = recorded.body.pop("anthropic_version")
            recorded.body |= {"model": request.match_info["model"], "stream": True}
        if failure := self._validate_request(recorded, headers, is_bedrock_runtime):
            self.rejections.append(failure.message)
            return _build_error_response(failure, is_bedrock_runtime)
        self.requests.append(recorded)
        self.counts.update(calls=1, in_flight=1)
        try:
            reply = (
                self._scripted_replies.popleft()
                if self._scripted_replies
                else self.default_responder
            )
            reply = reply(recorded) if callable(reply) else reply
            await asyncio.sleep(self.latency)
            if isinstance(reply, NoResponse):
                await asyncio.Future()
            if isinstance(reply, ScriptedFailure):
                return _build_error_response(reply, is_bedrock_runtime)
            if isinstance(reply, ScriptedOutput):
                reply = reply.build_reply(recorded)
            reply = build_text_reply(reply) if isinstance(reply, str) else reply
            message = self._build_message(recorded.body, reply)
            if recorded.body.get("stream"):
                return await stream_response(request, message, reply)
            return web.json_response(message)
        finally:
            self.counts["in_flight"] -= 1

    def _validate_request(self, recorded, headers, is_bedrock_runtime):
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if key != API_KEY and self.provider != "local":
            return ScriptedFailure(401, message="invalid API key")
        if self.workspace_id and headers.get("anthropic-workspace-id") != self.workspace_id:
            message = "anthropic-workspace-id is required when authenticating with this API key"
            return ScriptedFailure(400, message=message)
        if not self._serves_model(recorded.body.get("model"), is_bedrock_runtime):
            return ScriptedFailure(404, message="model not found")
        try:
            require_condition(
                "anthropic-version" in headers, "anthropic-version header is required"
            )
            validate_request(recorded.body)
            has_server_tools = any(
                "input_schema" not in tool for tool in recorded.body.get("tools", ())
            )
            require_condition(
                self.provider == "anthropic" or not has_server_tools,
                "server tools are not supported",
            )
            require_condition(
                self.provider != "local" or not (recorded.output_format or recorded.search_results),
                "output_config.format and search_result are not supported",
            )
            require_condition(
                not (is_bedrock_runtime and "cache_control" in recorded.body),
                "top-level cache_control is not supported",
            )
        except InvalidRequestError as error:
            return ScriptedFailure(400, message=str(error))
        return None

    def _serves_model(self, model, is_bedrock_runtime):
        if self.provider != "bedrock":
            return not is_bedrock_runtime and (self.provider == "local" or model in MODELS)
        if is_bedrock_runtime:
            return model in {f"{area}.anthropic.{m}" for m in MODELS for area in ("us", "global")}
        return model in {f"anthropic.{m}" for m in MODELS - BEDROCK_RUNTIME_ONLY}

    def _build_message(self, body, reply):
        content = reply.content
        output_format = body.get("output_config", {}).get("format")
        if self.thinks and (output_format or any(b["type"] == "tool_use" for b in content)):
            signature = compute_signature(body, len(body["messages"]))
            content = [{"type": "thinking", "thinking": "", "signature": signature}, *content]
        prefix = json.dumps(
            [body.get("tools") or output_format, body.get("system")], ensure_ascii=False
        )
        prefix_tokens = len(prefix) // CHARACTERS_PER_TOKEN
        total = prefix_tokens + _estimate_tokens(body["messages"])
        cached = prefix_tokens * (prefix_tokens >= MIN_CACHED_TOKENS and "cache_control" in prefix)
        is_cached = hash(prefix) in self._cached
        self._cached.add(hash(prefix))
        output_tokens = min(
            reply.output_tokens or _estimate_tokens(reply.content), body["max_tokens"]
        )
        self.counts.update(input_tokens=total, output_tokens=output_tokens)
        return {
            "id": f"msg_{self.counts['calls']}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.stop_reason,
            "stop_sequence": None,
            "usage": {
                "input_tokens": total - cached,
                "cache_read_input_tokens": cached * is_cached,
                "cache_creation_input_tokens": cached * (not is_cached),
                "output_tokens": output_tokens,
                "server_tool_use": {"web_search_requests": reply.searches, "web_fetch_requests": 0},
            },
        }


def _estimate_tokens(part):
    """The API bills `cited_text` neither as output nor as input."""
    text = re.sub(r'"cited_text": "(?:[^"\\]|\\.)*"', "", json.dumps(part, ensure_ascii=False))
    return len(text) // CHARACTERS_PER_TOKEN + 1


def _build_error_response(failure, is_bedrock_runtime):
    error = {"type": ERROR_TYPES.get(failure.status, "api_error"), "message": failure.message}
    if failure.error_code:
        error["details"] = {"error_code": failure.error_code}
    headers = {} if failure.retry_after is None else {"retry-after": str(failure.retry_after)}
    body = {"message": failure.message} if is_bedrock_runtime else {"type": "error", "error": error}
    return web.json_response(body, status=failure.status, headers=headers | failure.headers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A fake of the Messages API.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0)
    with FakeAnthropic(**vars(parser.parse_args())) as server:
        print(server.url, flush=True)
        threading.Event().wait()
