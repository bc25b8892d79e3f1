"""Revokes credentials with the effects on open cases, and prepares a used name for reassignment."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.core.events import Conversation, PlatformUser
from adapters.web.transcript_store import PLATFORM, TranscriptStore
from bot.auth.credentials import CredentialStore
from bot.chat.erasure import UserDataStore


@dataclass(frozen=True)
class Revoker:
    redis: Redis
    memory_stores: Sequence[UserDataStore]
    """The stores whose content a user can read back."""
    apply_current_rights: Callable[[], Awaitable[None]]

    async def revoke_credentials(
        self, ids: Sequence[str], actor: PlatformUser, *, account_id: str | None = None
    ) -> None:
        """Revoke the credentials `ids` and, if `account_id` is set, all of that account's."""
        await CredentialStore(self.redis).revoke_with_issued_links(
            *ids, actor=actor, account_id=account_id
        )
        await self.apply_current_rights()

    async def erase_previous_holder(self, account_id: str) -> None:
        """Erase the data that a new user of `account_id` could otherwise read."""
        no_conversation = Conversation(platform=PLATFORM, chat="")
        await TranscriptStore(self.redis).delete_user_data(account_id, no_conversation)
        for store in self.memory_stores:
            await store.delete_user_data(account_id)
