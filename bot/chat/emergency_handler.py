"""Detects emergencies in messages that do not reach the crew, such as rate-limited ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redis.asyncio import Redis

from bot.chat.context import EventContext
from bot.chat.outcome_handler import OutcomeHandler
from bot.storage.answer_store import build_answer_id
from crew.request import Request
from knowledge.text import truncate_middle

if TYPE_CHECKING:
    from crew.responder import Responder

# Floods and oversized messages take this path, so the classified text is bounded.
_MAX_CLASSIFIED_CHARACTERS = 2000
_TICKET_COOLDOWN_SECONDS = 60


@dataclass(frozen=True)
class EmergencyHandler:
    redis: Redis
    get_responder: Callable[[], Responder]
    outcomes: OutcomeHandler

    async def handle_if_emergency(self, context: EventContext, text: str) -> bool:
        """If `text` is an emergency, reply with advice, alert the reviewers and return True."""
        text = truncate_middle(text, _MAX_CLASSIFIED_CHARACTERS, " … ")
        request = Request(id=build_answer_id(context.event), asker=context.requester, question=text)
        emergency = await self.get_responder().detect_emergency(request)
        if emergency is None:
            return False
        if await self._acquire_ticket_slot(context):
            await self.outcomes.handle_outcome(context, text, emergency)
        else:
            await context.send_reply(emergency.reply, context.reply_destination)
        return True

    async def _acquire_ticket_slot(self, context: EventContext) -> bool:
        """Allow one ticket per cooldown and sender, and none for a sender without collections."""
        if not context.requester.collections:
            return False
        event = context.event
        key = f"deskcrew:rate:emergency:{event.sender.id}"
        await self.redis.set(key, event.id, ex=_TICKET_COOLDOWN_SECONDS, nx=True)
        return bool(await self.redis.get(key) == event.id)
