"""The `[approvals]` and `[tickets]` tables."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from adapters.qualified_ids import QualifiedId

_MINUTES_PER_YEAR = 366 * 24 * 60


Minutes = Annotated[float, Field(gt=0, le=_MINUTES_PER_YEAR)]
Quorum = Annotated[int, Field(ge=1, le=10)]


class ToolPolicy(BaseModel, frozen=True, extra="forbid"):
    """One `[approvals.tools.NAME]` table. Omitted keys default to those of `[approvals]`."""

    channel: QualifiedId | None = Field(None, description="The chat that gets this tool's cards.")
    reviewers: tuple[QualifiedId, ...] | None = Field(
        None, description="Who may approve this tool. Replaces the general list."
    )
    required: Quorum | None = Field(None, description="How many distinct people must approve it.")
    self_approval: bool | None = Field(
        None, description="Whether a reviewer may approve their own request for it."
    )
    editor_approval: bool | None = Field(
        None, description="Whether a reviewer may approve their own edit of its arguments."
    )
    expire_minutes: Minutes | None = Field(None, description="When its requests expire.")
    remind_minutes: Minutes | None = Field(None, description="When its reviewers are reminded.")


class ApprovalSettings(BaseModel, frozen=True, extra="forbid"):
    channel: QualifiedId | None = Field(
        None, description="The chat that gets the cards. It may be on any platform."
    )
    reviewers: tuple[QualifiedId, ...] = Field(
        (), description="People, Slack groups and Discord roles who may approve. Empty: nobody."
    )
    required: Quorum = Field(1, description="How many distinct people must approve.")
    self_approval: bool = Field(
        False, description="Whether a reviewer may approve their own request."
    )
    editor_approval: bool = Field(
        True, description="Whether a reviewer may approve arguments that they edited."
    )
    expire_minutes: Minutes = Field(24 * 60, description="When an undecided request expires.")
    remind_minutes: Minutes = Field(
        60, description="When the channel is reminded, once, of an undecided request."
    )
    attempts: int = Field(
        4, ge=1, le=10, description="Attempts at a tool that honours its idempotency key."
    )
    keep_days: int = Field(
        90, ge=1, le=3660, description="How long a closed request is kept. The audit log stays."
    )
    same_person: tuple[tuple[QualifiedId, ...], ...] = Field(
        (), description="Lists of accounts that belong to one person, and so count as one."
    )
    different_people: tuple[tuple[QualifiedId, ...], ...] = Field(
        (),
        description="Lists of accounts in which each belongs to a different person. Needed for "
        "reviewers on different platforms, and for accounts linked by an invitation or a token.",
    )
    tools: dict[str, ToolPolicy] = Field({}, description="Other rules for single tools, by name.")

    @field_validator("same_person")
    @classmethod
    def _require_unique_accounts(
        cls, account_groups: tuple[tuple[str, ...], ...]
    ) -> tuple[tuple[str, ...], ...]:
        accounts = [account for group in account_groups for account in group]
        if repeated := sorted({account for account in accounts if accounts.count(account) > 1}):
            raise ValueError(f"list each account once; repeated: {', '.join(repeated)}")
        return account_groups

    @model_validator(mode="after")
    def _validate_different_people(self) -> Self:
        for accounts in self.different_people:
            if len(set(map(self.get_canonical_account, accounts))) < len(accounts):
                raise ValueError(
                    f"different_people lists one person twice in {list(accounts)}; "
                    "compare it with same_person"
                )
        return self

    def are_different(self, first_id: str, second_id: str) -> bool:
        """Return whether the settings declare that these accounts belong to two people."""
        pair = {self.get_canonical_account(first_id), self.get_canonical_account(second_id)}
        # Each list in `same_person` is one person, so two of its lists are two people.
        declared = (*self.different_people, [ids[0] for ids in self.same_person if ids])
        return len(pair) > 1 and any(
            pair <= set(map(self.get_canonical_account, ids)) for ids in declared
        )

    def resolve_tool_policy(self, tool: str) -> ApprovalSettings:
        """Return these settings with the overrides of `tools[tool]` applied."""
        rules = self.tools.get(tool)
        return self.model_copy(update=rules.model_dump(exclude_none=True)) if rules else self

    def get_canonical_account(self, account: str) -> str:
        """Return the first id of the `same_person` list that has `account`, or `account`."""
        return next((group[0] for group in self.same_person if account in group), account)


class TicketSettings(BaseModel, frozen=True, extra="forbid"):
    channel: QualifiedId | None = Field(
        None, description="The chat that gets the tickets. Default: `approvals.channel`."
    )
    reviewers: tuple[QualifiedId, ...] | None = Field(
        None, description="Who may work on tickets. Default: `approvals.reviewers`."
    )
    remind_minutes: Minutes = Field(
        60, description="The first reminder of an unclaimed ticket. Later gaps double, to 16 times."
    )
    urgent_remind_minutes: Minutes = Field(5, description="The same, for an urgent ticket.")
    idle_minutes: Minutes = Field(
        30, description="A claim lapses when its reviewer has not replied for this long."
    )
    office_hours: str = Field(
        "",
        max_length=300,
        description="Shown to the requester, such as `Mon to Fri, 9:00 to 17:00 CET`.",
    )
    keep_days: int = Field(90, ge=1, le=3660, description="How long a resolved ticket is kept.")

    def copy_with_defaults(self, approvals: ApprovalSettings) -> TicketSettings:
        """Return a copy whose unset `channel` and `reviewers` come from `approvals`."""
        reviewers = approvals.reviewers if self.reviewers is None else self.reviewers
        channel = self.channel or approvals.channel
        return self.model_copy(update={"channel": channel, "reviewers": reviewers})
