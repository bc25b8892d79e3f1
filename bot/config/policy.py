"""The contents of `deskcrew.toml`."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, model_validator

from adapters.qualified_ids import QualifiedId
from bot.config.console_settings import ConsoleSettings
from crew.memory.settings import MemorySettings
from crew.moderation.settings import ModerationSettings
from crew.settings import LimitSettings, ModelSettings, VoiceSettings
from crew.tools.settings import ToolsSettings
from crew.verifier.settings import VerifierSettings
from knowledge.settings import SearchSettings
from knowledge.sources import scope
from knowledge.sources.settings import CollectionSettings
from workers.settings import ApprovalSettings, TicketSettings, ToolPolicy

DEFAULT_COLLECTION = scope.DEFAULT_COLLECTION
SAMPLE_COLLECTION = "sample"


ChatMode = Literal["mention", "all"]
CollectionName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$")]


class Limits(LimitSettings, frozen=True):
    person_per_minute: int = Field(default=20, ge=1, description="Requests from one person.")
    chat_per_minute: int = Field(default=120, ge=1, description="Requests in one chat.")
    question_characters: int = Field(default=20_000, ge=1, description="The longest question.")
    at_once: int = Field(default=256, ge=1, description="Concurrent messages per desk.")
    waiting: int = Field(
        default=5_000, ge=1, description="Past this backlog, users are told that the bot is busy."
    )


class Policy(BaseModel, frozen=True, extra="forbid"):
    admins: tuple[QualifiedId, ...] = Field(
        default=(), description="People, Slack groups and Discord roles. Empty means nobody."
    )
    collections: dict[CollectionName, CollectionSettings] = Field(
        default={}, description="Sets of documents. Full Slack members may read `default`."
    )
    access: dict[QualifiedId, tuple[str, ...]] = Field(
        default={}, description="A chat, server, person or group, and its collections."
    )
    channels: dict[QualifiedId, ChatMode] = Field(
        default={},
        description="A chat and its mode: `mention` (the default), or `all` to answer every "
        "question that the bot is sure about.",
    )
    approvals: ApprovalSettings = Field(default=ApprovalSettings(), description="Risky actions.")
    tickets: TicketSettings = Field(default=TicketSettings(), description="Hand-over to people.")
    model: ModelSettings = Field(default=ModelSettings(), description="The language model.")
    limits: Limits = Field(default=Limits(), description="Steps, money, time and rates.")
    voice: VoiceSettings = Field(default=VoiceSettings(), description="How the bot speaks.")
    search: SearchSettings = Field(default=SearchSettings(), description="Search.")
    gate: ModerationSettings = Field(
        default=ModerationSettings(), description="What no model may answer."
    )
    verifier: VerifierSettings = Field(default=VerifierSettings(), description="Checks of drafts.")
    tools: ToolsSettings = Field(default=ToolsSettings(), description="Tools and who may use them.")
    memory: MemorySettings = Field(default=MemorySettings(), description="What is remembered.")
    console: ConsoleSettings = Field(default=ConsoleSettings(), description="The page and the API.")

    @model_validator(mode="after")
    def _validate_collection_names(self) -> Self:
        if SAMPLE_COLLECTION in self.collections:
            raise ValueError(f"collections.{SAMPLE_COLLECTION} is the demo's; choose another name")
        for principal, names in self.access.items():
            if unknown := set(names) - self.collections.keys() - {DEFAULT_COLLECTION}:
                raise ValueError(
                    f'access."{principal}" names the collection {min(unknown)!r}; '
                    f"add [collections.{min(unknown)}] or correct the name"
                )
        return self

    @property
    def member_collections(self) -> set[str]:
        """The collections that full members read without an `access` entry."""
        return {DEFAULT_COLLECTION, SAMPLE_COLLECTION} & self.collections.keys()

    @property
    def review_chats(self) -> set[str]:
        """The ids of the chats that receive cards."""
        return {rule.channel for rule in self._review_rules if rule.channel}

    @property
    def reviewers(self) -> set[str]:
        return {reviewer for reviewer_ids in self.reviewer_lists for reviewer in reviewer_ids}

    @property
    def reviewer_lists(self) -> list[tuple[str, ...]]:
        """The non-empty reviewer lists of approvals, tickets and each tool."""
        return [rule.reviewers for rule in self._review_rules if rule.reviewers]

    @property
    def two_person_reviewer_lists(self) -> list[tuple[str, ...]]:
        """The reviewer list of each rule that can require two reviewers."""
        rules = (self.approvals, *map(self.approvals.resolve_tool_policy, self.approvals.tools))
        return [rule.reviewers for rule in rules if rule.required > 1 or not rule.editor_approval]

    @property
    def _review_rules(self) -> list[ApprovalSettings | TicketSettings | ToolPolicy]:
        return [self.approvals, self.tickets, *self.approvals.tools.values()]

    @property
    def principals(self) -> frozenset[str]:
        """Every user, group, chat or server id that the policy grants a permission."""
        tool_users = (
            principal for principals in self.tools.access.values() for principal in principals
        )
        return frozenset({*self.admins, *self.access, *self.reviewers, *tool_users})
