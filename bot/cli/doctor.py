"""`deskcrew doctor`."""

import asyncio
import sys

import click

from bot.config.settings import load_settings
from bot.runtime.diagnostics import run_diagnostics


@click.command(name="doctor")
def diagnose_deployment() -> None:
    """Check tokens, channels, Redis, the store and the model.

    Also shows who can read what. Exits with 1 if a check fails. Posts nothing in any chat.
    """
    checks = asyncio.run(run_diagnostics(load_settings()))
    for check in checks:
        mark = click.style("ok  ", fg="green") if check.ok else click.style("FAIL", fg="red")
        click.echo(f"{mark} {check.subject}: {check.detail}")
    sys.exit(0 if all(check.ok for check in checks) else 1)
