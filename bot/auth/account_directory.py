"""Implements the workers' account directory from the policy and the stored credentials."""

from redis.asyncio import Redis

from adapters.core.events import Conversation, PlatformUser
from bot.auth.access import AccessControl
from bot.auth.credentials import CredentialStore
from bot.auth.permissions import Permissions
from bot.config.policy import Policy
from bot.storage.chat_store import ChatStore
from workers.cases.account_directory import Accounts


class AccountDirectory:
    def __init__(self, redis: Redis, policy: Policy) -> None:
        self._credential_store = CredentialStore(redis)
        self._policy = policy
        self._chats = ChatStore(redis)
        self._access = AccessControl(policy, self._chats)

    async def load_accounts(self) -> Accounts:
        grants = {
            account_id: [Permissions(grant, self._policy).user for grant in account_grants]
            for account_id, account_grants in (await self._credential_store.load_grants()).items()
        }
        return Accounts(grants, await self._credential_store.load_revocation_times())

    async def get_collections(
        self, user: PlatformUser, conversation: Conversation
    ) -> frozenset[str]:
        private = conversation.model_copy(update={"audience": "private"})
        return frozenset(await self._access.get_allowed_collections(user, private))

    async def is_audience_known(self, chat_id: str) -> bool:
        return await self._chats.find_description(chat_id) is not None
