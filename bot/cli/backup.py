"""`deskcrew backup`."""

import asyncio
import os
import sys
from pathlib import Path

import click

from bot.backup.archive import write_backup
from bot.backup.service import create_backup, save_backup
from bot.config.settings import load_settings
from bot.errors import SetupError


@click.command(name="backup")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
def back_up_deployment(file: Path) -> None:
    """Save the deployment's data to a new FILE.

    That is approvals, tickets, the audit log, learned answers, memory and the rest. The service
    may be running or stopped. With `-` the backup goes to standard output. It holds people's
    messages and the key that signs tokens, so keep it as a secret.
    """
    to_stdout = str(file) == "-"
    if to_stdout and sys.stdout.isatty():
        raise SetupError("A backup is binary. Redirect it to a file; with Docker, add -T.")
    if not to_stdout and os.path.lexists(file):
        raise SetupError(f"{file} exists, and is never overwritten. Choose another name.")
    backup = asyncio.run(create_backup(load_settings()))
    if to_stdout:
        write_backup(backup, sys.stdout.buffer)
    else:
        save_backup(backup, file)
    click.echo(f"Saved {len(backup.entries)} keys.", err=True)
