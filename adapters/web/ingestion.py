"""Converts web chat input to events, in the gateway process that serves the HTTP request."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence

from adapters.core.events import Attachment, ButtonPressed, Event, MessageReceived, PlatformUser
from adapters.web.messages import Message, MessageBody
from adapters.web.transcript_store import PLATFORM, TranscriptStore, build_conversation


class EventIngestor:
    """The caller must have checked that `user` may access `chat`."""

    def __init__(
        self, transcripts: TranscriptStore, enqueue_event: Callable[[Event], Awaitable[None]]
    ) -> None:
        self._transcripts = transcripts
        self._enqueue_event = enqueue_event

    async def ingest_message(
        self, user: PlatformUser, chat: str, text: str, attachments: Sequence[Attachment] = ()
    ) -> MessageReceived:
        message_id = secrets.token_hex(12)
        body = MessageBody(text=text, files=tuple(attachment.name for attachment in attachments))
        await self._transcripts.record_permissions(chat, user)
        await self._transcripts.write_message(
            chat, Message(id=message_id, author="person", body=body)
        )
        event = MessageReceived(
            id=f"{PLATFORM}:{message_id}",
            sender=user,
            conversation=build_conversation(chat),
            message=message_id,
            text=text,
            attachments=tuple(attachments),
        )
        await self._enqueue_event(event)
        return event

    async def ingest_button_press(
        self,
        user: PlatformUser,
        chat: str,
        message_id: str,
        action: str,
        values: Mapping[str, str],
    ) -> bool:
        """Return False unless `message_id` is visible to `user` and has a button with `action`."""
        transcript = await self._transcripts.read_transcript(chat, user.id)
        button_lists = (
            message.body.buttons for message in transcript.messages if message.id == message_id
        )
        button = next(
            (button for button in next(button_lists, ()) if button.action == action), None
        )
        if button is None:
            return False
        input_names = {field.name for field in button.form.inputs} if button.form else set()
        conversation = build_conversation(chat)
        if conversation.is_private:
            await self._transcripts.record_permissions(chat, user)
        await self._enqueue_event(
            ButtonPressed(
                id=f"{PLATFORM}:{secrets.token_hex(12)}",
                sender=user,
                conversation=conversation,
                message=message_id,
                action=action,
                values={name: value for name, value in values.items() if name in input_names},
            )
        )
        return True
