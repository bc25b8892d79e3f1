"""Distinguishes total and subtotal rows from data rows, by formula, label and arithmetic."""

import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from importlib.resources import files
from typing import Literal, NamedTuple

_VOCABULARY = tomllib.loads(files("crew.tables").joinpath("total_labels.toml").read_text("utf-8"))
_TOTAL_PHRASE = re.compile(
    rf"(?<!\S)(?:{'|'.join(_VOCABULARY['unambiguous'] + _VOCABULARY['total'])})(?!\S)"
    # Chinese and Japanese append the word without a space.
    r"|[合小総總总][計计]$"
)
_WORD_SEPARATORS = re.compile(r"(?:[^\w\u0900-\u0e7f]|[\d_])+")
_SUM_TOLERANCE = Decimal("0.015")
# More rows than this after the last total are another section, not a footer.
_MAX_FOOTER_ROWS = 5

LabelKind = Literal["unambiguous", "generic", "specific", "ambiguous", "average", "empty", "other"]


class RowSummary(NamedTuple):
    labels: list[str]
    """The texts of the row's non-numeric cells."""
    numbers: dict[int, Decimal]
    """By column index."""
    has_aggregate_formula: bool


@dataclass
class _RunningSums:
    """Prefix sums of the data rows, so that checking a row does not iterate over the table."""

    totals: dict[int, Decimal] = field(default_factory=dict)
    row_count: int = 0

    def add_row(self, row: RowSummary) -> _RunningSums:
        totals = self.totals | {
            column: self.totals.get(column, 0) + value for column, value in row.numbers.items()
        }
        return _RunningSums(totals, self.row_count + bool(row.numbers))

    def is_near(self, row: RowSummary, divisor: int = 1) -> bool:
        """Whether a number of `row` is within 2% of its column's sum over `divisor`."""
        return self.row_count > 1 and any(
            abs(self.totals.get(column, 0) - value * divisor) < abs(value * divisor) / 50
            for column, value in row.numbers.items()
        )

    def count_summed_rows(self, start: _RunningSums, row: RowSummary) -> int:
        """Return the number of rows since `start` if `row` holds their sum, otherwise 0."""
        row_count = self.row_count - start.row_count
        for column, value in row.numbers.items():
            difference = self.totals.get(column, 0) - start.totals.get(column, 0) - value
            # With one row, only a match in every column is evidence: a rate or a year may repeat.
            is_match = abs(difference) < _SUM_TOLERANCE
            if row_count == 1 and not is_match:
                return 0
            if row_count > 1 and is_match and value:
                return row_count
        return int(row_count == 1 and bool(row.numbers))


def find_total_rows(rows: Sequence[RowSummary], header: Sequence[str]) -> set[int]:
    """Return the indexes of the `rows` that aggregate other rows."""
    header_words = {word for name in header for word in _normalize_label(name).split()}
    kinds = [_classify_labels(row.labels, header_words) for row in rows]
    first_index = next((index for index, row in enumerate(rows) if row.numbers), None)
    if first_index is not None and _is_opening_balance(rows[first_index]):
        kinds[first_index] = "other"
    if set(kinds) <= {"other"} and not any(row.has_aggregate_formula for row in rows):
        return set()
    data_indexes = [
        index
        for index, row in enumerate(rows)
        if row.numbers
        and kinds[index] in ("other", "specific", "ambiguous")
        and not row.has_aggregate_formula
    ]
    label_count = min((len(rows[index].labels) for index in data_indexes), default=0)
    first_data_index, last_data_index = min(data_indexes, default=0), max(data_indexes, default=0)
    prefix_sums = [_RunningSums()]
    for index, row in enumerate(rows):
        is_data = kinds[index] == "other" and not row.has_aggregate_formula
        prefix_sums.append(prefix_sums[-1].add_row(row) if is_data else prefix_sums[-1])

    total_indexes: set[int] = set()
    sums = _RunningSums()
    section_starts = [sums]
    seen_words: set[str] = set()
    for index, (row, kind) in enumerate(zip(rows, kinds, strict=True)):
        is_total = row.has_aggregate_formula or kind == "unambiguous"
        if not is_total and kind != "other":
            starts = [section_starts[0], *section_starts[-8:]]
            summed_count = max(sums.count_summed_rows(start, row) for start in starts)
            # A data row fills the descriptive columns that the other data rows fill.
            is_sparse = len(row.labels) < label_count
            is_outside_data = not first_data_index < index < last_data_index
            if kind == "ambiguous":
                is_total = summed_count > 1 or _precedes_its_addends(index, row, prefix_sums)
            elif kind == "empty":
                is_total = is_sparse and summed_count > 1
            elif kind == "average":
                is_total = is_sparse or (is_outside_data and sums.is_near(row, sums.row_count))
            elif kind == "generic":
                is_total = (
                    summed_count > (len(row.labels) > 1)
                    or is_sparse
                    or (is_outside_data and (len(row.labels) == 1 or sums.is_near(row)))
                    or _precedes_its_addends(index, row, prefix_sums)
                )
            else:
                names_group = _get_qualifiers(row.labels) <= seen_words
                is_total = (
                    summed_count > (not names_group)
                    or (names_group and is_sparse)
                    or (is_outside_data and sums.is_near(row))
                    or (index == last_data_index and _includes_missing_values(rows, index, sums))
                    or _precedes_its_addends(index, row, prefix_sums)
                )
        if is_total:
            total_indexes.add(index)
        else:
            sums = sums.add_row(row)
            if kind != "specific":
                seen_words.update(_normalize_label(" ".join(row.labels)).split())
        if is_total or not row.numbers:
            section_starts.append(sums)
    # A table of nothing but totals is a summary of another table, and they are its data.
    if not sums.row_count:
        return set()
    derived_labels = _VOCABULARY["derived"] + _VOCABULARY["average"]
    return total_indexes | {
        index
        for index in _find_footer_rows(rows, total_indexes)
        if _normalize_label(" ".join(rows[index].labels)) in derived_labels
    }


