"""The list of all chat commands."""

from adapters.core.protocols import CommandHelp
from bot.chat.commands import admin, invite, reports, requests, user_data
from bot.chat.commands.command import Command

HELP_COMMAND = Command("help", "List the commands")
COMMANDS = (
    *requests.COMMANDS,
    *reports.COMMANDS,
    *user_data.COMMANDS,
    *admin.COMMANDS,
    *invite.COMMANDS,
    HELP_COMMAND,
)


def list_command_help() -> list[CommandHelp]:
    return [
        CommandHelp(name=command.name, summary=command.summary, arguments=command.arguments)
        for command in COMMANDS
    ]
