"""`questions.jsonl`: questions with their labels."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, StringConstraints, model_validator

from bot.errors import SetupError
from bot.json_lines import parse_json_lines
from knowledge.results import Turn

MAX_FILE_BYTES = 50 * 1024 * 1024

_FORMAT_HINT = 'Write UTF-8, with one {"id": "q1", "question": "…", "sources": ["a.md"]} a line.'

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class LabeledQuestion(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str = ""
    question: _Text
    history: tuple[Turn, ...] = ()
    sources: tuple[_Text, ...] = ()
    """Citing any one of these documents is correct."""
    answers: tuple[_Text, ...] = ()
    """Verbatim spans of a source, any one of which is a correct answer."""
    answerable: bool = True

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, fields: Any) -> Any:
        is_object = isinstance(fields, dict)
        return {k: v for k, v in fields.items() if v is not None} if is_object else fields

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        """Prevent a misspelled key from silently excluding a question from the measures."""
        if self.answerable and not self.sources:
            raise ValueError('name its "sources", or mark it "answerable": false')
        return self


def read_labeled_questions(file: Path) -> list[LabeledQuestion]:
    """Raise `SetupError` for invalid lines, before any indexing or model call."""
    questions: dict[str, LabeledQuestion] = {}
    for line_number, question in list(
        parse_json_lines(_read_lines(file), LabeledQuestion, file.name, _FORMAT_HINT)
    ):
        id_ = question.id.strip() or f"line-{line_number}"
        if id_ in questions:
            raise SetupError(f"{file.name}, line {line_number}: the id {id_!r} is used twice.")
        questions[id_] = question.model_copy(update={"id": id_})
    if not questions:
        raise SetupError(f"{file} holds no question. {_FORMAT_HINT}")
    return list(questions.values())


def _read_lines(file: Path) -> list[bytes]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{file} cannot be read ({error.strerror}). {_FORMAT_HINT}") from error
    if len(data) > MAX_FILE_BYTES:
        raise SetupError(f"{file.name} is over {MAX_FILE_BYTES >> 20} MB. Split it.")
    if b"\0" in data:
        raise SetupError(f"{file.name} is not UTF-8 text. Save it again with that encoding.")
    return data.splitlines()
