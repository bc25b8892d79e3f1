"""Removes the delimited comments of Markdown dialects and template languages from source text."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from knowledge.parsers.builder import DocumentBuilder


class CommentSyntax(NamedTuple):
    start: str
    end: str
    replacement: str = ""


TEMPLATE_COMMENTS = (
    # Liquid and Django, as a block and inline.
    CommentSyntax(r"\{%-?\s*comment\b[^%]{0,200}%\}", r"\{%-?\s*endcomment\s*-?%\}"),
    CommentSyntax(r"\{%-?\s*#", r"%\}"),
    # Jinja. `{#id}` is a heading's anchor, and `{#if x}` and `{{#each}}` are blocks.
    CommentSyntax(r"(?<![{$])\{#(?![^{}\n]{0,200}(?<!#)\})", r"#\}"),
    # Go templates and Handlebars.
    CommentSyntax(r"\{\{-?\s*/\*", r"\*/\s*-?\}\}"),
    CommentSyntax(r"\{\{!--", r"--\}\}"),
)
MARKDOWN_COMMENTS = (
    *TEMPLATE_COMMENTS,
    # The empty comment still ends a paragraph or a list.
    # At the start of a line it opens an HTML block, which the end of the document also closes.
    CommentSyntax(r"(?:(?m:^)|(?<=\n )|(?<=\n  )|(?<=\n   ))<!--(?!-?>)", r"-->|\Z", "<!---->"),
    CommentSyntax(r"<!--(?!-?>)", r"-->", "<!---->"),
    # MDX, kramdown, and a link definition that nothing refers to.
    CommentSyntax(r"\{\s*/\*", r"\*/\s*\}"),
    CommentSyntax(r"\{::comment\}", r"\{:/(?:comment)?\}"),
    CommentSyntax(r"(?m:^)\[(?://|comment)\]: *(?:#|<>) ", r"(?m:$)"),
    # Obsidian, as a block and within a paragraph. `50%%` is an escape, `%%NAME%%` a placeholder
    # and `'%%name%%'` an SQL pattern.
    CommentSyntax(r"(?m:^) *%%(?=\s)", r"%%(?!\w)"),
    CommentSyntax(
        r"(?<![\dA-Z_%'\"‘“=])%%(?!%|[A-Z_]+%%)(?=(?:[^%\n]|%(?!%)|\n(?!\n))*+%%(?!\w))", r"%%"
    ),
)
_RAW_BLOCK = CommentSyntax(r"\{%-?\s*raw\s*-?%\}", r"\{%-?\s*endraw\s*-?%\}")


def remove_comments(
    text: str,
    syntaxes: Sequence[CommentSyntax],
    find_code_spans: Callable[[str], Iterable[tuple[int, int]]],
    builder: DocumentBuilder,
) -> str:
    """Remove each terminated comment that starts outside the spans from `find_code_spans`."""
    syntaxes = [syntax for syntax in syntaxes if re.search(syntax.start, text)]
    if not syntaxes:
        return text
    syntaxes.append(_RAW_BLOCK)
    boundaries = [offset for span in find_code_spans(text) for offset in span]
    starts = re.compile("|".join(rf"(?<!\\)({syntax.start})" for syntax in syntaxes))
    unterminated: set[CommentSyntax] = set()
    parts, copied_until, position = [], 0, 0
    while start := starts.search(text, position):
        position = start.end()
        syntax = syntaxes[(start.lastindex or 1) - 1]
        if syntax in unterminated or bisect_right(boundaries, start.start()) % 2:
            continue
        if not (end := re.compile(syntax.end).search(text, position)):
            unterminated.add(syntax)
            continue
        position = end.end()
        if syntax is not _RAW_BLOCK:
            builder.warn_omitted("comments")
            parts += [text[copied_until : start.start()], syntax.replacement]
            # An empty line in place of the comment would end a table.
            is_whole_line = parts[-2].endswith("\n") and text.startswith("\n", position)
            copied_until = position + (is_whole_line and not syntax.replacement)
    return "".join([*parts, text[copied_until:]])
