"""What openpyxl's streaming mode omits from a worksheet: visibility, formulas, merges and links."""

import posixpath
import re
from io import BytesIO
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from defusedxml.ElementTree import fromstring, iterparse
from openpyxl.packaging.relationship import get_dependents
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import REL_NS

Position = tuple[int, int]
TextRuns = list[tuple[str, bool | None]]
"""Each run's text and whether it is struck out; None inherits the cell's font."""

_MAX_COLUMN = 16_384
_RELEVANT_XML = re.compile(
    rb"[<:](?:mergeCell|hyperlink|f|strike)[ >/]|hidden=|(?:ht|width)=.0(?:\.0*)?[\"']"
)
_AGGREGATE_FUNCTION = re.compile(r"(?:SUBTOTAL\(\d+,|AGGREGATE\(\d+,\d+,|SUM\(|AVERAGE\()")
_ROUND_FUNCTION = re.compile(r"ROUND\((.+),\d+\)")
_TABLE_COLUMN_AGGREGATE = re.compile(r"SUBTOTAL\(\d+,[\w.]*\[[^\[\]@]+\]\)")


class SheetMetadata:
    """Rows and columns count from 1."""

    def __init__(self, package: ZipFile, path: str, struck_strings: dict[str, TextRuns]) -> None:
        self.merged_ranges: dict[Position, CellRange] = {}
        self.links: dict[Position, str] = {}
        self.text_runs: dict[Position, TextRuns] = {}
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self.aggregate_cells: set[Position] = set()
        self.has_uncalculated_formula = False
        self._struck_strings = struck_strings
        self._shared_aggregates: set[str] = set()
        content = package.read(path)
        if struck_strings or _RELEVANT_XML.search(content):
            self._parse_sheet(package, path, content)

    def _parse_sheet(self, package: ZipFile, path: str, content: bytes) -> None:
        relations_path = "/_rels/".join(posixpath.split(path)) + ".rels"
        has_relations = relations_path in package.namelist()
        relations = get_dependents(package, relations_path) if has_relations else ()
        targets = {relation.Id: relation.Target for relation in relations}
        row_number = 0
        filters: list[Element] = []
        for _, element in iterparse(BytesIO(content)):
            match element.tag.rpartition("}")[2]:
                case "row":
                    row_number = int(float(element.get("r", row_number + 1)))
                    self._parse_row(element, row_number)
                    element.clear()
                case "col" if _is_hidden(element, "width"):
                    last_column = min(int(element.attrib["max"]), _MAX_COLUMN)
                    self.hidden_columns.update(range(int(element.attrib["min"]), last_column + 1))
                case "mergeCell":
                    cells = CellRange(element.attrib["ref"])
                    self.merged_ranges[cells.min_row, cells.min_col] = cells
                case "hyperlink":
                    cells = CellRange(element.attrib["ref"])
                    relation_id = element.get(f"{{{REL_NS}}}id")
                    self.links[cells.min_row, cells.min_col] = targets.get(relation_id, "")
                case "tablePart" if self.hidden_rows:
                    table = fromstring(package.read(targets[element.get(f"{{{REL_NS}}}id")]))
                    filters += table.findall("{*}autoFilter")
                case "worksheet":
                    # Only a direct child: the filter of a custom view is not applied.
                    filters += element.findall("{*}autoFilter")
        for auto_filter in filters:
            if auto_filter.find("{*}filterColumn/*") is not None:
                cells = CellRange(auto_filter.attrib["ref"])
                self.hidden_rows = {
                    row for row in self.hidden_rows if not cells.min_row < row <= cells.max_row
                }

    def _parse_row(self, row: Element, row_number: int) -> None:
        if _is_hidden(row, "ht"):
            self.hidden_rows.add(row_number)
        column = 0
        for cell in row:
            reference = cell.get("r")
            column = coordinate_to_tuple(reference)[1] if reference else column + 1
            for child in cell:
                match child.tag.rpartition("}")[2]:
                    case "f":
                        self._parse_formula(cell, child, (row_number, column))
                    case "is" if runs := _parse_text_runs(child):
                        self.text_runs[row_number, column] = runs
                    case "v" if cell.get("t") == "s" and child.text in self._struck_strings:
                        self.text_runs[row_number, column] = self._struck_strings[child.text]

    def _parse_formula(self, cell: Element, formula: Element, position: Position) -> None:
        if cell.get("t") != "str" and not cell.findtext("{*}v"):
            self.has_uncalculated_formula = True
        shared_index = formula.get("si")
        if shared_index in self._shared_aggregates or _is_aggregate(formula.text or "", position):
            self.aggregate_cells.add(position)
            if shared_index:
                self._shared_aggregates.add(shared_index)


def read_struck_strings(package: ZipFile) -> dict[str, TextRuns]:
    """Return the shared strings with formatted runs, by index, if any run is struck out."""
    paths = [path for path in package.namelist() if path.lower().endswith("sharedstrings.xml")]
    content = package.read(paths[0]) if paths else b""
    if not re.search(rb"[<:]strike[ />]", content):
        return {}
    strings = enumerate(fromstring(content).findall("{*}si"))
    return {str(index): runs for index, item in strings if (runs := _parse_text_runs(item))}


def _parse_text_runs(string: Element) -> TextRuns:
    if string.find("{*}r/{*}rPr") is None:
        return []
    runs: TextRuns = []
    for run in string.findall("{*}r"):
        strike = run.find("{*}rPr/{*}strike")
        is_struck = strike is not None and strike.get("val", "1") in ("1", "true")
        runs.append((run.findtext("{*}t", ""), None if run.find("{*}rPr") is None else is_struck))
    return runs


def _is_hidden(dimension: Element, size_attribute: str) -> bool:
    """A collapsed outline group is not hidden: it shows a button that expands it."""
    is_invisible = dimension.get("hidden") in ("1", "true") or not float(
        dimension.get(size_attribute, 1)
    )
    return is_invisible and dimension.get("outlineLevel", "0") == "0"


def _is_aggregate(formula: str, position: Position) -> bool:
    """Whether `formula` only adds or averages several other cells of the column at `position`."""
    formula = re.sub(r"[\s$]|_XLFN\.", "", formula.upper()).lstrip("=+")
    if rounded := _ROUND_FUNCTION.fullmatch(formula):
        formula = rounded[1]
    if _TABLE_COLUMN_AGGREGATE.fullmatch(formula):
        return True
    row_number, column = position
    operands = re.split(r"[+,:]", _AGGREGATE_FUNCTION.sub("", formula).replace(")", ""))
    letter = get_column_letter(column)
    return len(operands) > 1 and all(
        re.fullmatch(rf"{letter}\d+", operand) and operand != f"{letter}{row_number}"
        for operand in operands
    )
