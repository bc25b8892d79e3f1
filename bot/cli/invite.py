"""`deskcrew invite`."""

import click
from redis.asyncio import Redis

from bot.auth.credentials import (
    COMMAND_LINE,
    CredentialStore,
    Scope,
)
from bot.auth.links import issue_one_time_link, issue_owner_link
from bot.cli.context import run_with_redis
from bot.cli.grant_options import add_grant_options, build_cli_grant
from bot.config.settings import OWNER, Settings


@click.command(name="invite")
@add_grant_options
def invite_user(
    name: str, scopes: tuple[Scope, ...], collections: tuple[str, ...], *, keep_history: bool
) -> None:
    """Print a one-time link that signs NAME in to the console.

    Their id is web:NAME. `deskcrew invite owner` gives a link like the one that `serve` prints.
    """

    async def issue_link(settings: Settings, redis: Redis) -> None:
        if OWNER in (name, f"web:{name}") and not scopes and not collections:
            click.echo(await issue_owner_link(settings, redis, audited=True))
            return
        grant = build_cli_grant(settings, name, scopes, collections, keep_history=keep_history)
        store = CredentialStore(redis)
        if grant.person != OWNER and not keep_history:
            user_credentials = [
                credential
                for credential in await store.prune_and_list_credentials()
                if credential.person == grant.person
            ]
            if any(credential.kind != "link" for credential in user_credentials):
                raise click.ClickException(
                    f"{grant.person} is in use. For the same person, add --keep-history. For "
                    f"another person or fewer rights, run `deskcrew revoke {name}` first."
                )
            await store.revoke_with_issued_links(
                *(credential.id for credential in user_credentials)
            )
        click.echo((await issue_one_time_link(settings, redis, grant, COMMAND_LINE))[1])
        if await store.would_reassign(grant):
            click.echo(
                f"Warning: {grant.person} has been used before. Opening this link in another "
                "browser than theirs erases their conversations and preferences. "
                "For the same person, make a link with --keep-history.",
                err=True,
            )

    run_with_redis(issue_link)
