"""The current rights of accounts, which may differ from those stored in a case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from adapters.core.events import Conversation, PlatformUser


@dataclass(frozen=True)
class Accounts:
    """A snapshot of the web accounts. Chat accounts get their rights from the settings alone."""

    grants: Mapping[str, Sequence[PlatformUser]] = field(default_factory=dict)
    """By account id, one per unexpired session or token. Empty for an account that has none."""
    revoked_at: Mapping[str, float] = field(default_factory=dict)
    """By account id, when it was last revoked or given to another holder."""

    def get_current_grants(self, user: PlatformUser) -> Sequence[PlatformUser]:
        """Return the stored `user` once per current credential, with that credential's rights."""
        grants = self.grants.get(user.id, (user,))
        return [grant for grant in grants if grant.holder_since == user.holder_since]

    def is_revoked_since(self, account_id: str, timestamp: float) -> bool:
        return self.revoked_at.get(account_id, 0) > timestamp


class Directory(Protocol):
    async def load_accounts(self) -> Accounts: ...

    async def get_collections(
        self, user: PlatformUser, conversation: Conversation
    ) -> frozenset[str]:
        """Return the collections that `user` may read privately in `conversation`."""

    async def is_audience_known(self, chat_id: str) -> bool: ...
