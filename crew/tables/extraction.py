"""Converts the table blocks of uploads into typed rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from crew.request import Upload
from crew.tables.number_formats import (
    DecimalSeparator,
    ParsedNumber,
    find_proven_separators,
    infer_separator,
    is_identifier,
    parse_number,
)
from crew.tables.total_rows import RowSummary, find_possible_total_rows, find_total_rows
from knowledge.documents import Block
from knowledge.grid_data import PLACEHOLDER, GridData

Value = str | int | float | None
Record = dict[str, Value]

_STRUCK_TEXT = re.compile(r"~~.+?~~")
_DIGIT_MASK = re.compile(r"\d[-) ]+\d")  # As in a telephone number.
_ENGLISH_WORD = re.compile(
    r"\b(?:the|of|and|by|with|from|are|this|amount|cost|price|item|value|quantity|salary|fee|sale"
    r"|revenue|expense|income|month|year|rent|category|product|customer|department)s?\b"
)
_YEAR = re.compile(r"19[6-9]\d|20(?!00)[0-4]\d")


class Cell(NamedTuple):
    text: str = ""
    parsed: ParsedNumber | None = None
    stored: Decimal | None = None
    is_repeated: bool = False

    @property
    def is_number(self) -> bool:
        return self.stored is not None or self.parsed is not None

    def get_value(self, separator: DecimalSeparator) -> Decimal | None:
        if self.stored is None and self.parsed:
            return self.parsed.get_value(separator)
        return self.stored


class Row(NamedTuple):
    cells: list[Cell]
    has_aggregate_formula: bool = False


@dataclass
class Column:
    name: str
    index: int
    is_numeric: bool
    separator: DecimalSeparator | None = "."
    """None if the column has an ambiguous number and nothing in the file decides it."""
    counts_merged_once: bool = False

    def get_value(self, row: Row, default_separator: DecimalSeparator = ".") -> Value:
        cell = row.cells[self.index]
        if not self.is_numeric:
            return cell.text or None
        value = cell.get_value(self.separator or default_separator)
        if value is None or (cell.is_repeated and self.counts_merged_once):
            return None
        return int(value) if value == value.to_integral_value() else float(value)


@dataclass
class Table:
    name: str
    upload: Upload
    header: list[str]
    rows: list[Row]
    """The data rows."""
    delimiter: str = ""
    columns: list[Column] = field(default_factory=list)
    total_rows: list[Row] = field(default_factory=list)
    struck_rows: list[Row] = field(default_factory=list)
    possible_total_rows: list[Row] = field(default_factory=list)
    """The data rows that may be totals."""
    first_row_as_data: Row | None = None
    """The row in the header's position, if it was taken as data."""
    part_count: int = 1
    """The number of tables with this header that were combined."""

    def get_label(self, row: Row) -> str:
        """Return the text that identifies `row` to a user."""
        texts = (row.cells[column.index].text for column in self.columns if not column.is_numeric)
        return next(filter(None, texts), "") or next(cell.text for cell in row.cells if cell.text)

    def find_uncounted_rows(self, column: Column) -> list[Row]:
        """Return the rows whose cell in `column` has text but contributes no number."""
        return [r for r in self.rows if r.cells[column.index].text and column.get_value(r) is None]

    def find_units(self, column: Column) -> list[str]:
        numbers = (row.cells[column.index].parsed for row in self.rows)
        units = {number.unit.lower().rstrip("s."): number.unit for number in numbers if number}
        return sorted(filter(None, units.values()))

    def build_records(self, rows: Sequence[Row], separator: DecimalSeparator) -> list[Record]:
        """`separator` applies to the columns that the file leaves ambiguous."""
        lossy_columns = [
            column
            for column in self.columns
            if column.is_numeric
            and (self.find_uncounted_rows(column) or len(self.find_units(column)) > 1)
        ]
        return [
            {column.name: column.get_value(row, separator) for column in self.columns}
            | {f"{column.name} (text)": row.cells[column.index].text for column in lossy_columns}
            for row in rows
        ]


def extract_tables(uploads: Sequence[Upload]) -> list[Table]:
    """Return the tables, the newest upload's first. Blocks with the same header are one table."""
    tables: list[Table] = []
    for upload in reversed(uploads):
        file_tables: dict[tuple[str, str], Table] = {}
        blocks = upload.document.blocks if upload.document else ()
        for previous, block in pairwise([*blocks[:1], *blocks]):
            if block.kind != "table":
                continue
            sheet = block.place if block.place.startswith("sheet") else ""
            label = " ".join(filter(None, (upload.name, sheet, *block.headings[-1:])))
            header, *rows = _parse_block(block)
            key = label, block.table_header or header.cells[0].text
            if key not in file_tables:
                name = _make_unique(label, [table.name for table in tables])
                delimiter = block.grid.delimiter if block.grid else ""
                table = Table(name, upload, [cell.text for cell in header.cells], [], delimiter)
                if _is_data_row(header):
                    table.header, table.rows, table.first_row_as_data = [], [header], header
                file_tables[key] = table
                tables.append(table)
            # A table that continues on the next page follows itself directly.
            elif previous.kind != "table" or previous.place == block.place:
                file_tables[key].part_count += 1
            file_tables[key].rows += rows
        for table in file_tables.values():
            _detect_columns(table)
        _infer_separators(file_tables.values(), is_english=_is_english(upload))
        for table in file_tables.values():
            _separate_total_rows(table)
        # The first table becomes `rows`, which a cover sheet without numbers should not.
        first_index = len(tables) - len(file_tables)
        tables[first_index:] = sorted(
            file_tables.values(), key=lambda table: not any(c.is_numeric for c in table.columns)
        )
    return tables


