"""The command reference, from the CLI help and the chat command registry."""

import inspect
from collections.abc import Iterator

import click

from bot.chat.commands.registry import COMMANDS
from bot.cli.main import main
from bot.reference.markdown import render_inline_code, render_page, render_table

_CHAT_INTRODUCTION = """\
On Slack and Discord write `/deskcrew help`, and on Telegram `/help`. Each command also works
after a mention and in a direct message."""


def render_commands_page() -> str:
    chat_rows = (
        (
            render_inline_code(f"{command.name} {command.arguments}".strip()),
            "Admins" if command.admin_only else "Anyone",
            command.summary,
        )
        for command in COMMANDS
    )
    return render_page(
        "Commands",
        [
            "## In chat",
            _CHAT_INTRODUCTION,
            render_table(("Command", "For", "What it does"), chat_rows),
            "## On the command line",
            *_render_subcommands(main, click.Context(main, info_name=main.name)),
        ],
    )


def _render_subcommands(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        if command is None or command.hidden:
            continue
        context = click.Context(command, parent, info_name=name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        help_records = (
            p.get_help_record(context) for p in command.params if isinstance(p, click.Option)
        )
        yield f"### {context.command_path}"
        yield f"```\n{usage}\n```"
        yield inspect.cleandoc(command.help or "")
        rows = ((render_inline_code(flags), text) for flags, text in filter(None, help_records))
        yield render_table(("Option", "What it does"), rows)
