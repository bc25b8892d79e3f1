"""`deskcrew init`."""

import click

from bot.cli.init_files import write_settings
from bot.cli.init_prompts import prompt_for_settings


@click.command(name="init")
@click.option(
    "--compose", is_flag=True, help="Also make the passwords that compose.yaml's services need."
)
def initialize_settings(*, compose: bool) -> None:
    """Ask a few questions, and write deskcrew.toml and .env here.

    An existing deskcrew.toml is replaced only if you say so, and a copy is kept. An existing
    .env is only added to.
    """
    for line in write_settings(prompt_for_settings(compose=compose)):
        click.echo(line)
    next_step = (
        "docker compose up -d --wait" if compose else "deskcrew doctor, and then deskcrew serve"
    )
    click.echo(f"Next: {next_step}")
