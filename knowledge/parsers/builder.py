"""Collects a parser's output into a `Document`, the same way for every format."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

from knowledge.documents import Block, Document
from knowledge.errors import UnreadableDocumentError
from knowledge.grid_data import GridData
from knowledge.parsers.decoding import decode_text
from knowledge.parsers.limits import check_character_count

# Terminal colours, controls, soft hyphens, zero-width spaces and lone surrogates.
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff\ufffe\uffff\ud800-\udfff]"
)
_MAX_HEADING_CHARACTERS = 300
# After this many blocks, consecutive paragraphs share a block, to limit the overhead per block.
_MAX_UNMERGED_BLOCKS = 10_000
_MERGED_BLOCK_CHARACTERS = 4_000


def _strip_invisible_characters(text: str) -> str:
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def collapse_whitespace(text: str) -> str:
    return " ".join(_strip_invisible_characters(text).split())


def _escape_cell(text: str) -> str:
    return collapse_whitespace(text).replace("|", r"\|")


class DocumentBuilder:
    def __init__(self, encoding: str | None = None, base_url: str | None = None) -> None:
        self.base_url = base_url
        self._encoding = encoding
        self.title = ""
        """Unless the parser sets it, the top-level heading that starts the document."""
        self.warnings: list[str] = []
        self.skip_reason = ""
        self._has_hidden_content = False
        self._omitted_parts: dict[str, None] = {}
        self._blocks: list[Block] = []
        self._headings: list[tuple[int, str]] = []
        self._heading_has_no_content = False
        self._location = ""
        self._character_count = 0

    @property
    def is_empty(self) -> bool:
        return not (self._blocks or self._headings)

    def decode_text(self, data: bytes) -> str:
        """Decode the document's `data`, with a warning if its encoding was guessed."""
        return decode_text(data, self.warnings, self._encoding)

    def warn_hidden(self, message: str) -> None:
        """Add the warning `message` about content that the author hid."""
        self._has_hidden_content = True
        self.warnings.append(message)

    def warn_omitted(self, part: str) -> None:
        """Name `part`, such as "comments", in the document's one warning about hidden parts."""
        self._omitted_parts[part] = None

    def start_location(self, location: str, *, keep_headings: bool = False) -> None:
        """Start the page, slide or sheet named `location`."""
        if not keep_headings:
            self._close_headings(0)
        self._location = location

    def add_heading(self, level: int, text: str) -> None:
        text = collapse_whitespace(text)
        if not text or len(text) > _MAX_HEADING_CHARACTERS:
            self.add_text(text)
            return
        if level <= 1 and self.is_empty and not self.title:
            self.title = text
        self._close_headings(level)
        self._headings.append((level, text))
        self._heading_has_no_content = True

    def add_text(self, text: str) -> None:
        self._add_block(
            "\n".join(filter(None, map(collapse_whitespace, text.splitlines()))), "text"
        )

    def add_code(self, text: str) -> None:
        lines = (line.rstrip() for line in _strip_invisible_characters(text).splitlines())
        self._add_block("\n".join(lines).strip("\n"), "code")

    def add_table(self, rows: Iterable[Sequence[str]], grid: GridData | None = None) -> None:
        """Add a table whose header is the first of `rows`. Empty rows and columns are dropped."""
        filled_rows = [cells for row in rows if any(cells := [_escape_cell(cell) for cell in row])]
        columns = sorted({index for row in filled_rows for index, cell in enumerate(row) if cell})
        lines = []
        for row in filled_rows:
            last = max(index for index, cell in enumerate(row) if cell)
            lines.append(" | ".join(row[index] for index in columns if index <= last).lstrip())
        if len(lines) > 1 and len(columns) > 1:
            self._add_block("\n".join(lines[1:]), "table", header=lines[0], grid=grid)
        elif len(lines) > 1:
            self._add_block("\n".join(lines), "table", grid=grid)
        else:
            self._add_block("".join(lines), "text")

    def build_document(self, default_title: str) -> Document:
        self._close_headings(0)
        if self._omitted_parts:
            self.warn_hidden(f"left out: {', '.join(self._omitted_parts)}")
        if not self._blocks:
            reason = "; ".join(["the document has no text", *self.warnings])
            # An error would keep the indexed revision, with the text that is now hidden.
            if not (self._has_hidden_content or self.skip_reason):
                raise UnreadableDocumentError(reason)
            self.skip_reason = self.skip_reason or reason
        return Document(
            title=collapse_whitespace(self.title) or collapse_whitespace(default_title),
            blocks=tuple(self._blocks),
            warnings=tuple(self.warnings),
            skip_reason=self.skip_reason,
        )

    def _close_headings(self, level: int) -> None:
        while self._headings and self._headings[-1][0] >= level:
            _, text = self._headings.pop()
            if self._heading_has_no_content:
                # No block would carry this heading, so its words would be lost.
                self._add_block(text, "text")

    def _add_block(
        self,
        text: str,
        kind: Literal["text", "code", "table"],
        header: str = "",
        grid: GridData | None = None,
    ) -> None:
        if not text:
            return
        self._character_count += len(text)
        check_character_count(self._character_count)
        headings = tuple(heading for _, heading in self._headings)
        if headings[:1] == (self.title,):
            headings = headings[1:]
        self._heading_has_no_content = False
        if kind == "text" and len(self._blocks) > _MAX_UNMERGED_BLOCKS:
            last = self._blocks[-1]
            is_same_section = (last.kind, last.headings, last.place) == (
                kind,
                headings,
                self._location,
            )
            if is_same_section and len(last.text) < _MERGED_BLOCK_CHARACTERS:
                self._blocks[-1] = Block(
                    text=f"{last.text}\n\n{text}", headings=headings, place=self._location
                )
                return
        self._blocks.append(
            Block(
                text=text,
                kind=kind,
                headings=headings,
                place=self._location,
                table_header=header,
                grid=grid,
            )
        )
