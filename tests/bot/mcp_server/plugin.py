"""A tool that prints, and whose name is one of the server's own."""

import os

from pydantic import BaseModel

from bot.telemetry.spans import get_current_trace_id
from crew.tools.tool import Tool


class NoArguments(BaseModel):
    pass


async def _describe_requester(_, context):
    print("Looking it up in trace", get_current_trace_id(), flush=True)
    os.write(1, b"in native code\n")
    return f"{context.asker.id} reads {', '.join(context.asker.collections)}"


TOOLS = [
    Tool("search", "Says who asks.", NoArguments, _describe_requester, read_only=True),
    Tool("payroll", "For the people office.", NoArguments, _describe_requester, read_only=True),
]
