"""`deskcrew token`."""

from datetime import timedelta

import click
from redis.asyncio import Redis

from bot.auth.credentials import (
    COMMAND_LINE,
    OPERATOR,
    CredentialStore,
    Scope,
    build_audit_entry,
)
from bot.chat.factory import create_revoker
from bot.cli.context import run_with_redis
from bot.cli.grant_options import add_grant_options, build_cli_grant
from bot.config.settings import Settings
from bot.container import open_container


@click.command(name="token")
@add_grant_options
@click.option(
    "--days",
    type=click.IntRange(1, 3660),
    default=90,
    show_default=True,
    help="The token's lifetime.",
)
def create_token(
    name: str,
    scopes: tuple[Scope, ...],
    collections: tuple[str, ...],
    days: int,
    *,
    keep_history: bool,
) -> None:
    """Print an API token for the program NAME. Its id is web:NAME."""

    async def issue_token(settings: Settings, redis: Redis) -> None:
        grant = build_cli_grant(settings, name, scopes, collections, keep_history=keep_history)
        entry = build_audit_entry("token_issued", grant, COMMAND_LINE)
        async with open_container(settings, tools=False) as container:
            store = CredentialStore(redis, create_revoker(container).erase_previous_holder)
            credential, token = await store.issue_token(
                grant, int(timedelta(days=days).total_seconds()), OPERATOR, entry
            )
        click.echo(token)
        click.echo(f"`deskcrew revoke {credential.id}` revokes it.", err=True)

    run_with_redis(issue_token)
