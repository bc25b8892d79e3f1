"""The supervisor's plan, and the state for resuming it after an approved action."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

Specialist = Literal["researcher", "analyst", "reader", "action_taker", "escalation"]


class Step(
    BaseModel,
    frozen=True,
    # The default is for stored steps that lack the field. A model must always decide.
    json_schema_extra={"required": ["specialist", "task", "is_independent"]},
):
    specialist: Specialist
    task: str = Field(min_length=1, max_length=1000)
    is_independent: bool = Field(
        default=False, description="True unless the task needs the result of an earlier step."
    )


class Plan(BaseModel, frozen=True):
    kind: Literal["research", "analysis", "action", "general"]
    steps: tuple[Step, ...] = Field(default=(), max_length=5)


class Action(BaseModel, frozen=True):
    tool: str
    arguments: dict[str, JsonValue]


class ResumeState(BaseModel, frozen=True):
    """Serialized in `Proposal.resume`, unmasked: a later action may need an email address.

    `steps` shrinks with each resumption, so a request always terminates.
    """

    version: Literal[1] = 1
    question: str
    steps: tuple[Step, ...]
    done: tuple[Action, ...]
    personal: bool = False
    collections: tuple[str, ...] | None = None
    """The collections whose text may be in `steps` or the action's result. None if unknown."""
