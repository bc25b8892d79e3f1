"""Parses a Markdown draft into statements, each with its citations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

StatementRole = Literal["prose", "step", "item", "row", "code", "heading"]
"""A `step` is in an ordered list. A `heading` may also be a table's header or a lead-in line."""

# With references on, a line such as "[1]: https://…" would be shown but never checked.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("reference")
_UNSPLITTABLE = re.compile(r"(`++)[^`]++\1|!?\[[^\[\]]*+\]\([^()]*+\)")
_WRAPPED_LINE = re.compile(r"\n(?= *[a-z\[])")
_MARKER = r"\[\d{1,4}(?: ?[,;–-] ?\d{1,4}){0,20}\]"
_CITATION = re.compile(rf" ?{_MARKER}")
_SENTENCE_END = re.compile(
    rf"(?:(?<![.!?])[.!?]++[\"”’)*_]{{0,3}}(?:\s?{_MARKER})*+(?=\s|$)"
    rf"|[。！？।](?: ?{_MARKER})*+|\n)"
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:dr|mrs?|ms|prof|st|e\.g|i\.e|vs|approx|ext|tel|u\.s|z\. ?b|bzw|ca|nr)"
    r"|\b(?-i:[A-Z]))$",
    re.IGNORECASE,
)
_NUMBERING = re.compile(r"(?:(?<=[a-z][.!] )|(?<=\] )|(?<=\n))\d\d?\. (?=[A-Z])")
_INLINE_LIST = re.compile(r": 1\. [A-Z].* 2\. ")
_INLINE_NUMBER = re.compile(r"(?<= )\d\d?\. (?=[A-Z])")
_SENTENCE_CONTINUATION = re.compile(r" +(?:[a-zß-ÿ(–-]|\d)")
_DAY_AND_MONTH = re.compile(
    r"(?<!\w)\d\d?\. (?:Jan|Feb|Mär|Apr|Mai|Ju[nl]|Aug|Sep|Okt|Nov|Dez|Jahr)"
)
# Brackets inside code are not citations.
_ESCAPE_TABLE = str.maketrans("[", "\ue000")
_UNESCAPE_TABLE = str.maketrans("\ue000", "[")
_CODE = re.compile("\ue004([^\ue004]*)\ue004")


@dataclass(frozen=True)
class Statement:
    text: str
    """Without markers or formatting. A link's address follows its words."""
    role: StatementRole
    cites: tuple[int, ...]
    code: tuple[str, ...] = ()
    link_targets: tuple[str, ...] = ()
    """Those that are not parsed as values, such as relative paths."""
    lead_in: str = ""
    """The line that introduces its list, or the header of its table."""
    start: int = 0
    end: int = 0
    """`draft[start:end]` includes its markers, and its bullet if it is a whole list item."""


def parse_statements(draft: str) -> list[Statement]:
    line_starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", draft)), len(draft)]
    statements: list[Statement] = []
    cells: list[str] = []
    ancestors: list[str] = []
    lead_in, start, end = "", 0, 0
    tokens = _PARSER.parse(draft)
    for index, token in enumerate(tokens):
        if token.map and "tr" not in ancestors:
            start, end = (line_starts[min(line, len(line_starts) - 1)] for line in token.map)
        parsed: list[Statement] = []
        if token.type in ("fence", "code_block"):
            code = f"{token.info.partition(' ')[2]}\n{token.content}".strip()
            parsed = [Statement(code, "code", (), (code,), start=start, end=end)]
        elif token.type == "inline" and "tr" in ancestors:
            cells.append(_flatten_inline(token.content))
        elif token.type == "inline":
            parsed = _parse_paragraph(token.content, _get_role(token, ancestors), draft, start)
            if len(parsed) == 1 and (ancestors[-1] != "p" or tokens[index - 2].tag == "li"):
                parsed = [replace(parsed[0], start=start, end=end)]
        elif token.type == "tr_close":
            role: StatementRole = "heading" if "thead" in ancestors else "row"
            parsed, cells = [_parse_statement(" | ".join(cells), role, start, end)], []
        for statement in parsed:
            is_member = statement.role in ("step", "item", "row")
            statements.append(replace(statement, lead_in=lead_in) if is_member else statement)
            if not is_member and statement.role != "code":
                lead_in = statement.text if statement.role == "heading" else ""
        if token.nesting:
            ancestors = [*ancestors, token.tag] if token.nesting > 0 else ancestors[:-1]
    return _attach_markers_to_code(statements)


def split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in _find_sentence_spans(text)]


