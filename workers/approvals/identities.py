"""Decides whether two accounts may belong to one person."""

from dataclasses import dataclass
from typing import Literal

from adapters.core.events import PlatformUser
from workers.cases.account_directory import Accounts
from workers.settings import ApprovalSettings


@dataclass(frozen=True)
class Conflict:
    """The reason why two accounts do not count as different people."""

    kind: Literal["same", "invited", "unverified"]
    account_ids: tuple[str, str]
    """The pair whose entry in `approvals.different_people` resolves the conflict."""

    @property
    def reason(self) -> str:
        first, second = self.account_ids
        if self.kind == "invited":
            return f"{first} and {second} are linked by an invitation or a token"
        return f"{first} and {second} are on different platforms"

    @property
    def remedy(self) -> str:
        first, second = self.account_ids
        return (
            f'If they are different people, ask an admin to add ["{first}", "{second}"] to the '
            "list approvals.different_people in deskcrew.toml and restart, then try again. "
            "Otherwise another reviewer must decide."
        )


@dataclass(frozen=True)
class Identities:
    settings: ApprovalSettings
    accounts: Accounts

    def find_conflict(
        self, voter: PlatformUser, other: PlatformUser, *, across_platforms: bool
    ) -> Conflict | None:
        """With `across_platforms`, accounts on two platforms conflict unless declared different."""
        identity = self.settings.get_canonical_account
        if identity(voter.id) == identity(other.id):
            return Conflict("same", (voter.id, other.id))
        if self.settings.are_different(voter.id, other.id):
            return None
        other_holders = set(map(identity, self._list_possible_holders(other)))
        for holder in self._list_possible_holders(voter):
            if identity(holder) in other_holders:
                return Conflict("invited", (voter.id, other.id if holder == voter.id else holder))
        shared_platforms = self._get_platforms(voter.id) & self._get_platforms(other.id)
        if across_platforms and not shared_platforms:
            return Conflict("unverified", (voter.id, other.id))
        return None

    def _list_possible_holders(self, user: PlatformUser) -> list[str]:
        """Return `user.id` and its transitive inviters, who could have kept the credential."""
        holders = [user.id]
        for holder in holders:
            grants = [user] if holder == user.id else []
            for grant in (*grants, *self.accounts.grants.get(holder, ())):
                for inviter in grant.inviters:
                    if self.settings.are_different(holder, inviter):
                        break
                    if inviter not in holders:
                        holders.append(inviter)
        return holders

    def _get_platforms(self, account_id: str) -> set[str]:
        aliases = (ids for ids in self.settings.same_person if account_id in ids)
        return {alias.partition(":")[0] for alias in next(aliases, (account_id,))}
