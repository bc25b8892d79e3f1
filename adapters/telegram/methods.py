"""Bot API methods that validate only the result fields in use.

aiogram rejects a whole result if one field is newer than its models, such as a reaction type. A
delivered message would then count as failed, and be resent indefinitely.
"""

from typing import Any, ClassVar

from aiogram import methods
from aiogram.types import MessageId
from pydantic import BaseModel


class ChatPermissions(BaseModel, frozen=True):
    can_send_messages: bool = False


class ChatInfo(BaseModel, frozen=True):
    id: int
    type: str
    title: str = ""
    first_name: str = ""
    last_name: str = ""
    permissions: ChatPermissions | None = None


class GetChat(methods.TelegramMethod[ChatInfo]):
    __returning__ = ChatInfo
    __api_method__ = "getChat"

    chat_id: str


class GetUpdates(methods.TelegramMethod[list[dict[str, Any]]]):
    """Returns raw updates, so that one that fails validation does not block the batch."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int
    allowed_updates: list[str] = ["message", "callback_query"]  # noqa: RUF012


class SendMessage(methods.SendMessage):
    __returning__: ClassVar[Any] = MessageId


class SendDocument(methods.SendDocument):
    __returning__: ClassVar[Any] = MessageId


class EditMessageText(methods.EditMessageText):
    __returning__: ClassVar[Any] = MessageId
