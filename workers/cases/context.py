"""The dependencies that all case services share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from redis.asyncio import Redis

from workers.cases.account_directory import Accounts, Directory
from workers.cases.audit import AuditLog
from workers.cases.redelivery import Redeliverer


@dataclass(frozen=True)
class CaseContext:
    redis: Redis
    audit: AuditLog
    redeliverer: Redeliverer
    get_readable_collections: Callable[[str], Awaitable[frozenset[str]]]
    """Returns the collections that a chat id may read."""
    clock: Callable[[], float]
    directory: Directory | None = None
    """If None, a stored `PlatformUser` keeps the rights that it was stored with."""

    async def load_accounts(self) -> Accounts:
        return await self.directory.load_accounts() if self.directory else Accounts()
