"""`deskcrew worker`."""

import click

from bot.cli.role_runner import run_roles
from bot.storage.heartbeats import Role


@click.command(name="worker")
@click.option(
    "--queue", type=click.Choice(["actions", "indexing"]), help="Work on this queue alone."
)
def run_workers(queue: Role | None) -> None:
    """Run the action and indexing workers beside `serve --role`."""
    run_roles((queue,) if queue else ("actions", "indexing"), split=True)
