"""The `[gate]` table."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

_TopicText = Annotated[str, Field(pattern=r"[\p{L}\p{N}]", max_length=500)]


class Topic(BaseModel, frozen=True, extra="forbid"):
    """A subject of the operator's own. A bare string stands for a topic with that one phrase."""

    name: _TopicText = Field(description="What the topic is called in tickets and traces.")
    phrases: tuple[_TopicText, ...] = Field(
        default=(),
        description="Whole words or phrases, in any case. A final `*` matches any ending.",
    )
    examples: tuple[_TopicText, ...] = Field(
        default=(), description="Sample questions in English; messages close in meaning match."
    )
    similarity: float = Field(
        default=0.6, gt=0, le=1, description="How close to an example a message must be (cosine)."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_phrase(cls, given: object) -> object:
        return {"name": given, "phrases": [given]} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _require_phrases_or_examples(self) -> Self:
        if not self.phrases and not self.examples:
            raise ValueError("a topic needs `phrases` or `examples`")
        return self


class ModerationSettings(BaseModel, frozen=True, extra="forbid"):
    clinical: bool = Field(
        default=True,
        description="Send questions about doses, diagnoses and symptoms to a person. "
        "Emergencies are recognised either way.",
    )
    block_topics: tuple[Topic, ...] = Field(default=(), description="Topics that are refused.")
    escalate_topics: tuple[Topic, ...] = Field(
        default=(), description="Topics that always go to a person."
    )
    max_characters: int = Field(
        default=50_000, ge=100, description="A longer message is undecided and goes to a person."
    )
