"""The `[memory]` table."""

from pydantic import BaseModel, Field


class MemorySettings(BaseModel, frozen=True, extra="forbid"):
    conversation_tokens: int = Field(
        default=2000,
        ge=200,
        description="The budget for a conversation's summary and recent turns.",
    )
    conversation_days: float = Field(
        default=30, gt=0, description="How long a turn, and a summary that includes it, is kept."
    )
    preference_days: float = Field(
        default=90, gt=0, description="How long a preference is kept after it was last stated."
    )
    max_preferences: int = Field(
        default=50, ge=1, description="Preferences kept per user; the oldest are evicted."
    )
    upload_hours: float = Field(default=24, gt=0, description="How long an upload is kept.")
    max_uploads: int = Field(default=20, ge=1, description="Uploads kept per conversation.")
    max_upload_megabytes: float = Field(
        default=30, gt=0, description="The total size of a conversation's uploads, as stored."
    )
