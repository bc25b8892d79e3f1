"""`deskcrew revoke`."""

import click
from redis.asyncio import Redis

from bot.auth.credentials import COMMAND_LINE, CredentialStore, to_account_id
from bot.chat.factory import create_revoker
from bot.cli.context import run_with_redis
from bot.config.settings import Settings
from bot.container import open_container


@click.command(name="revoke")
@click.argument("name_or_id")
def revoke_access(name_or_id: str) -> None:
    """Revoke one credential by id, or a person by name.

    A person who has none left loses their votes and claims, and their open requests are flagged.
    """

    async def run_revocation(settings: Settings, redis: Redis) -> None:
        user_id, store = to_account_id(name_or_id), CredentialStore(redis)
        credentials = await store.prune_and_list_credentials()
        ids = [
            credential.id
            for credential in credentials
            if credential.id == name_or_id or credential.person == user_id
        ]
        if not ids and user_id not in await store.load_grants():
            raise click.ClickException("Nothing has that name or id. See `deskcrew passes`.")
        account_id = None if name_or_id in ids else user_id
        async with open_container(settings, tools=False) as container:
            await create_revoker(container).revoke_credentials(
                ids, COMMAND_LINE, account_id=account_id
            )
        click.echo(f"Revoked: {len(ids)}.")

    run_with_redis(run_revocation)
