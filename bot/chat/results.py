"""The typed result of a web request, stored in the transcript beside its question."""

from pydantic import BaseModel, Field

from adapters.web.transcript_store import TranscriptStore
from bot.chat.context import EventContext
from bot.telemetry.spans import get_current_trace_id
from crew.outcomes import Claim, Decision, Evidence


class RequestResult(BaseModel, frozen=True):
    """What the handler decided and created. Older records have no `reply` and no ids."""

    decision: Decision | None = Field(
        description="Null where no question was judged: a command, a plan, a limit or a failure."
    )
    reply: str = ""
    """Set only if the bot sends no message. A delivered reply is not stored a second time."""
    citations: tuple[Evidence, ...] = ()
    claims: tuple[Claim, ...] = ()
    approval: str | None = Field(None, description="The request that now waits for a reviewer.")
    ticket: str | None = Field(None, description="The ticket that people have been given.")
    draft: str | None = Field(None, description="A preview that waits for the asker to send it.")
    trace: str | None = None


class ResultWriter:
    def __init__(self, transcripts: TranscriptStore) -> None:
        self._transcripts = transcripts

    async def save_result(self, context: EventContext, result: RequestResult) -> None:
        """Store `result` with the current trace id, replacing any earlier one for the event.

        Call it before the reply is enqueued, so that whoever sees the reply finds its result.
        Only a message has a result: later steps of its request leave it unchanged.
        """
        event = context.event
        if context.capabilities.shows_grounds and event.kind == "message" and event.message:
            result = result.model_copy(update={"trace": get_current_trace_id() or "0" * 32})
            await self._transcripts.set_message_metadata(
                event.conversation.chat, event.message, result.model_dump_json()
            )
