"""Renders a table as a monospace grid if it fits a phone screen, or else one record per row."""

from dataclasses import replace

from adapters.markdown.spans import Span, join_spans, to_plain_text

_MAX_GRID_WIDTH_CHARACTERS = 42

Row = list[list[Span]]


def lay_out_table(rows: list[Row], style: Span) -> list[Span]:
    grid = _render_grid(rows)
    # A grid misaligns wide and right-to-left scripts, and its links are not clickable.
    is_aligned = all(character < "\u0300" or character in "€–—’" for character in grid)
    has_links = any(span.link or span.strike for row in rows for cell in row for span in cell)
    if (
        is_aligned
        and not has_links
        and max(map(len, grid.split("\n"))) <= _MAX_GRID_WIDTH_CHARACTERS
    ):
        return [Span(grid, block="code")]
    headings, *body = rows
    if not body:
        return join_spans(headings, replace(style, text=" · "))
    return join_spans(
        (_render_record(headings, row, style) for row in body), replace(style, text="\n\n")
    )


def _render_grid(rows: list[Row]) -> str:
    texts = [[to_plain_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    texts.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in texts)


def _render_record(headings: Row, row: Row, style: Span) -> list[Span]:
    fields = (
        join_spans(
            [[replace(span, bold=True) for span in heading], cell], replace(style, text=": ")
        )
        for heading, cell in zip(headings, row, strict=True)
    )
    return join_spans(fields, replace(style, text="\n"))
