"""A question and its answer, learned from a reviewer's reply."""

import re
from collections.abc import Iterable
from typing import ClassVar, Literal

from pydantic import BaseModel

from knowledge.sources.source import Content, Entry
from workers.cases.base import Case


class LearnedAnswer(Case, frozen=True):
    action_prefix: ClassVar[str] = "learn"

    state: Literal["draft", "approved", "removed"] = "draft"
    question: str
    answer: str
    collection: str | None = None
    """The collection that the answer was approved for."""
    unindexed: bool = False
    """The answer changed, and no reindex has been requested yet."""

    question_collections: tuple[str, ...] = ()
    """The collections that `question` may quote, if its ticket came from `create_ticket`."""

    @property
    def document_collections(self) -> tuple[str, ...]:
        """Users wrote a draft, but an approved answer is a document of its collection."""
        return self.collections if self.collection else self.question_collections

    @property
    def source_name(self) -> str:
        """The document name in citations."""
        return f"learned/{self.id}.md"

    @property
    def indexes(self) -> frozenset[str]:
        if self.state == "removed":
            return frozenset()
        return frozenset({"all", "open" if self.state == "draft" else f"in:{self.collection}"})


class RegressionQuestion(BaseModel, frozen=True):
    question: str
    source: str
    answer: str


class LearnedAnswerSource:
    """A snapshot of one collection's approved answers, as a source for the indexer."""

    id = "learned"

    def __init__(self, learned_answers: Iterable[LearnedAnswer]) -> None:
        self._answers = {
            learned_answer.source_name: learned_answer for learned_answer in learned_answers
        }

    def list_entries(self) -> Iterable[Entry]:
        return [Entry(name=name, version=str(item.version)) for name, item in self._answers.items()]

    def load_content(self, entry: Entry) -> Content:
        learned_answer = self._answers[entry.name]
        title = _escape_markdown(" ".join(learned_answer.question.split()))
        body = "\n".join(
            _escape_markdown(line.strip()) for line in learned_answer.answer.splitlines()
        )
        return Content(filename=entry.name, data=f"# {title}\n\n{body}\n".encode())


def _escape_markdown(text: str) -> str:
    """Escape all ASCII punctuation, so that Markdown renders `text` literally."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
