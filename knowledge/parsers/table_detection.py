"""Finds the titles, notes and tables in the rows of a sheet or a CSV file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, zip_longest
from typing import Self

from knowledge.grid_data import PLACEHOLDER, GridData
from knowledge.parsers.builder import DocumentBuilder, collapse_whitespace
from knowledge.parsers.limits import check_character_count

Row = Sequence[str]
_UNIT = re.compile(r"\s*(\S{1,5}|[(\[].*[)\]])\s*")


class GridCell(str):
    """A cell's displayed text, with what the file stores behind it. See `GridData`."""

    __slots__ = ("is_aggregate", "is_repeated", "number")
    number: float | None
    is_aggregate: bool
    is_repeated: bool

    def __new__(
        cls,
        text: str,
        number: float | None,
        *,
        is_aggregate: bool = False,
        is_repeated: bool = False,
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.number, cell.is_aggregate, cell.is_repeated = number, is_aggregate, is_repeated
        return cell


def replace_cell_text(cell: str, text: str) -> str:
    """Return `text`, marked as the repeat of a merged cell if `cell` is one."""
    is_repeated = isinstance(cell, GridCell) and cell.is_repeated
    return GridCell(text, None, is_repeated=True) if is_repeated else text


def read_grid(rows: Iterable[Row], builder: DocumentBuilder, delimiter: str = "") -> None:
    """Rows above a header are text. A gap ends a table only if a new header follows it."""
    for table in _split_tables(rows):
        start = _find_header_index(table)
        for row in table[:start]:
            builder.add_text(" ".join(_get_nonempty_cells(row)))
        add_table(_merge_header_rows(table[start:]), builder, delimiter)


def add_table(rows: Sequence[Row], builder: DocumentBuilder, delimiter: str = "") -> None:
    """Add `rows` to `builder`, with the stored values of those cells that are a `GridCell`."""
    # The indexes must match the text, from which the builder drops empty rows and columns.
    rows = [row for row in rows if any(map(collapse_whitespace, row))]
    filled_columns: set[int] = set()
    for row in rows:
        filled_columns.update(
            index
            for index, cell in enumerate(row)
            if index not in filled_columns and collapse_whitespace(cell)
        )
    columns = sorted(filled_columns)
    numbers, aggregate_rows, repeated_cells = [], [], []
    for row_index, row in enumerate(rows):
        cells = [row[column] for column in columns if column < len(row)]
        stored = {index: cell for index, cell in enumerate(cells) if isinstance(cell, GridCell)}
        values = {index: cell.number for index, cell in stored.items() if cell.number is not None}
        numbers.append(tuple(map(values.get, range(max(values, default=-1) + 1))))
        if any(cell.is_aggregate for cell in stored.values()):
            aggregate_rows.append(row_index)
        repeated_cells += [
            (row_index, index)
            for index, cell in stored.items()
            if cell.is_repeated and any(map(str.isdigit, cell))
        ]
    grid = GridData(
        numbers=tuple(numbers) if any(numbers) else (),
        aggregate_rows=tuple(aggregate_rows),
        repeated_cells=tuple(repeated_cells),
        delimiter=delimiter,
    )
    builder.add_table(rows, grid)


def _split_tables(rows: Iterable[Row]) -> Iterator[list[Row]]:
    table: list[Row] = []
    numeric_end = gap_index = character_count = 0
    for row in rows:
        if not _get_nonempty_cells(row):
            gap_index = len(table)
            continue
        character_count += sum(map(len, row)) + len(row)
        check_character_count(character_count)
        if has_numeric_cell(row):
            if 0 < numeric_end <= gap_index and numeric_end < len(table):
                has_title = numeric_end == 1 or any(
                    len(_get_nonempty_cells(title)) < len(_get_nonempty_cells(table[-1]))
                    for title in table[numeric_end:-1]
                )
                if _is_new_header(table[-1], row, table[numeric_end - 1], has_title=has_title):
                    yield table[:numeric_end]
                    table = table[numeric_end:]
                gap_index = 0
            numeric_end = len(table) + 1
        table.append(row)
    if table:
        yield table


def _merge_header_rows(rows: list[Row]) -> list[Row]:
    """Merge a two-row header: group names above column names, or units below them."""
    if len(rows) < 3 or has_numeric_cell(rows[1]) or not has_numeric_cell(rows[2]):
        return rows
    if rows[1][0].strip() and any(PLACEHOLDER.fullmatch(cell.strip()) for cell in rows[1]):
        return rows
    upper, lower = zip(*zip_longest(rows[0], rows[1], fillvalue=""), strict=True)
    has_groups = len(_get_nonempty_cells(upper)) < len(_get_nonempty_cells(lower))
    has_units = (
        not lower[0].strip()
        and bool(upper[0].strip())
        and all(map(_UNIT.fullmatch, _get_nonempty_cells(lower)))
    )
    if not (has_groups or has_units):
        return rows
    if has_groups:
        upper = tuple(accumulate(upper, lambda group, cell: cell.strip() or group))
    return [[f"{above} {below}" for above, below in zip(upper, lower, strict=True)], *rows[2:]]


def _get_nonempty_cells(row: Row) -> list[str]:
    return [cell for cell in row if cell.strip()]


def has_numeric_cell(row: Row) -> bool:
    return any(any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell)) for cell in row)


def _find_header_index(rows: list[Row]) -> int:
    """Return the first row index with more than half the width of the widest of the first 20."""
    widths = [len(_get_nonempty_cells(row)) for row in rows[:20]]
    index = next(index for index, width in enumerate(widths) if width > max(widths) / 2)
    # A header may leave cells empty; the numbers below it then are not the header.
    if index and widths[index - 1] > 1 and has_numeric_cell(rows[index]):
        return index if has_numeric_cell(rows[index - 1]) else index - 1
    return index


def _is_new_header(row: Row, below: Row, previous_row: Row, *, has_title: bool) -> bool:
    """Return whether `row` labels the numbers in `below`. A lone "free" is a value instead."""
    names = [
        name.strip()
        for name, cell in zip(row, below, strict=False)
        if name.strip() and has_numeric_cell([cell])
    ]
    is_reshaped = (
        len(_get_nonempty_cells(row))
        == len(_get_nonempty_cells(below))
        != len(_get_nonempty_cells(previous_row))
    )
    if has_title or is_reshaped:
        return len(_get_nonempty_cells(row)) > 1 and not all(map(PLACEHOLDER.fullmatch, names))
    # A header is capitalised consistently and names each column differently; remarks are not.
    is_remark = _get_nonempty_cells(row)[0].strip()[0].isupper() and all(
        name[0].islower() for name in names
    )
    placeholder_count = sum(bool(PLACEHOLDER.fullmatch(name)) for name in names)
    return len(set(names)) >= 2 and placeholder_count < len(names) / 2 and not is_remark
