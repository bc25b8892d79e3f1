"""The options that `deskcrew token` and `deskcrew invite` share, and their `Grant`."""

from collections.abc import Callable

import click

from bot.auth.credentials import (
    Grant,
    Scope,
)
from bot.auth.invitations import build_grant, find_ineffective_scopes
from bot.config.settings import Settings
from workers.errors import OperationRejectedError


def add_grant_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--keep-history",
            is_flag=True,
            help="NAME is the same person as before, and keeps their conversations.",
        ),
        click.option(
            "--collection",
            "collections",
            multiple=True,
            metavar="NAME",
            help="A collection that it may read. May be repeated.  [default: the default one]",
        ),
        click.option(
            "--scope",
            "scopes",
            multiple=True,
            type=click.Choice(["chat", "review", "admin", "metrics"]),
            help="What it may do. May be repeated.  [default: chat]",
        ),
        click.argument("name"),
    ):
        command = option(command)
    return command


def build_cli_grant(
    settings: Settings,
    name: str,
    scopes: tuple[Scope, ...],
    collections: tuple[str, ...],
    *,
    keep_history: bool,
) -> Grant:

    try:
        grant = build_grant(settings.policy, name, scopes or ("chat",), collections)
    except OperationRejectedError as error:
        known_names = ", ".join(settings.policy.collections)
        raise click.UsageError(f"{error} (The collections here: {known_names}.)") from error
    for warning in find_ineffective_scopes(grant, settings.policy).values():
        click.echo(f"Warning: {warning}", err=True)
    return grant.model_copy(update={"keeps_history": keep_history})
