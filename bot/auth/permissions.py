"""The effective permissions of a grant under the current policy. A scope alone is not enough."""

from dataclasses import dataclass
from functools import cached_property

from adapters.core.events import Conversation, PlatformUser
from adapters.web.transcript_store import PLATFORM
from bot.auth.credentials import SCOPE_GROUPS, Credential, Grant, Scope
from bot.config.policy import Policy
from workers.cases.roles import is_listed


@dataclass(frozen=True)
class Permissions:
    grant: Grant
    policy: Policy

    @cached_property
    def collections(self) -> tuple[str, ...]:
        granted = self.grant.collections
        return tuple(name for name in self.policy.collections if granted is None or name in granted)

    @property
    def collection_filter(self) -> tuple[str, ...] | None:
        """The readable collections, or None if all of them are."""
        return None if len(self.collections) == len(self.policy.collections) else self.collections

    @cached_property
    def user(self) -> PlatformUser:
        scopes = self.grant.scopes
        return PlatformUser(
            id=self.grant.person,
            name=self.grant.person.partition(":")[2],
            groups=tuple(group for scope, group in SCOPE_GROUPS.items() if scope in scopes),
            collections=self.collections,
            may_review="review" in scopes,
            may_administer="admin" in scopes,
            inviters=self.grant.list_inviters(),
            holder_since=self.grant.holder_since,
            is_program=isinstance(self.grant, Credential) and self.grant.kind == "token",
        )

    def get_denial_reason(self, scope: Scope) -> str | None:
        """Return why `scope` is denied and how to fix it, or None if it is allowed."""
        if scope not in self.grant.scopes:
            return f"This token does not have the {scope} scope."
        if scope not in SCOPE_GROUPS:
            return None
        is_review = scope == "review"
        if is_listed(self.user, self.policy.reviewers if is_review else self.policy.admins):
            return None
        role, setting = (
            ("a reviewer", "approvals.reviewers") if is_review else ("an admin", "admins")
        )
        return (
            f'{self.user.id} is not listed as {role}. Add "{self.user.id}" to {setting} in '
            f'deskcrew.toml, or "{SCOPE_GROUPS[scope]}" for everyone with the {scope} scope, '
            "and restart."
        )

    @property
    def review_channels(self) -> tuple[str, ...]:
        """The web channels that receive cards for this reviewer.

        A channel mixes the cards of every collection, so it requires all of them. Other reviewers
        use the approval and ticket lists, which are filtered per item.
        """
        if self.get_denial_reason("review") or self.collection_filter is not None:
            return ()
        approvals = self.policy.approvals
        tickets = self.policy.tickets.copy_with_defaults(approvals)
        rules = [
            (rule.channel, rule.reviewers)
            for rule in (approvals, *map(approvals.resolve_tool_policy, approvals.tools))
        ]
        rules.append((tickets.channel, tickets.reviewers or ()))
        chats = {
            Conversation.from_chat_id(channel)
            for channel, ids in rules
            if channel and is_listed(self.user, ids)
        }
        return tuple(sorted(chat.chat for chat in chats if chat.platform == PLATFORM))
