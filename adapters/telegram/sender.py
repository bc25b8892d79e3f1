"""Posts, edits and deletes Telegram messages.

A handle is `chat_id:message_id`, since message ids are per chat. A file's handle appends a digest
of its content.
"""

from contextlib import suppress
from hashlib import sha256

from aiogram.enums import ChatAction
from aiogram.methods import DeleteMessage, SendChatAction
from aiogram.types import (
    BufferedInputFile,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    ReplyParameters,
)

from adapters.core.errors import PlatformError, UndeliverableError
from adapters.core.events import Conversation, PlatformUser
from adapters.core.protocols import Host
from adapters.core.replies import Destination
from adapters.markdown.spans import File
from adapters.telegram.callback_queries import CallbackQueryResponder
from adapters.telegram.client import ChatMigratedError, TelegramClient
from adapters.telegram.methods import EditMessageText, SendDocument, SendMessage
from adapters.telegram.parser import PLATFORM, get_user_id
from adapters.telegram.rate_limiter import SendRateLimiter
from adapters.telegram.renderer import TelegramPart, TelegramText, escape_text

_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_ALERT_HANDLE = "alert"
"""Handle of a reply that was shown as an alert, and therefore has no message id."""
_NOTICE_TTL_SECONDS = 600
# MESSAGE_ID_INVALID is returned until the Bot API server has processed the deletion.
_MESSAGE_DELETED_ERRORS = ("message to edit not found", "MESSAGE_ID_INVALID")

_START_REQUIRED_NOTICE = (
    "This reply is for you alone, and I cannot write to you first. "
    "Open t.me/{bot}, press Start, then try again."
)
_ANONYMOUS_SENDER_NOTICE = (
    "This reply is private, and I cannot write to an anonymous admin or a channel. "
    "Try again from your own account."
)
_SENT_PRIVATELY_NOTICE = "I have replied in our private chat."


def build_direct_destination(user: int) -> Destination:
    return Destination(
        conversation=Conversation(platform=PLATFORM, chat=str(user), audience="private")
    )


