"""Splits a document into chunks along its structure."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from knowledge.documents import Block, Document
from knowledge.text import split_sentences

TARGET_PASSAGE_CHARACTERS = 500
MAX_HEADER_CHARACTERS = 1000
MAX_ROW_CHARACTERS = 2000
MAX_LABEL_CHARACTERS = 300


class Chunk(NamedTuple):
    location: str
    text: str


def chunk_document(
    document: Document, *, target_characters: int = TARGET_PASSAGE_CHARACTERS
) -> list[Chunk]:
    """Return chunks that cross no heading, page, slide or sheet, and mix no table with prose."""
    chunks: list[Chunk] = []
    sections = groupby(
        document.blocks, lambda b: (b.place, b.headings, b.kind == "table" and id(b))
    )
    for (place, headings, is_table), section in sections:
        location = ", ".join(filter(None, (place, " > ".join(headings))))[:MAX_LABEL_CHARACTERS]
        blocks = list(section)
        texts = (
            _chunk_table(blocks[0], target_characters)
            if is_table
            else _pack_units(list(_split_prose(blocks, target_characters)), target_characters)
        )
        chunks += [Chunk(location, text) for text in texts if text]
    return chunks


def _chunk_table(block: Block, target_characters: int) -> list[str]:
    header = block.table_header[:MAX_HEADER_CHARACTERS]
    rows = [
        part
        for row in block.text.splitlines(keepends=True)
        for part in _split_at_limit(row, MAX_ROW_CHARACTERS)
    ]
    return [f"{header}\n{part}".strip() for part in _pack_units(rows, target_characters)] or [
        header
    ]


def _split_prose(blocks: list[Block], target_characters: int) -> Iterator[str]:
    for block in blocks:
        text = block.text + "\n"
        for unit in (
            text.splitlines(keepends=True) if block.kind == "code" else split_sentences(text)
        ):
            yield from _split_at_limit(unit, target_characters)


def _split_at_limit(text: str, limit: int) -> list[str]:
    if len(text) <= limit:
        return [text]
    return textwrap.wrap(
        text,
        limit,
        expand_tabs=False,
        replace_whitespace=False,
        drop_whitespace=False,
        break_on_hyphens=False,
    )


def _pack_units(units: list[str], target_characters: int) -> list[str]:
    """Join `units` into passages of similar length, so that the last one is not a fragment."""
    total = sum(map(len, units))
    size = total / max(1, -(-total // target_characters))
    passages: dict[int, list[str]] = {}
    offset = 0
    for unit in units:
        passages.setdefault(int((offset + len(unit) / 2) // size), []).append(unit)
        offset += len(unit)
    # A passage that starts inside a code block keeps its indentation.
    return ["".join(parts).rstrip().lstrip("\n") for parts in passages.values()]
