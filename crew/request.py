"""The crew's input. Code, never a model, sets the requester and their permissions."""

from functools import cached_property

from pydantic import BaseModel

from crew.plans import ResumeState
from knowledge.documents import Document
from knowledge.results import Turn

# The Messages API's image types, each with its Base64 prefix, and its encoded size limit.
IMAGE_TYPES = {
    "image/jpeg": "/9j/",
    "image/png": "iVBORw0KGg",
    "image/gif": "R0lGOD",
    "image/webp": "UklGR",
}
MAX_IMAGE_BASE64_CHARACTERS = 5 * 1024 * 1024
NO_MODEL_FOR_IMAGES = "no model that reads images is available. Please paste its text."


class Requester(BaseModel, frozen=True):
    id: str
    name: str = ""
    member: bool = False
    groups: tuple[str, ...] = ()
    chat: str = ""
    """The qualified id of the chat that the request came from."""
    private: bool = False
    """Only the requester can read the reply."""
    collections: tuple[str, ...] = ()
    """The collections that the reply may use."""


class Upload(BaseModel, frozen=True):
    """A file uploaded to the conversation. Untrusted, and never part of the knowledge base."""

    name: str
    media_type: str = ""
    document: Document | None = None
    image_base64: str | None = None
    error: str | None = None
    """Why parsing failed. The reply must report it."""


class ActionResult(BaseModel, frozen=True):
    """The result of executing an approved proposal."""

    resume: str
    tool: str
    result: str

    @cached_property
    def resume_state(self) -> ResumeState:
        """The parsed `resume`."""
        return ResumeState.model_validate_json(self.resume)


class Request(BaseModel, frozen=True):
    id: str
    asker: Requester
    question: str
    """Empty when resuming `after` an action."""
    history: tuple[Turn, ...] = ()
    summary: str = ""
    """A summary of the turns before `history`."""
    history_collections: frozenset[str] | None = None
    """The collections that `history` and `summary` cite, or None if that is unknown."""
    preferences: tuple[str, ...] = ()
    uploads: tuple[Upload, ...] = ()
    earlier_uploads: frozenset[str] = frozenset()
    """The names of uploads from earlier messages, which may be unrelated to `question`."""
    after: ActionResult | None = None

    @property
    def new_uploads(self) -> list[Upload]:
        """The readable uploads attached to this message."""
        return [u for u in self.uploads if not u.error and u.name not in self.earlier_uploads]

    @property
    def has_new_image(self) -> bool:
        return any(upload.image_base64 for upload in self.new_uploads)
