"""Converts the evidence in a user message to `search_result` blocks, for native citations.

CrewAI passes task prompts and tool results as strings, so evidence arrives as numbered `<data>`
blocks. Untrusted text cannot contain such a block (see `wrap_untrusted_text`).
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, cast

from anthropic.types import ContentBlockParam, MessageParam, SearchResultBlockParam, TextBlock

from crew.llm.prompts import NumberedBlock, parse_numbered_blocks
from knowledge.text import split_sentences

_SENTENCE_END = re.compile(r"""[.!?؟।。！？]["'”’)」）]*\s*$""")
_SOURCE = re.compile(r"(?:\w+:)?(\d+)")


def convert_evidence(message: MessageParam) -> MessageParam:
    """Return the user `message` with a `search_result` in place of each numbered block."""
    if isinstance(message["content"], str):
        return {"role": "user", "content": list(_convert_text(message["content"]))}
    tool_results: list[Any] = []
    other_blocks: list[Any] = []
    for block in cast(Iterable[dict[str, Any]], message["content"]):
        if block["type"] == "text":
            other_blocks += _convert_text(block["text"])
        elif block["type"] != "tool_result":
            other_blocks.append(block)
        else:
            parts = list(_convert_text(block["content"]))
            results = [part for part in parts if part["type"] == "search_result"]
            tool_results.append(block | {"content": results} if results else block)
            # The API rejects a `tool_result` that mixes search results with text.
            other_blocks += [part for part in parts if results and part["type"] == "text"]
    return {"role": "user", "content": tool_results + other_blocks}


def get_cited_numbers(block: TextBlock) -> list[int]:
    """Read `source`, because `search_result_index` also counts evidence that was sent twice."""
    return [
        int(match[1])
        for citation in block.citations or ()
        if citation.type == "search_result_location"
        and (match := _SOURCE.fullmatch(citation.source))
    ]


def _convert_text(text: str) -> Iterator[ContentBlockParam]:
    for part in parse_numbered_blocks(text):
        if isinstance(part, NumberedBlock):
            yield SearchResultBlockParam(
                type="search_result",
                # Most evidence is documents, so omitting that kind saves tokens.
                source=f"{part.kind}:{part.number}".removeprefix("document:"),
                title=part.title or part.kind,
                content=[{"type": "text", "text": unit} for unit in _split_units(part.text)],
                citations={"enabled": True},
            )
        elif part.strip():
            yield {"type": "text", "text": part.strip()}


def _split_units(text: str) -> list[str]:
    """Split `text` into sentences and table rows, none of them blank.

    A line without final punctuation, such as a heading or code, is joined to the next sentence,
    because each unit costs tokens.
    """
    units: list[str] = []
    is_unit_complete = True
    for line in (text.strip() or "(empty)").splitlines(keepends=True):
        is_row = " | " in line
        for part in [line] if is_row else split_sentences(line):
            if not part.strip():
                units[-1] += part
                continue
            if is_unit_complete or is_row:
                units.append(part)
            else:
                units[-1] += part
            is_unit_complete = is_row or bool(_SENTENCE_END.search(part))
    return units
