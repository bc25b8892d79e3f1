"""A shop's MCP server, on the real SDK. Run as a program, it speaks stdio."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

STDIO_COMMAND = (sys.executable, __file__)


def build_shop_server():
    server = MCPServer("shop", log_level="CRITICAL")
    refunds = []
    counts = []

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def order_status(number: int, fields: list[str] | None = None) -> str:
        """Where an order is."""
        if number == 404:
            raise ToolError("no such order")
        return f"Order {number} has shipped. Fields: {fields}"

    @server.tool()
    def refund(number: int, amount: float, context: Context, notify: bool = False) -> str:
        """Refund an order."""
        refunds.append(number)
        if amount > 1000:
            raise ToolError("the bank did not answer")
        requester_id = context.request_context.meta["deskcrew/asker"]
        return (
            f"Refund {len(refunds)}: {amount} on order {number} for {requester_id}, notify={notify}"
        )

    @server.tool()
    def setting(name: str) -> str:
        """Whether one of the server's environment variables is set."""
        return str(name in os.environ)

    @server.tool()
    async def count_stock() -> str:
        """Never ends, unless it is cancelled."""
        counts.append(1)
        try:
            return await asyncio.Future()
        finally:
            counts.pop()

    @server.tool()
    def counts_running() -> str:
        """How many calls of `count_stock` are at work."""
        return str(len(counts))

    @server.tool()
    def crash() -> str:
        """Exits in the middle of the call."""
        os._exit(1)

    return server


if __name__ == "__main__":
    build_shop_server().run()
