"""Parses text into a command invocation, and runs the command's handler."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from adapters.core.events import MessageReceived
from adapters.core.replies import Reply
from bot.chat.commands.command import Command, CommandHandler, Invocation, KnownNames
from bot.chat.commands.registry import COMMANDS, HELP_COMMAND
from bot.chat.commands.requests import ASK_COMMAND
from bot.chat.context import EventContext
from bot.chat.question_detection import is_question
from crew.tools.registry import ToolRegistry

_PERSON = (
    r"(an? )?(real |actual |live )?(human( being| agent)?|person|agent|operator|representative)"
)
_PERSON_REQUESTS = (
    r"(i (just |really )?(want|need|would like) to |i['’]d like to |(can|could|may) i |let me )?"
    rf"(please )?(talk|speak|chat) (to|with) ({_PERSON}|some(one|body)( real)?)",
    r"(i (just |really )?(want|need|would like)|i['’]d like|(can|could|may) i (get|have)|need|"
    r"((can|could) you )?(please )?((get|give) me|(connect|transfer|put) me (through )?(to|with)))"
    rf" {_PERSON}( to (help( me)?|talk to))?",
    r"(a )?((real |live )?human|(real|live) (person|agent))|i need human (help|support)",
    r"ich (brauche einen menschen|(möchte|will) mit einem (menschen|mitarbeiter) (sprechen|reden))",
    r"(quiero|necesito) (hablar con )?(una persona|un humano|un agente)",
    r"je (veux|voudrais) parler à (un humain|une personne|quelqu['’]un|un conseiller)",
    r"(quero|preciso) falar com (uma pessoa|um humano|um atendente)",
    r"(voglio|vorrei) parlare con (una persona|un operatore)",
    r"(我要|请)?(转人工|人工客服)",
)
_ALIAS_PATTERNS = {
    "help": re.compile(r"(?i)help[.!?]+"),
    "person": re.compile(
        r"(?i)((hi|hello|hey|ok|no|sorry|please)[,.!]? )*"
        rf"({'|'.join(_PERSON_REQUESTS)})(,? (please|now|instead|thanks))*[.!?。！]*"
    ),
}
_COMMANDS_BY_NAME = {command.name: command for command in COMMANDS}
_UNKNOWN_COMMAND = Command("", "", accepts_arguments=lambda *_: False)


@dataclass(frozen=True)
class CommandDispatcher:
    handlers: Mapping[str, CommandHandler]
    """By command name, for every command except `help`."""
    tools: ToolRegistry
    collection_names: Collection[str]

    def parse_slash_command(self, context: EventContext, text: str) -> Invocation:
        """Parse a platform's native command. A question without a command name means `ask`."""
        invocation = self._parse_invocation(context, text)
        if invocation.command is _UNKNOWN_COMMAND and invocation.arguments and is_question(text):
            return Invocation(ASK_COMMAND, text.strip(), has_valid_arguments=True)
        return invocation

    def parse_message_command(self, context: EventContext, text: str) -> Invocation | None:
        """Parse a message to the bot. Return None unless `text` is unambiguously a command."""
        if code_span := re.fullmatch(r"`([^`]+)`", text):  # As copied from the output of `help`.
            text = code_span[1]
        aliases = (name for name, pattern in _ALIAS_PATTERNS.items() if pattern.fullmatch(text))
        text = next(aliases, text)
        slash = re.match(r"/(deskcrew\b\s*)?", text)
        # Without the bot's name, a question may begin with a path, such as /etc/hosts.
        has_bot_name = bool(slash and slash[1])
        parse_text = self.parse_slash_command if has_bot_name else self._parse_invocation
        invocation = parse_text(context, text[slash.end() :] if slash else text)
        event = context.event
        if isinstance(event, MessageReceived) and (event.attachments or event.forwarded):
            return invocation if invocation.command is ASK_COMMAND else None
        if invocation.command is _UNKNOWN_COMMAND:
            return invocation if has_bot_name else None
        return invocation if slash or invocation.has_valid_arguments else None

    async def run_command(self, context: EventContext, invocation: Invocation) -> None:
        command = invocation.command
        if command is HELP_COMMAND:
            await context.send_reply(_render_help(context))
        elif command is _UNKNOWN_COMMAND:
            await context.send_reply(_render_help(context, "I don't know that command. "))
        elif command.admin_only and not context.is_admin:
            await context.send_reply(
                f"Only an admin can use `{command.name}`. Your id is `{context.requester.id}`."
            )
        elif command.requires_access or invocation.has_valid_arguments:
            await self.handlers[command.name](context, invocation.arguments)
        else:
            usage = _format_usage(context, command)
            names = ", ".join(f"`{name}`" for name in context.administered_collections)
            hint = f" The collections are {names}." if "COLLECTION" in usage else ""
            await context.send_reply(f"That command is written `{usage}`.{hint}")

    def _parse_invocation(self, context: EventContext, text: str) -> Invocation:
        name, arguments, *_ = [*text.strip().split(maxsplit=1), "", ""]
        command = _COMMANDS_BY_NAME.get(name.lower() or "help", _UNKNOWN_COMMAND)
        known_names = KnownNames(
            tools={tool.name for tool in self.tools.tools},
            collections=self.collection_names,
            administered_collections=context.administered_collections,
        )
        return Invocation(command, arguments, command.accepts_arguments(known_names, arguments))


def _format_usage(context: EventContext, command: Command) -> str:
    return f"{context.capabilities.command_prefix}{command.name} {command.arguments}".strip()


def _render_help(context: EventContext, preface: str = "") -> Reply:
    lines = [
        f"- `{_format_usage(context, command)}`: {command.summary}"
        for command in COMMANDS
        if context.is_admin or not command.admin_only
    ]
    markdown = "\n".join(
        [f"{preface}Ask me a question, and I answer from the documents with my sources.\n", *lines]
    )
    footer = "Each command also works after a mention, and in a direct message."
    return Reply(markdown=markdown, footer=footer)
