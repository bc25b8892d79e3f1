"""Recovers code blocks, lists and tables from passage text, which the index stores unmarked."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

LineKind = Literal["prose", "list", "code"]

_LIST_ITEM = re.compile(r"(?:[-*•]|(\d{1,3})[.)]|Step (\d{1,3})[.:]?) ")
_SENTENCE_END = re.compile(r"[.!?:。！？：][)\"'”’]*$")
_WORD = re.compile(r"[(\"'“‘]?[^\W_]+(?:['’-][^\W_]+)*[)\"'”’]?[.,;:!?]*")
_CODE_PREFIX = re.compile(
    r">>>|\.\.\.|\$ |#|//|/\*|@\w|--?[a-z]|[<{}\[\])]|([\"']).*\1(?::|,?$)"
    r"|[\w.\[\]'\"]+ [+-]?= \S|[\w.]+\(.*\);?(?: +(?:#|//) .*)?$|.*\S  +(?:#|//) "
    r"|(?:async )?(?:def|class|for|while|with|if|elif|else|try|except|finally)\b.*:$"
    r"|(?:SELECT|FROM|WHERE|INSERT|CREATE|RUN|GET|POST|PUT|DELETE) "
)
_CODE_SYNTAX = re.compile(r"\w\(|\S ?= ?\S|[{};\\]$| --?[a-z]|\w_\w")
_URL = re.compile(r"https?://\S+")
MAX_COMMAND_WORDS = 7


def classify_lines(lines: Sequence[str]) -> list[LineKind]:
    kinds: list[LineKind] = []
    for index, line in enumerate(lines):
        # In hard-wrapped prose, a line that continues a sentence may look like a command.
        may_start_code = (
            not kinds
            or kinds[-1] != "prose"
            or bool(_SENTENCE_END.search(lines[index - 1]))
            or len(lines[index - 1]) < 50
        )
        kind = _classify_line(line, may_start_code=may_start_code)
        is_result = index and lines[index - 1].startswith(">>>") and len(line.split()) < 3
        kinds.append("code" if is_result and not _SENTENCE_END.search(line) else kind)
    for index in range(1, len(lines) - 1):
        is_enclosed = kinds[index - 1] == kinds[index + 1] == "code"
        is_yaml_item = kinds[index] == "list" and lines[index][2:3].islower()
        is_output = kinds[index] == "prose" and not _SENTENCE_END.search(lines[index])
        if is_enclosed and (is_yaml_item or (is_output and len(lines[index].split()) < 4)):
            kinds[index] = "code"
    return kinds


def _classify_line(line: str, *, may_start_code: bool) -> LineKind:
    if not line or line.startswith(("  ", "\t")):
        return "code"
    if _LIST_ITEM.match(line):
        return "list"
    if _URL.fullmatch(line):
        return "prose"
    if _CODE_PREFIX.match(line):
        return "code"
    tokens = line.split()
    word_count = sum(bool(_WORD.fullmatch(token)) for token in tokens)
    is_lowercase = line[0].isascii() and line[0].islower()
    if not line[:1].isascii() or (
        _SENTENCE_END.search(line) and word_count > (2 if is_lowercase else 0)
    ):
        return "prose"
    if _CODE_SYNTAX.search(line) and (is_lowercase or word_count < len(tokens) / 2):
        return "code" if may_start_code or word_count < len(tokens) / 2 else "prose"
    is_command = is_lowercase and len(tokens) <= MAX_COMMAND_WORDS and not line.endswith(".")
    return "code" if is_command and may_start_code else "prose"


def split_code_blocks(text: str) -> list[tuple[bool, str]]:
    """Return the runs of lines of `text`, each with whether it is code."""
    if is_table(text):
        return [(False, text)]
    lines = text.splitlines()
    runs = groupby(zip(lines, classify_lines(lines), strict=True), lambda pair: pair[1] == "code")
    blocks = ((is_code, "\n".join(line for line, _ in run).strip("\n")) for is_code, run in runs)
    return [(is_code, block) for is_code, block in blocks if block.strip()]


def is_table(text: str) -> bool:
    """Return whether `text` is a header row followed by data rows."""
    header, *rows = text.split("\n")
    has_cells = " | " in header or header.startswith("| ")
    return has_cells and 2 * sum("| " in row for row in rows) >= max(1, len(rows))


def find_structure_ranges(lines: Sequence[str]) -> list[range]:
    """Return the line ranges of the lists and code blocks, each with its introductory line.

    A numbered list includes the paragraphs between its steps.
    """
    kinds = classify_lines(lines)
    is_structured = [kind != "prose" for kind in kinds]
    index_by_number: dict[int, int] = {}
    for index, line in enumerate(lines):
        if (item := _LIST_ITEM.match(line)) and (digits := item[1] or item[2]):
            previous_index = index_by_number.pop(int(digits) - 1, index)
            is_structured[previous_index:index] = [True] * (index - previous_index)
            index_by_number[int(digits)] = index
    ranges = []
    for is_structure, run in groupby(range(len(lines)), is_structured.__getitem__):
        if is_structure:
            indexes = list(run)
            ranges.append(range(max(0, indexes[0] - 1), indexes[-1] + 1))
    return ranges
