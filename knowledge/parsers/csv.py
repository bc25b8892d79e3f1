"""Parses CSV and TSV with any common delimiter. Cell text is not converted."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.limits import MAX_CHARACTERS, check_character_count
from knowledge.parsers.table_detection import read_grid

# Ordered by priority in a tie: the comma is the most likely to occur inside cells.
_SEPARATORS = "\t;|,"
# Around text that was copied from a chat.
_CODE_FENCE = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    text = builder.decode_text(data)
    check_character_count(len(text))
    if fenced := _CODE_FENCE.fullmatch(text.strip()):
        text = fenced[1]
    csv.field_size_limit(MAX_CHARACTERS)
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], hint[1]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _score_separator(text, candidate))
    read_grid(_read_rows(text, separator), builder, separator)


def _score_separator(text: str, separator: str) -> float:
    """Return the fraction of rows with the modal width. `csv.Sniffer` fails on title rows."""
    rows = csv.reader(io.StringIO(text[:200_000]), delimiter=separator, skipinitialspace=True)
    widths = Counter(map(len, islice(filter(None, rows), 200)))
    matching_row_count = max((count for width, count in widths.items() if width > 1), default=0)
    return matching_row_count / (widths.total() or 1)


def _read_rows(text: str, separator: str) -> Iterator[list[str]]:
    """Yield the rows of `text`. Reject an unclosed quote, which would absorb all later rows."""
    sentinel = "\ufdd0"
    rows = csv.reader(
        io.StringIO(f"{text}\n{sentinel}"), delimiter=separator, skipinitialspace=True
    )
    line_number = 1
    for row in rows:
        if row == [sentinel]:
            return
        if row and row[-1].endswith(sentinel):
            raise UnreadableDocumentError(f'the quote (") on line {line_number} is never closed')
        line_number = rows.line_num + 1
        yield row
