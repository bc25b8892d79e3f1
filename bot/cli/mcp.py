"""`deskcrew mcp`."""

import asyncio
import os

import click

from bot.cli.question_io import resolve_collections
from bot.config.settings import load_settings
from bot.mcp_server.identity import build_named_grant
from bot.mcp_server.server import serve_mcp
from bot.runtime.preflight import ensure_data_directory


@click.command(name="mcp")
@click.option("--name", metavar="NAME", help="Who asks, as web:NAME. By default web:mcp.")
@click.option(
    "--collection",
    "collections",
    multiple=True,
    metavar="NAME",
    help="What they may read, in place of the default collection. May be repeated.",
)
def run_mcp_server(name: str | None, collections: tuple[str, ...]) -> None:
    """Serve search, answers and the tools to an MCP client.

    It uses standard input and output. A risky tool files a request for a reviewer. With a
    token from `deskcrew token` in DESKCREW_TOKEN, that says who asks and what they may read.
    """
    settings = load_settings()
    resolve_collections(settings, collections)
    # An empty token is invalid. Treating it as unset could widen the client's access.
    token = os.environ.get("DESKCREW_TOKEN")
    if token is not None and (name or collections):
        raise click.UsageError("DESKCREW_TOKEN says who asks. Leave out --name and --collection.")
    credential = build_named_grant(settings.policy, name, collections) if token is None else token
    ensure_data_directory(settings)
    asyncio.run(serve_mcp(settings, credential))
