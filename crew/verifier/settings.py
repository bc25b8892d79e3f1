"""The `[verifier]` table."""

from pydantic import BaseModel, Field


class VerifierSettings(BaseModel, frozen=True, extra="forbid"):
    unsure_below: float = Field(
        default=0.6,
        ge=0,
        le=1,
        description="Below this confidence the reply says that it is unsure and offers a person.",
    )
    allow_translation: bool = Field(
        default=True,
        description="Allow an answer in the user's language that cites documents in another. Code "
        "checks its figures and links, and the reviewer agent its meaning.",
    )
