"""A parsed document: blocks of text in reading order, with their headings and locations."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from knowledge.grid_data import GridData


# A model instance takes several times the memory, and a document can have very many blocks.
@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """A paragraph, list item, code listing or table. Headings are not blocks."""

    text: str
    """Plain text without markup.

    A table has one row a line, cells joined by ` | `; a `|` inside a cell is written `\\|`.
    """
    kind: Literal["text", "code", "table"] = "text"
    headings: tuple[str, ...] = ()
    """The headings above it, outermost first."""
    place: str = ""
    """`page 3`, `slide 2` or `sheet Fees`, in formats that have them."""
    table_header: str = ""
    """A table's header row, which is not in `text` and is repeated with every part of it."""
    grid: GridData | None = None
    """The stored values behind a table of a spreadsheet or CSV file."""


class Document(BaseModel, frozen=True):
    title: str
    blocks: tuple[Block, ...]
    warnings: tuple[str, ...] = ()
    """Messages about omitted or guessed content, such as a scanned page."""
    skip_reason: str = ""
    """Why it must not be indexed: it is a draft, or all of its text is hidden."""

    def render_text(self) -> str:
        """Return the indexed text: title, locations, headings, table headers and blocks."""
        parts = [f"# {self.title}"]
        location = ""
        headings: tuple[str, ...] = ()
        for block in self.blocks:
            if block.place and block.place != location:
                parts.append(f"[{block.place}]")
            parts += [
                f"{'#' * (depth + 1)} {heading}"
                for depth, heading in enumerate(block.headings, start=1)
                if block.headings[:depth] != headings[:depth]
            ]
            parts.append("\n".join(filter(None, (block.table_header, block.text))))
            location, headings = block.place, block.headings
        return "\n\n".join(parts)
