"""`deskcrew serve`."""

import os

import click

from bot.cli.role_runner import run_roles
from bot.storage.heartbeats import Role


@click.command(name="serve")
@click.option(
    "--role",
    type=click.Choice(["gateway", "desk"]),
    help="Run this process alone. Needs REDIS_URL and WEAVIATE_URL.",
)
@click.option("--docs", metavar="FOLDER", help="Serve this directory as the default collection.")
def serve_bot(role: Role | None, docs: str | None) -> None:
    """Run the bot: everything on this machine, or one role."""
    if docs:
        os.environ["DESKCREW_DOCS"] = docs
    run_roles(
        (role,) if role else ("gateway", "desk", "actions", "indexing"), split=role is not None
    )
