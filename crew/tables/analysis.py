"""The state of one request's table analysis: what the reply must disclose, or must ask."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from crew.i18n.markup import truncate_to_line
from crew.masking import mask_text
from crew.request import Upload
from crew.tables.extraction import Column, Row, Table, extract_tables
from crew.tables.number_formats import DecimalSeparator, parse_number
from crew.tools.tool import ToolError
from knowledge.results import Turn

_MAX_LISTED_ITEMS = 10
_MAX_ITEM_CHARACTERS = 120
_NUMBER_FORMAT_TERM = re.compile(
    r"d[eé][cz]imal|thousands? sep|(?:are|is|for|mean|means|marks?) (?:the )?thousands|tausender"
    r"|millier|de miles|milhar|migliaia|(?:german|european|english|us) (?:number )?format",
    re.IGNORECASE,
)


class TableValueError(ToolError):
    """A result was withheld because it would misread a table. The tool itself did not fail."""


class Notice(NamedTuple):
    """A key of `FixedMessages` and its fields."""

    key: str
    file: str
    items: str


class Ambiguity(NamedTuple):
    file: str
    column: str
    text: str

    @property
    def fields(self) -> dict[str, str]:
        """The fields of the `ambiguous_number` message."""
        return {
            "file": self.file,
            "column": self.column,
            "value": self.text,
            "integer": re.sub("[.,]", "", self.text),
        }


class TableAnalysis:
    def __init__(
        self, uploads: Sequence[Upload], question: str = "", history: Sequence[Turn] = ()
    ) -> None:
        self.ambiguity: Ambiguity | None = None
        """The number that kept a result from being computed."""
        self.has_result = False
        self.confirmed_separator: DecimalSeparator | None = None
        self._notices: dict[Notice, None] = {}
        self._used_table_names: set[str] = set()
        self._uploads = uploads
        self._question = question
        self._history = history

    @property
    def has_tables(self) -> bool:
        documents = (upload.document for upload in self._uploads if upload.document)
        return any(block.kind == "table" for document in documents for block in document.blocks)

    @cached_property
    def tables(self) -> list[Table]:
        """The tables of the uploads. Blocking; read it in a worker thread."""
        return extract_tables(self._uploads)

    def find_ambiguities(self, columns: Sequence[tuple[Table, Column]]) -> Iterator[Ambiguity]:
        for table, column in columns:
            if column.separator is None and not self.confirmed_separator:
                cells = (row.cells[column.index] for row in table.rows + table.total_rows)
                numbers = (cell.parsed for cell in cells if cell.parsed and cell.stored is None)
                text = next(number.digits for number in numbers if number.is_ambiguous)
                yield Ambiguity(table.upload.name, column.name, text)

    def confirm_separator(self, separator: DecimalSeparator) -> None:
        """Accept the model's `separator` only if the user was asked or described the format."""
        user_texts = [self._question, *(t.text for t in self._history if t.role == "user")]
        replies = [turn.text for turn in self._history if turn.role == "assistant"]
        columns = [(table, column) for table in self.tables for column in table.columns]
        was_asked = any(
            ambiguity.text in reply and ambiguity.fields["integer"] in reply
            for ambiguity in self.find_ambiguities(columns)
            for reply in replies
        )
        if was_asked or any(map(_NUMBER_FORMAT_TERM.search, user_texts)):
            self.confirmed_separator, self.ambiguity = separator, None

    def reject_ambiguous_result(self, ambiguity: Ambiguity) -> TableValueError:
        """Record `ambiguity` and return the error to raise."""
        self.ambiguity = ambiguity
        return TableValueError(
            f"The result depends on whether {ambiguity.text} in column {ambiguity.column!r} has a "
            "decimal or a thousands separator. If the person has said which, call analyse_table "
            "with `decimal_separator`. Otherwise reply NO_ANSWER: they will be asked."
        )

    def record_usage(self, table: Table, columns: Sequence[Column]) -> None:
        """Record what a result computed from `columns` of `table` omits."""
        self._used_table_names.add(table.name)
        uncounted = [
            f"{table.get_label(row)}, {column.name}: {row.cells[column.index].text}"
            for column in columns
            for row in table.find_uncounted_rows(column)
        ]
        uncounted += [table.get_label(row) for row in table.struck_rows]
        mixed_units = [
            f"{column.name}: {', '.join(units)}"
            for column in columns
            if len(units := table.find_units(column)) > 1
        ]
        self._add_notice("cells_not_counted", table, uncounted)
        self._add_notice("totals_not_counted", table, list(map(table.get_label, table.total_rows)))
        self._add_notice(
            "possible_totals_counted", table, list(map(table.get_label, table.possible_total_rows))
        )
        self._add_notice("mixed_units", table, mixed_units)
        if row := table.first_row_as_data:
            texts = (cell.text for cell in row.cells if cell.text)
            self._add_notice("first_row_counted", table, [", ".join(texts)])
        if table.part_count > 1:
            header = ", ".join(table.header)
            self._add_notice("tables_combined", table, [f"{table.part_count} × ({header})"])
        for warning in table.upload.document.warnings[:3] if table.upload.document else ():
            self._notices[Notice("upload_warning", table.upload.name, warning)] = None

    def get_notices(self) -> list[Notice]:
        """Return the recorded notices, then one for each file that was used only in part."""
        notices = list(self._notices)
        for upload in self._uploads if self._used_table_names else ():
            tables = [table for table in self.tables if table.upload is upload]
            unused = [
                f"{table.name} ({', '.join(table.header)})"
                for table in tables
                if table.name not in self._used_table_names
            ]
            if 0 < len(unused) < len(tables):
                notices.append(Notice("tables_not_counted", upload.name, _join_items(unused)))
        return notices

    def check_operands(self, operands: Sequence[Decimal], expression: str) -> None:
        """Raise `TableValueError` if the model copied a cell as other than its value.

        `operands` are the unsigned literals in `expression`. Blocking; call it in a worker thread.
        """
        typed = map(parse_number, re.findall(r"\d+(?:[.,]\d+)*", self._question))
        copied = set(operands).difference(*(number.values.values() for number in typed if number))
        if not copied or not self.has_tables:
            return
        columns = [(t, column) for t in self.tables for column in t.columns if column.is_numeric]
        separator = self.confirmed_separator or "."
        valid: set[Decimal] = set()
        invalid: set[Decimal] = set()
        used = []
        for table, column in columns:
            displayed = _get_displayed_values(table.rows, column)
            if copied & displayed:
                for ambiguity in self.find_ambiguities([(table, column)]):
                    if any(value % 1 or value >= 1000 for value in copied & displayed):
                        raise self.reject_ambiguous_result(ambiguity)
            numbers = (column.get_value(row, separator) for row in table.rows)
            values = {Decimal(str(number)) for number in numbers if number is not None}
            valid |= {abs(value) for value in values if value >= 0 or "-" in expression}
            invalid |= displayed | _get_displayed_values(table.struck_rows, column)
            if len(copied & displayed) > 1:
                used.append((table, column))
                if not re.search("[-/]", expression):
                    invalid |= _get_displayed_values(table.total_rows, column)
        if misread := copied & invalid - valid:
            raise TableValueError(
                f"{min(misread)} is not a cell's value: it is rounded, in another number format, "
                "struck out or a total. Compute from `rows` with analyse_table."
            )
        for table, column in used:
            self.record_usage(table, [column])

    def describe_tables(self) -> str:
        """Describe the rows to the model, after an error or an empty result.

        Blocking; call it in a worker thread.
        """
        lines = []
        for table in self.tables[:10]:
            first_record = table.build_records(table.rows[:1], ".")
            lines.append(
                f"Table {table.name!r} has {len(table.rows)} rows, the first: "
                f"{str(first_record)[1:-1][:500]}"
            )
            lines += [
                f"Column {column.name!r} is None in some rows; leave those out."
                for column in table.columns[:20]
                if column.is_numeric and any(column.get_value(row) is None for row in table.rows)
            ]
        return "\n".join(lines)

    def _add_notice(self, key: str, table: Table, items: Sequence[str]) -> None:
        if items:
            self._notices[Notice(key, table.name, _join_items(items))] = None


def _join_items(items: Sequence[str]) -> str:
    # Masked first, because a truncated secret is no longer recognised.
    listed = [
        truncate_to_line(mask_text(item), _MAX_ITEM_CHARACTERS)
        for item in items[:_MAX_LISTED_ITEMS]
    ]
    if len(items) > _MAX_LISTED_ITEMS:
        listed.append(f"… (+{len(items) - _MAX_LISTED_ITEMS})")
    return "; ".join(listed)


def _get_displayed_values(rows: Sequence[Row], column: Column) -> set[Decimal]:
    """Return each unsigned value that the text of `column` could be read as, percentages aside."""
    numbers = (parse_number(row.cells[column.index].text.strip("~")) for row in rows)
    return {
        abs(value)
        for number in numbers
        if number and number.unit != "%"
        for value in number.values.values()
    }
