"""Routes each event to its handler, after the addressing and admission checks."""

from dataclasses import dataclass

from opentelemetry import trace

from adapters.core.events import (
    ActionFinished,
    ButtonPressed,
    CommandReceived,
    Event,
    MessageReceived,
)
from bot.chat.addressing import AddressingTracker
from bot.chat.button_handler import ButtonHandler
from bot.chat.commands.command import Invocation
from bot.chat.commands.dispatcher import CommandDispatcher
from bot.chat.commands.user_data import FORGET_ACTION_PREFIX, UserDataCommands
from bot.chat.context import ContextFactory, EventContext
from bot.chat.emergency_handler import EmergencyHandler
from bot.chat.question_detection import is_question
from bot.chat.question_handler import QuestionHandler
from bot.chat.rate_limits import RateLimiter
from bot.chat.ticket_relay import TicketRelay
from bot.storage.chat_store import ChatState, ChatStore
from workers.case_manager import CaseManager
from workers.cases.formatting import build_error_reply
from workers.errors import OperationRejectedError


@dataclass(frozen=True)
class EventRouter:
    contexts: ContextFactory
    chats: ChatStore
    addressing: AddressingTracker
    rate_limiter: RateLimiter
    cases: CaseManager
    buttons: ButtonHandler
    commands: CommandDispatcher
    user_data: UserDataCommands
    questions: QuestionHandler
    emergencies: EmergencyHandler
    relay: TicketRelay
    max_question_characters: int

    async def route_event(self, event: Event) -> None:
        """Handle `event`. Idempotent, because the inbox delivers at least once."""
        if isinstance(event, ButtonPressed) and self.cases.can_handle_action(event.action):
            await self.cases.handle_button_press(event)
            return
        context = await self.contexts.create_context(event)
        span = trace.get_current_span()
        span.set_attribute("deskcrew.collections", context.requester.collections)
        span.set_attribute("deskcrew.conversation", event.conversation.key)
        try:
            if isinstance(event, ButtonPressed):
                await self._route_button_press(context, event)
                return
            state = await self.chats.get_state(event.conversation.chat_id)
            match event:
                case ActionFinished() if reason := _get_unavailable_reason(context, state):
                    await context.send_reply(
                        f"I have not gone on with the remaining steps. {reason}"
                    )
                case ActionFinished():
                    await self.questions.resume_after_action(context, event)
                case CommandReceived():
                    invocation = self.commands.parse_slash_command(context, event.text)
                    await self._handle_addressed_event(context, event, invocation, state)
                case MessageReceived():
                    await self._route_message(context, event, state)
        except OperationRejectedError as error:
            await context.send_reply(build_error_reply(error))

    async def _route_button_press(self, context: EventContext, event: ButtonPressed) -> None:
        if event.action.startswith(FORGET_ACTION_PREFIX):
            await self.user_data.handle_forget_button(context, event)
        else:
            await self.buttons.handle_button_press(context, event)

    async def _route_message(
        self, context: EventContext, message: MessageReceived, state: ChatState
    ) -> None:
        text = message.text.strip()
        addressing = await self.addressing.classify_and_track_message(context, message, state)
        is_addressed = addressing == "addressed"
        invocation = self.commands.parse_message_command(context, text) if is_addressed else None
        result = await self.relay.relay_message(context, message, invocation, addressing)
        if result is None:
            return
        context = result.context
        if is_addressed:
            await self._handle_addressed_event(context, message, result.invocation, state)
        elif addressing == "paused":
            await self.emergencies.handle_if_emergency(context, text)
        elif (
            addressing == "unaddressed"
            and not _get_unavailable_reason(context, state)
            and len(text) <= self.max_question_characters
            and is_question(text)
            and not await self.rate_limiter.check_rate_limit(context.requester)
            and await self.questions.answer_if_confident(context, text)
        ):
            await self.addressing.join_thread(context)

    async def _handle_addressed_event(
        self,
        context: EventContext,
        event: MessageReceived | CommandReceived,
        invocation: Invocation | None,
        state: ChatState,
    ) -> None:
        """Always reply: with an answer, a command's output or the reason for a rejection."""
        text = event.text.strip()
        rejection = await self._check_admission(context, text, invocation, state)
        skips_moderation = rejection or (invocation and not invocation.has_valid_arguments)
        if skips_moderation and await self.emergencies.handle_if_emergency(context, text):
            return
        if rejection:
            await context.send_rejection(rejection)
        elif invocation:
            await self.commands.run_command(context, invocation)
        elif isinstance(event, MessageReceived):
            await self.questions.answer_question(context, text, event.attachments)

    async def _check_admission(
        self, context: EventContext, text: str, invocation: Invocation | None, state: ChatState
    ) -> str | None:
        """Count the request against the rate limits. Return the rejection message, if any."""
        # A flood must not prevent an admin from pausing the flooded chat.
        is_exempt = invocation is not None and invocation.command.admin_only and context.is_admin
        if not is_exempt and (
            reason := await self.rate_limiter.check_rate_limit(context.requester)
        ):
            return reason
        if len(text) > (limit := self.max_question_characters):
            return f"That is over {limit:,} characters. Shorten it, or attach a file."
        if invocation is None or invocation.command.requires_access:
            return _get_unavailable_reason(context, state)
        return None


def _get_unavailable_reason(context: EventContext, state: ChatState) -> str | None:
    """Return the rejection message if the chat is paused or the requester has no collection."""
    if state.paused:
        return "An admin has paused me in this chat."
    return None if context.requester.collections else context.no_access_message
