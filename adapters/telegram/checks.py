"""Telegram checks for `deskcrew doctor`. They never poll, so a running bot is unaffected."""

from collections.abc import Sequence

from aiogram.enums import ChatType
from aiogram.methods import GetChatMember, GetMe, GetWebhookInfo
from aiogram.types import (
    BotFullInfo,
    ChatMemberAdministrator,
    ChatMemberMember,
    ChatMemberRestricted,
)

from adapters.core.errors import PlatformError
from adapters.core.protocols import CheckResult
from adapters.telegram.client import WEBHOOK_CONFLICT_MESSAGE, TelegramClient
from adapters.telegram.methods import ChatInfo, GetChat
from adapters.telegram.settings import TelegramSettings

_PRIVACY_MODE_MESSAGE = (
    "On: in groups the bot sees only replies to it, and commands with its name, as in /ask@{bot}. "
    "For more, make it a group admin, or use /setprivacy at @BotFather and add it again."
)


async def check_telegram(settings: TelegramSettings, chats: Sequence[str]) -> list[CheckResult]:
    try:
        async with TelegramClient(settings) as client:
            bot_user = await client.call_method(GetMe())
            webhook = (await client.call_method(GetWebhookInfo())).url
            privacy = _PRIVACY_MODE_MESSAGE.format(bot=bot_user.username)
            if bot_user.can_read_all_group_messages:
                privacy = "Off: it sees every message."
            return [
                CheckResult(
                    subject="Telegram token", ok=True, detail=f"Signed in as @{bot_user.username}."
                ),
                CheckResult(
                    subject="Telegram webhook",
                    ok=not webhook,
                    detail=WEBHOOK_CONFLICT_MESSAGE
                    if webhook
                    else "None is set, so polling works.",
                ),
                CheckResult(subject="Telegram privacy mode", ok=True, detail=privacy),
                *[await _check_chat(client, bot_user, chat) for chat in chats],
            ]
    except PlatformError as error:
        return [CheckResult(subject="Telegram token", ok=False, detail=str(error))]


async def _check_chat(client: TelegramClient, bot_user: BotFullInfo, chat: str) -> CheckResult:
    subject = f"telegram:{chat}"
    try:
        chat_info = await client.call_method(GetChat(chat_id=chat))
        if chat_info.type == ChatType.PRIVATE:
            return CheckResult(subject=subject, ok=True, detail="A private chat.")
        member = await client.call_method(GetChatMember(chat_id=chat, user_id=bot_user.id))
    except PlatformError as error:
        hint = "Add the bot to the group" if chat.startswith("-") else "They must press Start once"
        return CheckResult(subject=subject, ok=False, detail=f"{error} ({hint}, and check the id.)")
    if not _can_post(member, chat_info):
        detail = f"The bot may not post in {chat_info.title}. Add it, and let it send messages."
        return CheckResult(subject=subject, ok=False, detail=detail)
    receives_all = bot_user.can_read_all_group_messages or isinstance(
        member, ChatMemberAdministrator
    )
    visibility = "every message" if receives_all else "only commands and replies (privacy mode)"
    return CheckResult(
        subject=subject, ok=True, detail=f"{chat_info.title}: the bot sees {visibility}."
    )


def _can_post(member: object, chat: ChatInfo) -> bool:
    match member:
        case ChatMemberAdministrator():
            return chat.type != ChatType.CHANNEL or bool(member.can_post_messages)
        case ChatMemberRestricted():
            return member.is_member and member.can_send_messages
        case ChatMemberMember():
            return chat.permissions is None or chat.permissions.can_send_messages
    return False
