"""AsciiDoc: plain text without its comments."""

import re
from collections.abc import Iterator

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.text import read_paragraphs

_LITERAL_DELIMITER = re.compile(r"-{4,}|\.{4,}|\+{4,}|```")
_COMMENT_DELIMITER = re.compile(r"/{4,}")
_LINE_COMMENT = re.compile(r"//(?!/)")


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    lines = map(str.rstrip, builder.decode_text(data).split("\n"))
    read_paragraphs("\n".join(_remove_comments(lines, builder)), builder)


def _remove_comments(lines: Iterator[str], builder: DocumentBuilder) -> Iterator[str]:
    previous = literal_end = ""
    for line in lines:
        if literal_end:
            literal_end = "" if line == literal_end else literal_end
        elif _COMMENT_DELIMITER.fullmatch(line) or line == "[comment]":
            # `[comment]` applies to the open block or the paragraph after it.
            end = line if line != "[comment]" else "--" if next(lines, "") == "--" else ""
            while next(lines, end) != end:
                pass
            builder.warn_omitted("comments")
            line = ""
        elif _LINE_COMMENT.match(line):
            builder.warn_omitted("comments")
            continue
        elif delimiter := _LITERAL_DELIMITER.match(line):
            is_underline = previous[:1].isalnum() and abs(len(previous) - len(line)) <= 1
            if delimiter[0] == "```" or (delimiter[0] == line and not is_underline):
                literal_end = delimiter[0]
        previous = line
        yield line
