"""Commands that request an answer, a plan, an action or a ticket."""

import re
from dataclasses import dataclass, replace

from adapters.core.events import CommandReceived, MessageReceived
from adapters.core.replies import LabeledValue, Reply
from bot.chat.commands.arguments import ArgumentsError, parse_pairs
from bot.chat.commands.command import Command, CommandHandler, KnownNames
from bot.chat.confirmation import CaseSubmitter, summarize_reply
from bot.chat.context import EventContext
from bot.chat.emergency_handler import EmergencyHandler
from bot.chat.question_detection import has_question_prefix, is_question
from bot.chat.question_handler import QuestionHandler
from bot.storage.answer_store import build_answer_id
from crew.memory.conversations import ConversationMemory
from crew.outcomes import Proposal
from crew.tools.registry import ToolRegistry
from crew.tools.tool import ToolContext, ToolError
from workers.cases.formatting import build_error_reply
from workers.tickets.models import Handover

_REQUEST_PREFIX_PATTERN = re.compile(
    r"(?i)(add|analy[sz]e|ask|book|calculate|cancel|check|compare|compute|convert|count|create"
    r"|delete|draft|e?mail|explain|fetch|file|find|forward|get|give|i|list|log|look|make|notify"
    r"|open|please|raise|read|refund|remove|request|reset|run|search|send|show|submit|sum"
    r"|summari[sz]e|tell|update|work out|write)\b"
)


@dataclass(frozen=True)
class RequestCommands:
    questions: QuestionHandler
    emergencies: EmergencyHandler
    submitter: CaseSubmitter
    tools: ToolRegistry
    conversations: ConversationMemory

    @property
    def handlers(self) -> dict[str, CommandHandler]:
        return {
            "ask": self._handle_ask,
            "do": self._handle_do,
            "plan": self._handle_plan,
            "person": self._handle_person,
        }

    async def _handle_ask(self, context: EventContext, question: str) -> None:
        attachments = (
            context.event.attachments if isinstance(context.event, MessageReceived) else ()
        )
        if question or attachments:
            await self.questions.answer_question(context, question, attachments)
        else:
            # Telegram's menu sends a command as soon as it is tapped.
            example = f"{context.capabilities.command_prefix}ask When are you open?"
            await context.send_reply(f"Write your question after the command, as in `{example}`")

    async def _handle_plan(self, context: EventContext, request: str) -> None:
        if not request:
            await context.send_reply("Write the request after `plan`.")
            return
        await self.questions.preview_plan(context, request)

    async def _handle_do(self, context: EventContext, text: str) -> None:
        requester = context.requester
        if not text:
            await context.send_reply(self._render_tool_list(context))
            return
        name, pairs, *_ = [*text.split(maxsplit=1), ""]
        try:
            arguments = self.tools.validate_arguments(name, parse_pairs(pairs), requester)
            if self.tools.get_tool(name).read_only:
                tool_context = ToolContext(requester, build_answer_id(context.event))
                result = await self.tools.run_read_only_tool(name, arguments, tool_context)
                await context.send_reply(Reply(facts=(LabeledValue(label=name, value=result),)))
                return
        except (ArgumentsError, ToolError) as error:
            await context.send_reply(build_error_reply(error))
            return
        proposal = Proposal(
            reply="", tool=name, arguments=arguments, reason="Requested with the do command."
        )
        await self.submitter.submit_request(context, proposal)

    def _render_tool_list(self, context: EventContext) -> Reply:
        facts = []
        for tool in self.tools.list_available_tools(context.requester):
            names = tool.arguments.model_json_schema().get("properties", {})
            usage = " ".join(["do", tool.name, *(f"{name}=…" for name in names)])
            facts.append(LabeledValue(label=usage, value=tool.description))
        return (
            Reply(title="Tools", facts=tuple(facts))
            if facts
            else Reply(markdown="No tool is open to you here.")
        )

    async def _handle_person(self, context: EventContext, text: str) -> None:
        if isinstance(context.event, CommandReceived) and context.event.message is None:
            context = replace(context, is_confidential=True)
        if text and await self.emergencies.handle_if_emergency(context, text):
            return
        history = await self.conversations.load_history(
            context.memory_key, context.requester.collections
        )
        questions = [turn.text for turn in history.turns if turn.role == "user"]
        replies = [turn.text for turn in history.turns if turn.role == "assistant"]
        handover = Handover(
            question_id=build_answer_id(context.event),
            question=text or (questions[-1] if questions else "(no question yet)"),
            reason="They asked for a person.",
            summary=summarize_reply(replies[-1]) if replies else "",
        )
        await self.submitter.submit_ticket(context, handover)


def _is_tool_invocation(names: KnownNames, text: str) -> bool:
    if not text or re.match(r"[\w-]+\s+\w+=", text):
        return True
    return text.split()[0] in names.tools and not is_question(text)


def _has_text(_: KnownNames, text: str) -> bool:
    return bool(text)


def _is_plan_request(names: KnownNames, text: str) -> bool:
    """A request must follow. In "plan a sabbatical" the first word belongs to the question."""
    is_command = bool(_REQUEST_PREFIX_PATTERN.match(text)) or text.partition(" ")[0] in names.tools
    return has_question_prefix(text) or (is_command and not is_question(text))


def _is_escalation_request(_: KnownNames, text: str) -> bool:
    """In "person in charge of billing?" the first word belongs to the question."""
    return not text or bool(re.match(r"(?i)(i|my|we|please)\b", text)) or has_question_prefix(text)


ASK_COMMAND = Command(
    "ask",
    "Ask a question",
    "QUESTION",
    requires_access=True,
    accepts_arguments=_has_text,
)
COMMANDS = (
    ASK_COMMAND,
    Command(
        "do",
        "Request an action, or list the tools",
        "[TOOL key=value …]",
        requires_access=True,
        accepts_arguments=_is_tool_invocation,
    ),
    Command(
        "plan",
        "Show the steps of a request without taking them",
        "REQUEST",
        requires_access=True,
        accepts_arguments=_is_plan_request,
    ),
    Command(
        "person",
        "Hand your question to a person",
        "[QUESTION]",
        requires_access=True,
        accepts_arguments=_is_escalation_request,
    ),
)
