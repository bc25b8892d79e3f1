"""`deskcrew passes`."""

from datetime import UTC, datetime

import click
from redis.asyncio import Redis

from bot.auth.credentials import CredentialStore
from bot.cli.context import run_with_redis
from bot.config.settings import Settings


@click.command(name="passes")
def list_credentials() -> None:
    """List the links, sessions and tokens that are valid."""

    async def print_credentials(_: Settings, redis: Redis) -> None:
        for credential in await CredentialStore(redis).prune_and_list_credentials():
            expiry = datetime.fromtimestamp(credential.expires_at, UTC)
            click.echo(
                f"{credential.id}  {credential.person}  {credential.kind}  "
                f"{','.join(credential.scopes)}  {','.join(credential.collections or '*')}  "
                f"until {expiry:%Y-%m-%d %H:%M} UTC"
            )

    run_with_redis(print_credentials)