class MessageSender:
    def __init__(
        self,
        client: TelegramClient,
        host: Host,
        rate_limiter: SendRateLimiter,
        callback_responder: CallbackQueryResponder,
        username: str,
    ) -> None:
        self._client = client
        self._host = host
        self._rate_limiter = rate_limiter
        self._callback_responder = callback_responder
        self._username = username
        # Not persisted: Telegram returns the new id for every call that uses the old one.
        self._migrated_chat_ids: dict[int, int] = {}

    async def post_message(self, to: Destination, part: TelegramPart) -> str:
        if to.only_for:
            return await self._post_private_message(to, to.only_for, part)
        return await self.send_to_chat(to, part)

    async def update_message(
        self, to: Destination, handle: str, part: TelegramPart, *, transient: bool
    ) -> str:
        if handle == _ALERT_HANDLE:
            return await self.post_message(to, part)
        chat, message_id, digest = _parse_handle(handle)
        if isinstance(part, File) and digest == _hash_file(part):
            return handle
        if transient and not self._rate_limiter.has_spare_capacity(chat):
            return handle
        if (
            isinstance(part, TelegramText)
            and not digest
            and await self._edit_message(chat, message_id, part)
        ):
            return handle
        replacement = await self.post_message(to, part)
        if isinstance(part, File) or digest:  # An edit cannot convert between text and file.
            with suppress(PlatformError):
                await self.delete_message(handle)
        return replacement

    async def delete_message(self, handle: str) -> None:
        if handle == _ALERT_HANDLE:
            return
        chat, message_id, digest = _parse_handle(handle)
        try:
            await self._client.call_method(DeleteMessage(chat_id=chat, message_id=message_id))
        except UndeliverableError:
            # Already deleted, or older than 48 hours, in which case it can only be edited.
            if not digest:
                await self._edit_message(chat, message_id, TelegramText("…"))

    async def send_to_chat(self, to: Destination, part: TelegramPart) -> str:
        """Send `part` publicly in `to.conversation`, following a migration to a supergroup."""
        chat = _parse_chat_id(to.conversation)
        reply_parameters = None
        # Message ids do not carry over to a migrated chat.
        if to.in_reply_to and chat not in self._migrated_chat_ids:
            reply_parameters = ReplyParameters(
                message_id=int(to.in_reply_to), allow_sending_without_reply=True
            )
        chat = self._migrated_chat_ids.get(chat, chat)
        await self._rate_limiter.wait_for_capacity(chat)
        try:
            sent_message = await self._client.call_method(
                _build_send_request(part, chat, _get_topic_id(to.conversation), reply_parameters)
            )
        except ChatMigratedError as migration:
            await self.migrate_chat(chat, migration.new_chat)
            return await self.send_to_chat(to, part)
        handle = f"{chat}:{sent_message.message_id}"
        return f"{handle}:{_hash_file(part)}" if isinstance(part, File) else handle

    async def send_typing_indicator(self, conversation: Conversation) -> None:
        chat = _parse_chat_id(conversation)
        await self._client.call_method(
            SendChatAction(
                chat_id=self._migrated_chat_ids.get(chat, chat),
                message_thread_id=_get_topic_id(conversation),
                action=ChatAction.TYPING,
            )
        )

    async def migrate_chat(self, old_chat: int, new_chat: int) -> None:
        if old_chat not in self._migrated_chat_ids:
            await self._host.migrate_chat(str(old_chat), str(new_chat))
            self._migrated_chat_ids[old_chat] = new_chat

    async def _send_unreachable_notice(self, to: Destination, recipient: PlatformUser) -> None:
        """Tell `recipient` how to enable private replies, once per request."""
        state_key = (
            f"unreachable:{recipient.id}:{to.conversation.chat}:{to.reply_token or to.in_reply_to}"
        )
        if to.conversation.is_private or await self._host.get_state(state_key):
            return
        notice = (
            _START_REQUIRED_NOTICE.format(bot=self._username)
            if get_user_id(recipient)
            else _ANONYMOUS_SENDER_NOTICE
        )
        if not await self._callback_responder.answer_query(to.reply_token, notice):
            notice_text = f"{recipient.name}: {notice}" if recipient.name else notice
            await self.send_to_chat(to, TelegramText(escape_text(notice_text)))
        await self._host.set_state(state_key, "told", _NOTICE_TTL_SECONDS)

    async def _edit_message(self, chat: int, message_id: int, text: TelegramText) -> bool:
        """Return False if the message was deleted or its chat has migrated."""
        await self._rate_limiter.wait_for_capacity(chat)
        request = EditMessageText(
            chat_id=chat,
            message_id=message_id,
            text=text.html,
            reply_markup=text.markup if isinstance(text.markup, InlineKeyboardMarkup) else None,
            link_preview_options=_NO_PREVIEW,
        )
        try:
            await self._client.call_method(request)
        except ChatMigratedError as migration:
            await self.migrate_chat(chat, migration.new_chat)
            return False
        except UndeliverableError as error:
            if (
                any(fragment in str(error) for fragment in _MESSAGE_DELETED_ERRORS)
                or chat in self._migrated_chat_ids
            ):
                return False
            if "message is not modified" not in str(error):
                raise
        return True

    async def _post_private_message(
        self, to: Destination, recipient: PlatformUser, part: TelegramPart
    ) -> str:
        alert = part.to_alert_text() if isinstance(part, TelegramText) else None
        if alert and await self._callback_responder.answer_query(to.reply_token, alert):
            return _ALERT_HANDLE
        try:
            user = get_user_id(recipient)
            if user is None:
                raise UndeliverableError("An anonymous sender has no private chat.")
            handle = await self.send_to_chat(build_direct_destination(user), part)
        except UndeliverableError:
            await self._send_unreachable_notice(to, recipient)
            raise
        await self._callback_responder.answer_query(to.reply_token, _SENT_PRIVATELY_NOTICE)
        return handle


def _build_send_request(
    part: TelegramPart, chat: int, topic: int | None, reply_parameters: ReplyParameters | None
) -> SendMessage | SendDocument:
    if isinstance(part, File):
        return SendDocument(
            chat_id=chat,
            message_thread_id=topic,
            reply_parameters=reply_parameters,
            document=BufferedInputFile(part.text.encode(), part.name),
        )
    return SendMessage(
        chat_id=chat,
        message_thread_id=topic,
        reply_parameters=reply_parameters,
        text=part.html,
        reply_markup=part.markup,
        link_preview_options=_NO_PREVIEW,
    )


def _hash_file(file: File) -> str:
    return sha256(f"{file.name}\n{file.text}".encode()).hexdigest()[:16]


def _parse_handle(handle: str) -> tuple[int, int, str | None]:
    chat, message_id, *digest = handle.split(":")
    return int(chat), int(message_id), digest[0] if digest else None


def _parse_chat_id(conversation: Conversation) -> int:
    try:
        return int(conversation.chat)
    except ValueError:
        raise UndeliverableError(f"{conversation.chat_id} is not a Telegram chat id.") from None


def _get_topic_id(conversation: Conversation) -> int | None:
    return int(conversation.thread) if conversation.thread else None