def find_possible_total_rows(rows: Sequence[RowSummary], total_indexes: set[int]) -> list[int]:
    """Return the indexes of the data rows that may be totals, which a reply must name.

    These are the rows after the last total, and a first or last row that has a total phrase or
    holds the sum of the others.
    """
    indexes = [i for i, row in enumerate(rows) if row.numbers and i not in total_indexes]
    possible = set(_find_footer_rows(rows, total_indexes))
    for index in indexes[:1] + indexes[-1:]:
        column, value = max(rows[index].numbers.items())
        column_sum = sum(rows[other].numbers.get(column, 0) for other in indexes)
        is_sum = len(indexes) > 2 and value and abs(column_sum - 2 * value) < _SUM_TOLERANCE
        if is_sum or any(map(_TOTAL_PHRASE.search, map(_normalize_label, rows[index].labels))):
            possible.add(index)
    return sorted(possible)


def _find_footer_rows(rows: Sequence[RowSummary], total_indexes: set[int]) -> list[int]:
    """Return the indexes of the numeric rows after the last total, if that follows its data."""
    last_total_index = max(total_indexes, default=0)
    indexes = [i for i, row in enumerate(rows) if row.numbers and i not in total_indexes]
    footer = [index for index in indexes if index > last_total_index]
    has_data_above = bool(indexes) and indexes[0] < last_total_index
    return footer if has_data_above and len(footer) <= _MAX_FOOTER_ROWS else []


def _is_opening_balance(row: RowSummary) -> bool:
    label = _normalize_label(" ".join(row.labels))
    return any(phrase in label for phrase in _VOCABULARY["opening"])


def _includes_missing_values(rows: Sequence[RowSummary], index: int, sums: _RunningSums) -> bool:
    """Whether the row at `index` exceeds `sums` while a row above it has no number."""
    return (
        sums.row_count > 1
        and any(not row.numbers for row in rows[:index])
        and all(value > sums.totals.get(column, 0) for column, value in rows[index].numbers.items())
    )


def _precedes_its_addends(index: int, row: RowSummary, prefix_sums: list[_RunningSums]) -> bool:
    """Whether `row` heads a group: it holds the sum of the rows up to the next non-data row."""
    end = index + 1
    while end + 1 < len(prefix_sums) and prefix_sums[end + 1] is not prefix_sums[end]:
        end += 1
    return prefix_sums[end].count_summed_rows(prefix_sums[index], row) > 1


def _normalize_label(label: str) -> str:
    return _WORD_SEPARATORS.sub(" ", label.lower()).strip()


def _get_qualifiers(labels: Sequence[str]) -> set[str]:
    """Return the words beside the total phrase that are not generic, such as a region's name."""
    label = next(filter(_TOTAL_PHRASE.search, map(_normalize_label, labels)))
    return set(_TOTAL_PHRASE.sub(" ", label).split()).difference(_VOCABULARY["qualifiers"])


def _classify_labels(labels: Sequence[str], header_words: Collection[str]) -> LabelKind:
    if not labels:
        return "empty"
    if _normalize_label(labels[0]) in _VOCABULARY["average"]:
        return "average"
    if _normalize_label(labels[0]) in _VOCABULARY["ambiguous"]:
        return "ambiguous"
    matches = (_TOTAL_PHRASE.search(_normalize_label(label)) for label in labels)
    if not (match := next(filter(None, matches), None)):
        return "other"
    qualifiers = _get_qualifiers(labels).difference(header_words)
    # "Total Care plan" names a product, and "Total care costs" does not.
    if len(qualifiers) > 1 and match.string.split()[-1] in _VOCABULARY["products"]:
        return "other"
    if match[0] in _VOCABULARY["unambiguous"] and len(labels) == 1:
        return "unambiguous"
    return "specific" if qualifiers else "generic"
