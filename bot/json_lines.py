"""Parses hand-written JSON Lines, and reports errors by line number."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel, ValidationError

from bot.errors import SetupError
from crew.validation import format_field_error

_MAX_REPORTED_ERRORS = 20


def parse_json_lines[Model: BaseModel](
    lines: Iterable[bytes], model: type[Model], source: str, advice: str
) -> Iterator[tuple[int, Model]]:
    """Yield each valid line with its number, then raise `SetupError` if any line was invalid."""
    errors = []
    for line_number, line in enumerate(lines, start=1):
        try:
            if text := line.removeprefix(b"\xef\xbb\xbf").strip():
                yield line_number, model.model_validate_json(text)
        except ValidationError as error:
            errors.append(f"{source}, line {line_number}: {format_field_error(error.errors()[0])}")
    if errors:
        raise SetupError("\n".join([*errors[:_MAX_REPORTED_ERRORS], advice]))
