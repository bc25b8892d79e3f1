"""The mutable state of one request: masked text, evidence and budget."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from crew.i18n.markup import escape_markdown, truncate_to_line
from crew.i18n.selection import select_language
from crew.llm.budget import RequestBudget
from crew.llm.prompts import wrap_untrusted_text
from crew.masking import Masker, mask_text
from crew.outcomes import Evidence, Outcome
from crew.pipeline.evidence import EvidenceList, renumber_citations
from crew.pipeline.services import CrewServices
from crew.request import Request
from crew.stop_causes import StopCause
from knowledge.results import Passage, SearchResult, Turn

ProgressCallback = Callable[[str], Awaitable[None]]

# Moderation rejects shorter questions than this, so it only bounds the cost of masking.
MAX_QUESTION_CHARACTERS = 100_000


class RequestContext:
    """Only `request`, `resume_state` and `retrieved_passages` hold unmasked text."""

    def __init__(
        self, services: CrewServices, request: Request, on_progress: ProgressCallback | None = None
    ) -> None:
        self.services = services
        self.request = request
        self.resume_state = request.after.resume_state if request.after else None
        self.stop_cause: StopCause | None = None
        self.retrieved_passages: list[Passage] = []
        self.budget = RequestBudget(services.limits)
        self.masker = Masker()
        self.evidence = EvidenceList()
        self.search_result = SearchResult()
        self.question = ""
        self.history: tuple[Turn, ...] = ()
        self.conversation = ""
        """The summary, earlier turns and preferences, in `<data>` tags."""
        self.local_tool_inputs: dict[int, str] = {}
        """The model's literals in each local tool call, by the result's evidence number."""
        self.personal = False
        self.failed_tools: list[str] = []
        self.unread_uploads = {
            upload.name: upload.error for upload in request.uploads if upload.error
        }
        """The reason for each unread upload, by name. The reply reports them."""
        self.images_read: set[str] = set()
        self.language: str | None = None
        self._on_progress = on_progress

    @property
    def original_question(self) -> str:
        """The unmasked question."""
        return self.resume_state.question if self.resume_state else self.request.question

    def mask_input(self) -> None:
        """Mask the oldest text first, so that placeholder numbers are stable. Blocking."""
        mask, request = self.masker.mask_text, self.request
        blocks = [wrap_untrusted_text("summary", mask(request.summary))] if request.summary else []
        self.history = tuple(Turn(role=turn.role, text=mask(turn.text)) for turn in request.history)
        for turn in self.history:
            # An earlier reply's citations would point at this request's evidence.
            text = renumber_citations(turn.text, {}) if turn.role == "assistant" else turn.text
            blocks.append(wrap_untrusted_text("turn", text, role=turn.role))
        self.question = mask(self.original_question[:MAX_QUESTION_CHARACTERS])
        if request.preferences:
            blocks.append(wrap_untrusted_text("preferences", mask("\n".join(request.preferences))))
        self.conversation = "\n".join(blocks)

    async def retrieve_passages(self, *, add_evidence: bool = True) -> None:
        def search_and_add_passages() -> None:
            self.search_result = self.search_documents(self.question, self.history)
            self.add_passages(self.search_result.passages if add_evidence else ())

        await self.services.run_in_thread(search_and_add_passages)

    def search_documents(self, query: str, history: tuple[Turn, ...] = ()) -> SearchResult:
        """Blocking; call it in a worker thread."""
        collections = self.request.asker.collections
        if not collections or not query.strip():
            return SearchResult()
        result = self.services.knowledge_base.search_passages(query, collections, history)
        self.retrieved_passages += result.passages
        return result

    def add_passages(self, passages: Iterable[Passage]) -> list[Evidence]:
        """Add `passages` to the evidence and return their entries. Blocking."""
        return [
            self.evidence.add_entry(
                source=passage.source,
                title=passage.title,
                location=passage.location,
                url=passage.url,
                collection=passage.collection,
                text=self.services.mask_document(passage.text),
            )
            for passage in passages
        ]

    def build_user_message(self, *blocks: str) -> str:
        """Join `blocks`, the conversation and the question into a session's first message."""
        request = wrap_untrusted_text(
            "request", self.question or "(No words came with the attachment.)"
        )
        return "\n".join(filter(None, (*blocks, self.conversation, request)))

    async def get_message(self, key: str, **values: object) -> str:
        """Return the fixed message `key` in the user's language."""
        if self.language is None:
            user_texts = [turn.text for turn in self.request.history if turn.role == "user"]
            # The emergency message comes in two languages, so a wrong guess does no harm.
            select = partial(select_language, guess=key == "urgent")
            self.language = await self.services.run_in_thread(
                select, [self.original_question, *user_texts[-1:]]
            )
        return self.services.message_catalog.format_message(self.language, key, **values)

    async def report_progress(self, key: str, **values: object) -> None:
        if self._on_progress:
            await self._on_progress(await self.get_message(key, **values))

    async def finalize_outcome(self, outcome: Outcome) -> Outcome:
        """Append notices of failed tools and unread uploads, and set the request's metadata."""
        notices = [await self.get_message("tool_failed", tool=name) for name in self.failed_tools]
        for name, reason in self.unread_uploads.items():
            file, escaped_reason = (
                escape_markdown(truncate_to_line(mask_text(text), 200)) for text in (name, reason)
            )
            notices.append(
                await self.get_message("upload_unread", file=file, reason=escaped_reason)
            )
        reply = "\n\n".join(filter(None, (outcome.reply, *notices)))
        return outcome.model_copy(
            update={
                "reply": reply,
                "usage": self.budget.usage,
                "personal": self.personal,
                "stop_cause": self.stop_cause,
                "retrieved_passages": tuple(self.retrieved_passages),
            }
        )