def _find_sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    ends = [
        found.end()
        for found in _SENTENCE_END.finditer(text)
        if found[0] != "." or not _is_abbreviation_period(text, found.start())
    ]
    for start, end in pairwise([0, *ends, len(text)]):
        if sentence := text[start:end].lstrip():
            yield end - len(sentence), end - len(sentence) + len(sentence.rstrip())


def _get_role(inline: Token, ancestors: list[str]) -> StatementRole:
    if ancestors[-1] != "p" or re.fullmatch(r"\*\*[^*.]+\*\*:?", inline.content):
        return "heading"
    return "step" if "ol" in ancestors else "item" if "ul" in ancestors else "prose"


def _parse_paragraph(content: str, role: StatementRole, draft: str, offset: int) -> list[Statement]:
    """Split `content`, which starts at or after `offset` in `draft`, into sentences."""
    masked = _UNSPLITTABLE.sub(lambda found: "X" * len(found[0]), content)
    masked = _NUMBERING.sub(lambda found: " " * len(found[0]), _WRAPPED_LINE.sub(" ", masked))
    if _INLINE_LIST.search(content):
        masked = _INLINE_NUMBER.sub(lambda found: "\n".ljust(len(found[0])), masked)
    statements = []
    for start, end in _find_sentence_spans(masked):
        offsets = []
        # In `draft`, each line may have an indent or a quotation prefix.
        for line in map(str.strip, content[start:end].split("\n")):
            offsets.append(max(offset, draft.find(line, offset)))
            offset = offsets[-1] + len(line)
        text = _flatten_inline(_NUMBERING.sub("", content[start:end]))
        statements.append(_parse_statement(text, role, offsets[0], offset))
    return statements


def _attach_markers_to_code(statements: list[Statement]) -> list[Statement]:
    """Extend each code block over a following line that has only markers."""
    attached = statements[:1]
    for previous, statement in pairwise(statements):
        if previous.role == "code" and not statement.text:
            attached[-1] = replace(previous, end=statement.end, cites=statement.cites)
        else:
            attached.append(statement)
    return attached


def _is_abbreviation_period(text: str, stop: int) -> bool:
    before = text[max(0, stop - 8) : stop]
    if _ABBREVIATION.search(before) or _DAY_AND_MONTH.search(text, max(0, stop - 2), stop + 6):
        return True
    shortened = re.search(r"(?:\b[^\W\d]{1,4}|[ap]\.m)$", before)
    return bool(shortened and _SENTENCE_CONTINUATION.match(text, stop + 1))


def _flatten_inline(markdown: str) -> str:
    parts = []
    url = ""
    for child in _PARSER.parseInline(markdown)[0].children or ():
        if child.type == "code_inline":
            parts.append(_mark_as_code(child.content))
        elif child.type in ("softbreak", "hardbreak"):
            parts.append(" ")
        elif child.type == "image":
            parts.append(f"{child.content} ({_format_link_target(child)})")
        elif child.type == "link_open":
            url = _format_link_target(child)
            parts.append("\ue005")
        elif child.type == "link_close":
            before, _, words = "".join(parts).rpartition("\ue005")
            parts = [
                before,
                f"({url}) [{words}]" if words.isdigit() else f"{words} ({url})",
            ]
        else:
            parts.append(child.content)
    return "".join(parts)


def _format_link_target(link: Token) -> str:
    """Return the URL and title. A URL that is not parsed as a value must match literally."""
    target = " ".join(map(str, link.attrs.values()))
    return target if re.match(r"https?://|mailto:|tel:", target) else f"\ue006{target}\ue006"


def _mark_as_code(text: str) -> str:
    return f"\ue004{text.translate(_ESCAPE_TABLE)}\ue004"


def _parse_statement(text: str, role: StatementRole, start: int, end: int) -> Statement:
    cites: list[int] = []
    for marker in _CITATION.findall(text):
        for first, last in re.findall(r"(\d+)(?: ?[–-] ?(\d+))?", marker):
            cites += [int(first), *range(int(first), int(last or first) + 1)[:50]]
    bare = _CITATION.sub("", text).translate(_UNESCAPE_TABLE).strip()
    if role == "prose" and bare.endswith((":", "：")):
        role = "heading"
    code = tuple(_CODE.findall(bare))
    link_targets = tuple(bare.split("\ue006")[1::2])
    text = re.sub("[\ue004\ue006]", "", bare)
    return Statement(
        text, role, tuple(dict.fromkeys(cites)), code, link_targets, start=start, end=end
    )
