"""The operations for which discord.py has no public API.

No other module uses the library's internals. tests/adapters/discord/test_workarounds.py fails when
one of these workarounds stops working or becomes unnecessary.
"""

from collections.abc import Mapping
from typing import Any, cast

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route, handle_message_parameters

_ORIGINAL_RESPONSE_PATH = "/webhooks/{webhook_id}/{webhook_token}/messages/@original"


def set_base_urls(api_url: str, gateway_url: str) -> None:
    """Set both URLs for the whole process. `discord.Client` has no option for either."""
    Route.BASE = api_url.rstrip("/")
    DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway_url)


async def upsert_global_command(client: discord.Client, payload: Mapping[str, Any]) -> None:
    """Create or replace one command. `CommandTree.sync` would delete the application's others."""
    await client.http.upsert_global_command(client.application_id or 0, cast("Any", payload))


def build_followup_webhook(client: discord.Client, token: str) -> discord.Webhook:
    """Rebuild `Interaction.followup` from a stored interaction `token`.

    `Webhook.partial` returns an incoming webhook, which rejects `ephemeral=True`, and it does not
    copy the client's proxy.
    """
    webhook = discord.Webhook.partial(client.application_id or 0, token, client=client)
    webhook.type = discord.WebhookType.application
    webhook.proxy = client.http.proxy
    return webhook


async def edit_original_response(client: discord.Client, token: str, **fields: Any) -> None:
    """Set the content of a deferred response, with link previews suppressed.

    The public method needs the `Interaction` object, which does not survive a restart, and neither
    it nor `Webhook.edit_message` can suppress previews.
    """
    flags = discord.MessageFlags(suppress_embeds=True)
    with handle_message_parameters(flags=flags, **fields) as body:
        options: dict[str, Any] = (
            {"files": body.files, "form": body.multipart} if body.files else {"json": body.payload}
        )
        await client.http.request(_build_original_route("PATCH", client, token), **options)


async def delete_original_response(client: discord.Client, token: str) -> None:
    """Delete a deferred response, given only the stored interaction `token`."""
    await client.http.request(_build_original_route("DELETE", client, token))


def _build_original_route(method: str, client: discord.Client, token: str) -> Route:
    return Route(
        method, _ORIGINAL_RESPONSE_PATH, webhook_id=client.application_id, webhook_token=token
    )
