"""Request parsing and response building for the fake Discord HTTP API."""

import json
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Call:
    path: dict
    query: dict
    body: dict | None = None
    files: dict = field(default_factory=dict)


async def parse_request(request):
    call = Call(dict(request.match_info), dict(request.query))
    if request.content_type == "application/json":
        call.body = await request.json()
    elif request.content_type == "multipart/form-data":
        for name, value in (await request.post()).items():
            if name == "payload_json":
                call.body = json.loads(value)
            else:
                with value.file:
                    call.files[value.filename] = value.file.read()
    return call


def build_response(status, body, headers):
    # discord.py parses a body only if its type names no charset.
    if body is None:
        return web.Response(status=status, headers=headers)
    data = json.dumps(body).encode()
    return web.Response(status=status, headers=headers, body=data, content_type="application/json")
