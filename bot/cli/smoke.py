"""`deskcrew smoke`."""

import os
import sys

import click

from bot.cli.smoke_checks import check_deployment


@click.command(name="smoke")
@click.argument("url")
def run_smoke_test(url: str) -> None:
    """Check the deployment at URL with five fixed questions.

    Set DESKCREW_TOKEN to a token with the chat scope; the demo needs none. Prints no reply. Exits
    with 1 if nothing is indexed, or a question fails or gets a decision that no working
    deployment gives.
    """
    sys.exit(0 if check_deployment(url, os.environ.get("DESKCREW_TOKEN", "").strip()) else 1)
