"""Classifies whether a message is addressed to the bot, and tracks who talks to it in a thread."""

from dataclasses import dataclass
from typing import Literal

from adapters.core.events import MessageReceived
from bot.auth.access import AccessControl
from bot.chat.context import EventContext
from bot.storage.chat_store import MULTIPLE_PARTICIPANTS, ChatState, ChatStore

Addressing = Literal["addressed", "paused", "unaddressed", "ignored"]
"""`paused` is a follow-up in a paused chat. `unaddressed` is answered only with confidence."""


@dataclass(frozen=True)
class AddressingTracker:
    chats: ChatStore
    access: AccessControl

    async def classify_and_track_message(
        self, context: EventContext, message: MessageReceived, state: ChatState
    ) -> Addressing:
        """In its own thread the bot needs no mention, until a second user writes there."""
        chats, conversation, sender_id = self.chats, message.conversation, message.sender.id
        is_in_own_thread = context.is_in_own_thread
        if message.addressed:
            if is_in_own_thread and not conversation.is_private:
                await chats.set_thread_participant(conversation, sender_id)
            return "addressed"
        participant = await chats.get_thread_participant(conversation) if is_in_own_thread else None
        if participant == sender_id and not message.to_others:
            return "paused" if state.paused else "addressed"
        if participant is not None:
            await chats.set_thread_participant(conversation, MULTIPLE_PARTICIPANTS)
        if message.to_others:
            return "ignored"
        if participant is not None:
            return "unaddressed"
        # A reply in a thread without the bot is addressed to the thread's author.
        is_thread_reply = is_in_own_thread and conversation.thread != message.message
        answers_all = self.access.get_chat_mode(conversation, state) == "all"
        return "unaddressed" if answers_all and not is_thread_reply else "ignored"

    async def join_thread(self, context: EventContext) -> None:
        """Make the requester the thread's participant, unless it has one."""
        conversation = context.event.conversation
        if context.is_in_own_thread and not await self.chats.get_thread_participant(conversation):
            await self.chats.set_thread_participant(conversation, context.requester.id)
