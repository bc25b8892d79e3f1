"""`deskcrew child`."""

import click
import uvloop

from bot.config.settings import load_settings
from bot.runtime.roles import run_role
from bot.storage.heartbeats import Role


@click.command(name="child", hidden=True)
@click.argument("role")
def run_supervised_role(role: Role) -> None:
    """Run one role as a child of the supervisor."""
    uvloop.run(run_role(load_settings(), role, supervised=True))