def _make_unique(name: str, taken: list[str]) -> str:
    candidates = (name, *(f"{name} {number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _parse_block(block: Block) -> list[Row]:
    """Return the header row, then the other rows."""
    grid = block.grid or GridData()
    aggregate_rows, repeated_cells = set(grid.aggregate_rows), set(grid.repeated_cells)
    # An upload from before `Block.grid` has only a sheet's displayed text, with a decimal point.
    is_legacy_sheet = block.grid is None and block.place.startswith("sheet")
    lines = filter(None, (block.table_header, *block.text.split("\n")))
    rows = []
    for row_index, line in enumerate(lines):
        numbers = dict(enumerate(grid.numbers[row_index])) if grid.numbers else {}
        cells = []
        for index, escaped in enumerate(re.split(r"(?<![^ ])\|(?![^ ])", line)):
            text = escaped.strip().replace("\\|", "|")
            parsed = parse_number(_STRUCK_TEXT.sub("", text).strip())
            stored = None if (number := numbers.get(index)) is None else Decimal(repr(number))
            if not parsed and _DIGIT_MASK.search(text):
                stored = None
            elif is_legacy_sheet and parsed:
                stored = parsed.get_value(".")
            cells.append(Cell(text, parsed, stored, (row_index, index) in repeated_cells))
        rows.append(Row(cells, row_index in aggregate_rows))
    return rows


def _is_data_row(header: Row) -> bool:
    """Whether a table has no header. Years and ascending tiers are column names, not amounts."""
    cells = [cell for cell in header.cells if cell.text]
    values = [value for cell in cells if (value := cell.get_value(".")) is not None]
    has_years = any(_YEAR.fullmatch(cell.text) for cell in cells)
    has_tiers = len(values) > 2 and all(left < right for left, right in pairwise(values))
    return bool(values) and cells[-1].is_number and not (has_years or has_tiers)


def _detect_columns(table: Table) -> None:
    width = max([len(table.header), *(len(row.cells) for row in table.rows)])
    header = table.header + [""] * (width - len(table.header))
    rows, table.rows = table.rows, []
    for row in rows:
        row.cells.extend([Cell()] * (width - len(row.cells)))
        texts = [cell.text for cell in row.cells]
        if not _STRUCK_TEXT.sub("", "".join(texts)).strip():
            table.struck_rows += [row] if any(texts) else []
        elif texts == header:
            table.part_count += 1
        else:
            table.rows.append(row)
    for index, title in enumerate(header):
        name = _make_unique(
            title or f"column {index + 1}", [column.name for column in table.columns]
        )
        cells = [row.cells[index] for row in table.rows]
        column = Column(name, index, _is_numeric(cells, is_first_column=index == 0))
        # A merged year or leading key labels each of its rows; a merged amount exists once.
        column.counts_merged_once = index > 0 and not all(
            _YEAR.fullmatch(cell.text) for cell in cells if cell.is_repeated
        )
        table.columns.append(column)


def _is_numeric(cells: Sequence[Cell], *, is_first_column: bool) -> bool:
    """Compare the counts of numbers and distinct words. A first column usually holds labels."""
    numbers = [cell.text for cell in cells if cell.is_number]
    if any(map(is_identifier, numbers)) and all(map(str.isdigit, numbers)):
        return False
    words = {_STRUCK_TEXT.sub("", cell.text).strip() for cell in cells if not cell.is_number}
    word_count = sum(bool(word) and not PLACEHOLDER.fullmatch(word) for word in words)
    return bool(numbers) and len(numbers) * (1 if is_first_column else 3) >= word_count


def _get_typed_numbers(table: Table, column: Column) -> list[ParsedNumber]:
    cells = (row.cells[column.index] for row in table.rows)
    return [cell.parsed for cell in cells if cell.parsed and cell.stored is None]


def _is_english(upload: Upload) -> bool:
    blocks = upload.document.blocks[:50] if upload.document else ()
    sample = " ".join(f"{block.table_header} {block.text[:1000]}" for block in blocks)
    return len(set(_ENGLISH_WORD.findall(sample.lower()))) > 1


def _infer_separators(tables: Iterable[Table], *, is_english: bool) -> None:
    columns = [
        (table, column, _get_typed_numbers(table, column))
        for table in tables
        for column in table.columns
        if column.is_numeric
    ]
    proven = set().union(*(find_proven_separators(numbers) for *_, numbers in columns))
    for table, column, numbers in columns:
        column.separator = infer_separator(numbers, proven, table.delimiter, is_english=is_english)


def _separate_total_rows(table: Table) -> None:
    summaries = []
    for row in table.rows:
        numbers, labels = {}, []
        for column, cell in zip(table.columns, row.cells, strict=True):
            value = column.get_value(row)
            if isinstance(value, int | float):
                numbers[column.index] = Decimal(repr(value))
            elif cell.text and not cell.is_repeated and not PLACEHOLDER.fullmatch(cell.text):
                labels.append(cell.text)
        summaries.append(
            RowSummary(list(dict.fromkeys(labels)), numbers, row.has_aggregate_formula)
        )
    indexes = find_total_rows(summaries, table.header)
    table.total_rows = [table.rows[index] for index in sorted(indexes)]
    table.possible_total_rows = [
        table.rows[index] for index in find_possible_total_rows(summaries, indexes)
    ]
    table.rows = [row for index, row in enumerate(table.rows) if index not in indexes]
