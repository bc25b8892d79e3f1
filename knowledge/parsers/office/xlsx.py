"""Excel: the visible cells of every visible sheet, with values as they are displayed."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import get_column_letter

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.limits import check_page_count
from knowledge.parsers.links import extract_link_target
from knowledge.parsers.office.number_format import format_cell_value, get_stored_number
from knowledge.parsers.office.package import open_package
from knowledge.parsers.office.sheet_metadata import Position, SheetMetadata, read_struck_strings
from knowledge.parsers.strikethrough import join_runs
from knowledge.parsers.table_detection import GridCell, read_grid

_MAX_LISTED_REFERENCES = 10
_BLANK_NUMBER_FORMAT = ";;;"


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    file = open_package(data)
    # Unlike `load_workbook`, the reader exposes the package path of each sheet.
    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    workbook = reader.wb
    sheet_paths = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
    with closing(workbook), ZipFile(file) as package:
        check_page_count(len(workbook.worksheets), "sheets")
        struck_strings = read_struck_strings(package)
        for sheet in workbook.worksheets:
            if sheet.sheet_state != "visible":
                builder.warn_hidden(f"sheet {sheet.title} is hidden and was not read")
                continue
            builder.start_location(f"sheet {sheet.title}")
            metadata = SheetMetadata(package, sheet_paths[sheet.title], struck_strings)
            read_grid(_read_rows(sheet, metadata, builder), builder)
            if metadata.has_uncalculated_formula:
                builder.warnings.append(
                    f"sheet {sheet.title} has formulas with no saved result; "
                    "open the workbook in a spreadsheet program and save it"
                )
    if builder.is_empty and not builder.warnings:
        raise UnreadableDocumentError("the workbook has no content")


def _read_rows(
    sheet: Any, metadata: SheetMetadata, builder: DocumentBuilder
) -> Iterator[list[str]]:
    """Yield the visible rows, then warn in `builder` of what was hidden."""
    # Programs other than Excel often declare a wrong size.
    sheet.reset_dimensions()
    merged_cells: dict[int, tuple[int, GridCell]] = {}
    omitted: dict[str, None] = {}
    for row_number, row in enumerate(sheet.iter_rows(), start=1):
        cells: dict[int, GridCell] = {}
        for column, cell in enumerate(row, start=1):
            if cell.value is None:
                continue
            position = _find_visible_position((row_number, column), metadata)
            if position is None or cell.number_format == _BLANK_NUMBER_FORMAT:
                omitted[_describe_hidden_cell((row_number, column), metadata)] = None
                continue
            cells[position[1]] = _read_cell(cell, (row_number, column), metadata)
            if merged := metadata.merged_ranges.get((row_number, column)):
                merged_cells[position[1]] = merged.max_row, cells[position[1]]
        if row_number in metadata.hidden_rows:
            continue
        if cells:
            # A cell that spans rows is repeated, so that each row can be read alone.
            for column, (last_row, merged_cell) in merged_cells.items():
                if last_row >= row_number:
                    cells[column] = merged_cell
                    repeated = GridCell(merged_cell, merged_cell.number, is_repeated=True)
                    merged_cells[column] = last_row, repeated
        yield [cells.get(column, "") for column in range(1, max(cells, default=0) + 1)]
    if omitted:
        references = ", ".join(list(omitted)[:_MAX_LISTED_REFERENCES])
        if len(omitted) > _MAX_LISTED_REFERENCES:
            references += f" and {len(omitted) - _MAX_LISTED_REFERENCES} more"
        builder.warn_hidden(
            f"sheet {sheet.title} has hidden content that was not read: {references}"
        )


def _find_visible_position(position: Position, metadata: SheetMetadata) -> Position | None:
    """A merged cell is displayed as long as one of its rows and one of its columns is."""
    row, column = position
    if row not in metadata.hidden_rows and column not in metadata.hidden_columns:
        return position
    if not (merged := metadata.merged_ranges.get(position)):
        return None
    rows, columns = range(row, merged.max_row + 1), range(column, merged.max_col + 1)
    visible_row = next((each for each in rows if each not in metadata.hidden_rows), 0)
    visible_column = next((each for each in columns if each not in metadata.hidden_columns), 0)
    return (visible_row, visible_column) if visible_row and visible_column else None


def _describe_hidden_cell(position: Position, metadata: SheetMetadata) -> str:
    row, column = position
    if column in metadata.hidden_columns:
        return f"column {get_column_letter(column)}"
    return f"row {row}" if row in metadata.hidden_rows else f"cell {get_column_letter(column)}{row}"


def _read_cell(cell: Any, position: Position, metadata: SheetMetadata) -> GridCell:
    number_format = cell.number_format or ""
    text = format_cell_value(cell.value, number_format)
    is_struck = bool(cell.font.strike)
    if is_struck or position in metadata.text_runs:
        runs = metadata.text_runs.get(position, [(text, None)])
        text = join_runs((run, is_struck if strike is None else strike) for run, strike in runs)
    if url := extract_link_target(metadata.links.get(position, ""), text):
        text += f" ({url})"
    number = None if is_struck else get_stored_number(cell.value, number_format)
    return GridCell(text, number, is_aggregate=position in metadata.aggregate_cells)
