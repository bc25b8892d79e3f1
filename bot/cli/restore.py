"""`deskcrew restore`."""

import asyncio
from typing import IO

import click

from bot.backup.archive import read_backup
from bot.backup.open_approvals import find_open_approvals
from bot.backup.service import restore_deployment
from bot.config.settings import load_settings


@click.command(name="restore")
@click.argument("file", type=click.File("rb"))
@click.option("--check", is_flag=True, help="Only check that the file is complete and valid.")
def restore_from_file(file: IO[bytes], *, check: bool) -> None:
    """Put the backup FILE into a stopped and empty deployment.

    With `-` it is read from standard input. No action runs because of a restore: whatever was open
    waits for a reviewer.
    """
    backup = read_backup(file)
    contents = f"{len(backup.entries)} keys from {backup.made_at:%Y-%m-%d %H:%M} UTC"
    if check:
        click.echo(
            f"The backup is valid: {contents}. Open requests: {len(find_open_approvals(backup))}."
        )
        return
    approvals = asyncio.run(restore_deployment(load_settings(), backup))
    click.echo(f"Restored {contents}. The search index is rebuilt at the next start.")
    for approval in approvals:
        status = "is pending" if approval.state == "pending" else "was approved and will not run"
        click.echo(
            f"{approval.id} ({approval.tool}) {status}. Check whether it ran after the backup."
        )
