"""Fails when a discord.py release breaks a workaround or makes it unnecessary."""

import inspect

import aiohttp
from discord import Client, Interaction, Webhook, WebhookType, app_commands

from adapters.core.replies import Destination, Reply
from tests.adapters.discord.conftest import update_text
from tests.support.platform_harness import send_reply


def get_parameter_names(function):
    return set(inspect.signature(function).parameters)


async def test_base_urls_apply_to_http_api_and_gateway(discord, host):
    assert "GET /users/@me" in discord.server.calls
    assert discord.server.gateway_request_count == 1


def test_client_has_no_base_url_option():
    options = Client.__doc__.partition("Attributes\n")[0]
    assert "_url:" not in options
    assert get_parameter_names(Client.connect) == {"self", "reconnect"}


def test_command_tree_cannot_sync_single_command():
    assert get_parameter_names(app_commands.CommandTree.sync) == {"self", "guild"}


async def test_partial_webhook_is_incoming_and_has_no_proxy_option():
    async with aiohttp.ClientSession() as session:
        assert Webhook.partial(1, "token", session=session).type is WebhookType.incoming
    assert "proxy" not in get_parameter_names(Webhook.partial)


def test_public_edit_methods_cannot_suppress_previews():
    for method in (Webhook.edit_message, Interaction.edit_original_response):
        assert not {"suppress", "suppress_embeds"} & get_parameter_names(method)


async def test_stored_token_edits_and_deletes_responses_without_previews(discord, adapter, host):
    await discord.send_command(discord.ana, discord.help, "help")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    for key in ("original", "follow-up"):
        [handle] = await send_reply(adapter, to, Reply(markdown="Searching"), key)
        assert await update_text(adapter, to, handle, "See https://example.com") == handle
        [message] = discord.list_visible_messages()
        assert (message.only_for, message.previews) == (discord.ana, False)
        assert message.links == ("https://example.com",)
        await adapter.delete_message(to, handle)
        assert discord.list_visible_messages() == []
