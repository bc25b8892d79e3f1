"""Converts Telegram updates to events, and stores them."""

from collections.abc import Sequence

from aiogram.enums import ChatType
from aiogram.types import BotFullInfo, CallbackQuery, Message, Update

from adapters.core.events import ButtonPressed, MessageReceived
from adapters.core.protocols import Host
from adapters.core.replies import Destination
from adapters.telegram.callback_queries import CallbackQueryResponder
from adapters.telegram.forms import FormPrompter
from adapters.telegram.parser import (
    PLATFORM,
    MessageParser,
    parse_conversation,
    parse_sender,
    parse_user,
)
from adapters.telegram.sender import MessageSender, build_direct_destination
from adapters.transport.background_tasks import BackgroundTasks


class EventListener:
    def __init__(
        self,
        host: Host,
        bot_user: BotFullInfo,
        sender: MessageSender,
        callback_responder: CallbackQueryResponder,
        tasks: BackgroundTasks,
    ) -> None:
        self._host = host
        self._sender = sender
        self._callback_responder = callback_responder
        self._parser = MessageParser(bot_user, host.commands)
        self._form_prompter = FormPrompter(host, sender, tasks)

    async def handle_updates(self, updates: Sequence[Update]) -> None:
        """Handle one update, or all updates of an album. Raise if the event cannot be stored."""
        if query := updates[0].callback_query:
            await self._handle_callback_query(query)
        elif album := [update.message for update in updates if update.message]:
            await self._handle_messages(album)

    async def _handle_messages(self, album: Sequence[Message]) -> None:
        first_message = album[0]
        if first_message.migrate_to_chat_id:
            await self._sender.migrate_chat(first_message.chat.id, first_message.migrate_to_chat_id)
        elif first_message.migrate_from_chat_id:
            await self._sender.migrate_chat(
                first_message.migrate_from_chat_id, first_message.chat.id
            )
        author = parse_sender(first_message)
        if author is None or await self._form_prompter.handle_prompt_reply(first_message, author):
            return
        event = self._parser.parse_messages(album)
        if event is None:
            return
        is_unaddressed = isinstance(event, MessageReceived) and not event.addressed
        if not is_unaddressed or await self._host.is_following(event.conversation):
            await self._host.enqueue_event(event)

    async def _handle_callback_query(self, query: CallbackQuery) -> None:
        if query.message is None or query.data is None:
            self._callback_responder.schedule_answer(query.id, delayed=False)
            return
        press = ButtonPressed(
            id=f"{PLATFORM}:click:{query.id}",
            sender=parse_user(query.from_user),
            conversation=parse_conversation(query.message),
            message=str(query.message.message_id),
            reply_token=query.id,
            action=query.data,
        )
        form = await self._host.get_form(query.data)
        if form is None:
            await self._host.enqueue_event(press)
            self._callback_responder.schedule_answer(
                query.id, delayed=not press.conversation.is_private
            )
            return
        self._callback_responder.schedule_answer(query.id, delayed=False)
        to = Destination.from_event(press)
        if query.message.chat.type == ChatType.CHANNEL:  # Channels do not allow replies.
            to = build_direct_destination(query.from_user.id)
        self._form_prompter.prompt_next_input(form, press, to)
