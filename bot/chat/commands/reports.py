"""Commands that report the bot's state, open cases, gaps and counts."""

from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.core.replies import LabeledValue, Reply
from adapters.queues.inbox import Inbox
from bot.auth.access import AccessControl
from bot.chat.commands.command import Command, CommandHandler, KnownNames
from bot.chat.context import EventContext
from bot.config.policy import Policy
from bot.storage import heartbeats
from bot.storage.chat_store import ChatStore
from workers.analytics.gaps import RETENTION_DAYS, GapStore, render_gaps
from workers.analytics.stats import MAX_RETENTION_DAYS, StatsStore
from workers.case_manager import CaseManager
from workers.cases.formatting import format_timestamp
from workers.indexing.formatting import format_counts, format_progress
from workers.indexing.requests import ReindexRequestStore
from workers.learned_answers.service import LearnedAnswerService

_DEFAULT_DAYS = 30


@dataclass(frozen=True)
class ReportCommands:
    redis: Redis
    policy: Policy
    chats: ChatStore
    access: AccessControl
    inbox: Inbox
    reindex_requests: ReindexRequestStore
    cases: CaseManager
    learned_answers: LearnedAnswerService
    gaps: GapStore
    stats: StatsStore

    @property
    def handlers(self) -> dict[str, CommandHandler]:
        return {
            "status": self._handle_status,
            "pending": self._handle_pending,
            "learned": self._handle_learned,
            "gaps": self._handle_gaps,
            "stats": self._handle_stats,
        }

    async def _handle_status(self, context: EventContext, _: str) -> None:
        requester, conversation = context.requester, context.event.conversation
        state = await self.chats.get_state(requester.chat)
        mode = "paused" if state.paused else self.access.get_chat_mode(conversation, state)
        lines = [
            f"You: `{requester.id}`" + (" (admin)" if context.is_admin else ""),
            f"This chat: `{requester.chat}`" + ("" if mode == "mention" else f" ({mode})"),
        ]
        if conversation.server:
            lines.append(f"This server: `{conversation.platform}:{conversation.server}`")
        records = await self.reindex_requests.get_last_reindexes(self.policy.collections)
        for name in requester.collections:
            if record := records.get(name):
                indexed_at = format_timestamp(record.finished_at)
                lines.append(f"`{name}`: indexed {indexed_at}, {format_counts(record.report)}")
            else:
                lines.append(f"`{name}`: not indexed yet")
        if not requester.collections:
            lines.append("No collection may be read here.")
        progress = await self.reindex_requests.get_progress()
        footer = (
            format_progress(progress)
            if progress and progress.collection in requester.collections
            else ""
        )
        facts: tuple[LabeledValue, ...] = ()
        if context.is_admin:
            errors = await heartbeats.get_component_errors(self.redis)
            # An error may contain a host name or a path, so a shared chat does not get it.
            is_private = (
                conversation.is_private or context.ephemeral_destination.only_for is not None
            )
            facts = tuple(
                LabeledValue(
                    label=component,
                    value=error if is_private else "Not well. Ask me in private for more.",
                )
                for component, error in errors.items()
                if error
            )
            running = (component for component, error in errors.items() if not error)
            lines.append(f"Running: {', '.join(running)}")
            lines.append(f"Messages in hand: {await self.inbox.count_pending_events()}")
        markdown = "\n".join(f"- {line}" for line in lines)
        await context.send_reply(
            Reply(title="Status", markdown=markdown, facts=facts, footer=footer)
        )

    async def _handle_pending(self, context: EventContext, _: str) -> None:
        reply = await self.cases.render_pending_cases(context.event.sender)
        await context.send_reply(reply, context.private_destination)

    async def _handle_learned(self, context: EventContext, page: str) -> None:
        await context.send_reply(
            await self.learned_answers.render_overview(context.event.sender, int(page or 1)),
            context.private_destination,
        )

    async def _handle_gaps(self, context: EventContext, text: str) -> None:
        days = min(int(text or _DEFAULT_DAYS), RETENTION_DAYS)
        topics = await self.gaps.list_topics(
            context.administered_collections,
            days,
            quote_private=context.event.conversation.is_private,
        )
        await context.send_reply(
            render_gaps(f"Gaps in {_format_period(days)}", topics), context.private_destination
        )

    async def _handle_stats(self, context: EventContext, text: str) -> None:
        if set(context.administered_collections) < self.policy.collections.keys():
            await context.send_reply(
                "These counts span every collection. The dashboard shows your own."
            )
            return
        days = min(int(text or _DEFAULT_DAYS), MAX_RETENTION_DAYS)
        counts = await self.stats.get_outcome_counts(days)
        markdown = (
            f"- Confirmed helpful: {counts.helpful}\n"
            f"- Unhelpful: {counts.unhelpful}\n"
            f"- Answered, no feedback: {counts.no_feedback}\n"
            f"- Declined: {counts.declined}\n"
            f"- Handed over: {counts.handed_over}"
        )
        await context.send_reply(
            Reply(title=f"Questions in {_format_period(days)}", markdown=markdown)
        )


def _format_period(days: int) -> str:
    return "the last day" if days == 1 else f"the last {days} days"


def _is_optional_number(_: KnownNames, text: str) -> bool:
    return not text or (text.isdecimal() and len(text) <= 4 and int(text) > 0)


COMMANDS = (
    Command("status", "Show your ids and the state of the documents"),
    Command("pending", "List open requests and tickets"),
    Command(
        "learned",
        "List, edit and remove learned answers",
        "[PAGE]",
        accepts_arguments=_is_optional_number,
    ),
    Command(
        "gaps",
        "Show what people asked that the documents lack",
        "[DAYS]",
        admin_only=True,
        accepts_arguments=_is_optional_number,
    ),
    Command(
        "stats",
        "Count how questions ended",
        "[DAYS]",
        admin_only=True,
        accepts_arguments=_is_optional_number,
    ),
)
