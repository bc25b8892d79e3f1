"""Streams a message as server-sent events, or as the AWS event stream of `bedrock-runtime`."""

import asyncio
import base64
import json
import struct
import zlib

from aiohttp import web

CHARACTERS_PER_DELTA = 40


async def stream_response(request, message, reply):
    events, fault = [*reply.preamble, *_generate_events(message)], reply.fault
    if fault:
        events = events[:-3]
    if fault and fault.endswith("_error"):
        events.append({"type": "error", "error": {"type": fault, "message": "Scripted failure"}})
    content_type, encode_event = (
        ("application/vnd.amazon.eventstream", _encode_aws_event)
        if "model" in request.match_info
        else ("text/event-stream", _encode_server_sent_event)
    )
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    if reply.pause_seconds:
        await response.write(b"".join(map(encode_event, events[:-3])))
        await asyncio.sleep(reply.pause_seconds)
        events = events[-3:]
    await response.write(b"".join(map(encode_event, events)))
    if fault == "silence":
        await asyncio.Future()
    if fault == "cut":
        request.transport.close()
    return response


def _generate_events(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        start_block, deltas = _split_block(block)
        yield {"type": "content_block_start", "index": index, "content_block": start_block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    final_delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": final_delta, "usage": usage}
    yield {"type": "message_stop"}


def _split_block(block):
    """Return the block for `content_block_start`, and its deltas."""

    def split_text(text):
        return (
            text[n : n + CHARACTERS_PER_DELTA] for n in range(0, len(text), CHARACTERS_PER_DELTA)
        )

    match block["type"]:
        case "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in split_text(block["text"])]
            # The API promises no order, so citations come between the text deltas.
            deltas[1:1] = [
                {"type": "citations_delta", "citation": c} for c in block.get("citations", ())
            ]
            return {"type": "text", "text": ""}, deltas
        case "thinking":
            delta = {"type": "signature_delta", "signature": block["signature"]}
            return block | {"signature": ""}, [delta]
        case "tool_use" | "server_tool_use":
            parts = split_text(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            return block | {"input": {}}, deltas
    return block, []


def _encode_server_sent_event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _encode_aws_event(event):
    if event["type"] == "error":
        fields = {":message-type": "exception", ":exception-type": "modelStreamErrorException"}
        body = {"message": event["error"]["message"]}
    else:
        fields = {":message-type": "event", ":event-type": "chunk"}
        body = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    # 7 is the type code of a string header.
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(body).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
