"""`deskcrew health`."""

import asyncio
import sys

import click

from bot.config.settings import load_settings
from bot.runtime.probes import get_liveness_error, get_readiness_error
from bot.storage.heartbeats import Role


@click.command(name="health")
@click.argument(
    "roles", nargs=-1, required=True, type=click.Choice(["gateway", "desk", "actions", "indexing"])
)
@click.option("--live", is_flag=True, help="Check liveness only, and ignore dependencies.")
def check_health(roles: tuple[Role, ...], *, live: bool) -> None:
    """Check that these roles' processes on this host are ready. Exits with 1 if one is not."""
    core, errors = load_settings().core, []
    for role in roles:
        error = get_liveness_error(core, role)
        if not error and not live:
            error = asyncio.run(get_readiness_error(core, role))
        click.echo(f"{role}: {error or ('alive' if live else 'ready')}")
        errors.append(error)
    sys.exit(1 if any(errors) else 0)
