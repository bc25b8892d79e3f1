"""Server-sent events."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from pydantic import BaseModel

KEEP_ALIVE = format_sse_event(comment="waiting")
KEEP_ALIVE_INTERVAL_SECONDS = 15
"""Proxies close a connection that is idle for much longer."""


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, events: AsyncIterator[bytes], status_code: int = 200) -> None:
        super().__init__(events, status_code, headers={"X-Accel-Buffering": "no"})


def encode_event(name: str, data: BaseModel) -> bytes:
    # ASCII output, because some clients also end a line at U+2028.
    return format_sse_event(event=name, data_str=data.model_dump_json(ensure_ascii=True))


def build_openapi_responses(description: str) -> dict[int | str, dict[str, Any]]:
    """Return the `responses` argument of a route that streams events."""
    return {200: {"description": description, "content": {EventStream.media_type: {}}}}
