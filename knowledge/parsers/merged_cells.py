"""Expands merged cells, so that each table row is self-contained under one header row."""

from collections.abc import Sequence
from typing import NamedTuple

from knowledge.parsers.limits import check_character_count
from knowledge.parsers.table_detection import GridCell

_MAX_HEADER_ROWS = 3


class Cell(NamedTuple):
    text: str
    rows: range
    columns: range


def expand_merged_cells(cells: Sequence[Cell]) -> list[list[str]]:
    """Repeat each merged cell in the rows and columns it covers, but not across the full width."""
    cells = [cell for cell in cells if cell.text.strip()]
    if not cells:
        return []
    columns = sorted({cell.columns.start for cell in cells})
    row_starts = sorted({cell.rows.start for cell in cells})
    check_character_count(len(columns) * len(row_starts))
    grid = {top: dict.fromkeys(columns, "") for top in row_starts}
    character_count = 0
    for cell in cells:
        covered = [column for column in cell.columns if column in grid[cell.rows.start]]
        if len(covered) == len(columns):
            del covered[1:]
        for top in filter(grid.__contains__, cell.rows):
            text = (
                cell.text if top == cell.rows.start else GridCell(cell.text, None, is_repeated=True)
            )
            grid[top].update(dict.fromkeys(covered, text))
            character_count += len(cell.text) * len(covered)
        check_character_count(character_count)
    rows = [list(row.values()) for row in grid.values()]
    first_row_cells = [cell for cell in cells if cell.rows.start == row_starts[0]]
    header_row_count = sum(
        top < max(cell.rows.stop for cell in first_row_cells) for top in row_starts
    )
    has_groups = any(len(cell.columns) > 1 and len(cell.rows) == 1 for cell in first_row_cells)
    if has_groups and 1 < header_row_count <= min(_MAX_HEADER_ROWS, len(rows) - 1):
        levels = zip(*rows[:header_row_count], strict=True)
        rows[:header_row_count] = [
            [" ".join(dict.fromkeys(filter(None, names))) for names in levels]
        ]
    return rows
