"""The slash command `/deskcrew`, with one subcommand for each of the host's commands."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import discord
from discord import app_commands

from adapters.core.protocols import CommandHelp
from adapters.discord.client import guard_request
from adapters.discord.workarounds import upsert_global_command

logger = logging.getLogger(__name__)

COMMAND_NAME = "deskcrew"

_MAX_SUBCOMMANDS = 25
_MAX_DESCRIPTION_CHARACTERS = 100

type CommandHandler = Callable[[discord.Interaction, str], object]
"""Receives the interaction and the command line: the subcommand's name, then its arguments."""


class SlashCommandTree(app_commands.CommandTree[discord.Client]):
    def __init__(
        self, client: discord.Client, commands: Sequence[CommandHelp], handler: CommandHandler
    ) -> None:
        super().__init__(
            client,
            allowed_contexts=app_commands.AppCommandContext(guild=True, dm_channel=True),
            allowed_installs=app_commands.AppInstallationType(guild=True),
        )
        self._group = app_commands.Group(name=COMMAND_NAME, description="Ask the help desk")
        for command in commands[:_MAX_SUBCOMMANDS]:
            self._group.add_command(_build_subcommand(command, handler))
        self.add_command(self._group)

    async def register_if_changed(self) -> None:
        """Upsert `/deskcrew` only if it differs, because Discord limits creations per day."""
        payload = self._group.to_dict(self)
        async with guard_request():
            registered = [_normalize_command(c.to_dict()) for c in await self.fetch_commands()]
            if _normalize_command(payload) not in registered:
                await upsert_global_command(self.client, payload)

    async def on_error(
        self, interaction: discord.Interaction, error: app_commands.AppCommandError, /
    ) -> None:
        """Log only the error's type, since its message can quote the user's input."""
        logger.warning("Ignored Discord interaction %d: %s", interaction.id, type(error).__name__)


def _build_subcommand(
    command: CommandHelp, handler: CommandHandler
) -> app_commands.Command[Any, ..., None]:
    """discord.py derives a command's options from the signature of its callback."""

    async def handle_without_text(interaction: discord.Interaction) -> None:
        handler(interaction, command.name)

    async def handle_required_text(interaction: discord.Interaction, text: str) -> None:
        handler(interaction, f"{command.name} {text}")

    async def handle_optional_text(interaction: discord.Interaction, text: str = "") -> None:
        handler(interaction, f"{command.name} {text}" if text else command.name)

    callback: Any = handle_without_text
    if command.arguments:
        callback = app_commands.describe(text=command.arguments[:_MAX_DESCRIPTION_CHARACTERS])(
            handle_optional_text if command.arguments.startswith("[") else handle_required_text
        )
    description = command.summary[:_MAX_DESCRIPTION_CHARACTERS].strip()
    return app_commands.Command(name=command.name, description=description, callback=callback)


def _normalize_command(command: Mapping[str, Any]) -> tuple[object, ...]:
    """Return the comparable fields. Discord adds others, and omits empty and false values."""
    options = [_normalize_command(option) for option in command.get("options") or ()]
    return command["name"], command["description"], bool(command.get("required")), options
