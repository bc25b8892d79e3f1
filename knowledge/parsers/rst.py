"""reStructuredText: plain text without its comments."""

import re
from collections.abc import Iterator

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.text import read_paragraphs

# Explicit markup that is no footnote, target, substitution or directive. Sphinx hides `todo`.
_COMMENT = re.compile(r"\.\.(?:$|\s+(?:todo::|(?!\[\S+\](?:\s|$)|_|\|\S|[\w:.+-]+ ?::(?:\s|$))\S))")
_LITERAL_START = re.compile(
    r"\.\.\s+(?:code|code-block|sourcecode|parsed-literal)::|(?!\.\. ).*::$"
)


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    lines = builder.decode_text(data).split("\n")
    read_paragraphs("\n".join(_remove_comments(lines, builder)), builder)


def _remove_comments(lines: list[str], builder: DocumentBuilder) -> Iterator[str]:
    block_indent: int | None = None
    is_comment = False
    for index, line in enumerate(lines):
        content = line.strip()
        indent = len(line.expandtabs()) - len(line.expandtabs().lstrip())
        if content and (block_indent is None or indent <= block_indent):
            is_comment = bool(_COMMENT.match(content))
            block_indent = indent if is_comment or _LITERAL_START.match(content) else None
            # An empty comment before a blank line does not include the indented text after it.
            if content == ".." and not "".join(lines[index + 1 : index + 2]).strip():
                block_indent = None
        if is_comment and content not in ("", ".."):
            builder.warn_omitted("comments")
        yield "" if is_comment else line
