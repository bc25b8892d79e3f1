"""The `invite` command, which issues a one-time sign-in link for the console."""

from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.core.replies import LabeledValue, Reply
from bot.auth.credentials import SCOPES
from bot.auth.invitations import (
    build_grant,
    create_invitation,
    find_ineffective_scopes,
    get_reused_name_warning,
)
from bot.chat.commands.command import Command, CommandHandler, KnownNames
from bot.chat.context import EventContext
from bot.config.settings import Settings
from workers.cases.formatting import format_timestamp


@dataclass(frozen=True)
class InviteCommand:
    redis: Redis
    settings: Settings

    @property
    def handlers(self) -> dict[str, CommandHandler]:
        return {"invite": self._handle_invite}

    async def _handle_invite(self, context: EventContext, text: str) -> None:
        name, *words = text.split()
        scopes = [scope for scope in SCOPES if scope == "chat" or scope in words]
        grant = build_grant(
            self.settings.policy, name, scopes, [word for word in words if word not in SCOPES]
        )
        credential, link = await create_invitation(
            self.settings, self.redis, context.event.sender, grant
        )
        name_warning = await get_reused_name_warning(self.redis, credential)
        warnings = filter(
            None, (name_warning, *find_ineffective_scopes(grant, self.settings.policy).values())
        )
        warning_facts = (LabeledValue(label="Note", value=warning) for warning in warnings)
        expiry = format_timestamp(credential.expires_at)
        reply = Reply(
            title=f"Invitation for {grant.person}",
            facts=(LabeledValue(label="Link", value=link), *warning_facts),
            footer=f"It works once, until {expiry}. Pass it on in private.",
        )
        await context.send_reply(reply, context.private_destination)


def _has_invite_arguments(names: KnownNames, text: str) -> bool:
    words = [] if text.endswith("?") else text.split()
    return bool(words) and set(words[1:]) <= {*SCOPES, *names.collections}


COMMANDS = (
    Command(
        "invite",
        "Get a one-time link to the console for someone",
        "NAME [review] [admin] [COLLECTION …]",
        admin_only=True,
        accepts_arguments=_has_invite_arguments,
    ),
)
