"""The result of a request. Every `reply` is validated Markdown that is safe to display."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue

from crew.stop_causes import StopCause
from knowledge.results import Passage

Decision = Literal["answer", "no_answer", "escalate", "block", "approval"]


class Evidence(BaseModel, frozen=True):
    """A passage, upload, web page or tool result that was supplied under `[number]`."""

    number: int
    kind: Literal["document", "upload", "web", "tool"] = "document"
    source: str
    title: str = ""
    location: str = ""
    url: str | None = None
    collection: str | None = None
    text: str


class Claim(BaseModel, frozen=True):
    """One factual sentence of an answer, as the verifier judged it."""

    text: str
    cites: tuple[int, ...] = ()
    supported: bool
    support: str = ""
    """The span of the cited evidence that supports it."""
    problem: str = ""


class Usage(BaseModel, frozen=True):
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0


class _Outcome(BaseModel, frozen=True):
    reply: str
    usage: Usage = Usage()
    personal: bool = False
    """It uses a personal tool result, so only the requester may see it."""
    stop_cause: StopCause | None = Field(default=None, exclude=True)
    """Why model processing was aborted, if it was. Not serialized."""
    retrieved_passages: tuple[Passage, ...] = Field(default=(), exclude=True, repr=False)
    """Every search hit, in search order. Not serialized: it includes uncited, unmasked text."""


class Answer(_Outcome, frozen=True):
    """Without citations it is a greeting, a clarifying question or a plan."""

    decision: Literal["answer"] = "answer"
    citations: tuple[Evidence, ...] = ()
    """Only the cited evidence, numbered from 1."""
    claims: tuple[Claim, ...] = ()
    confidence: float = 1.0
    unsure: bool = False
    """`confidence` is below `verifier.unsure_below`, and `reply` says so."""
    quoted: bool = False


class NoAnswer(_Outcome, frozen=True):
    decision: Literal["no_answer"] = "no_answer"


class Escalation(_Outcome, frozen=True):
    """`reply` promises no handover: only the caller knows whether a ticket can be opened."""

    decision: Literal["escalate"] = "escalate"
    reason: str
    summary: str
    urgent: bool = False


class Blocked(_Outcome, frozen=True):
    decision: Literal["block"] = "block"
    reason: str


class Proposal(_Outcome, frozen=True):
    """A side-effecting tool call with validated arguments. It has not been executed."""

    decision: Literal["approval"] = "approval"
    tool: str
    arguments: dict[str, JsonValue]
    reason: str
    collections: tuple[str, ...] = ()
    """The collections whose text may be in `arguments`."""
    resume: str | None = None
    """A serialized `ResumeState` if steps remain. It is returned in `Request.after`."""


Outcome = Annotated[
    Answer | NoAnswer | Escalation | Blocked | Proposal, Field(discriminator="decision")
]
