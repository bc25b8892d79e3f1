"""What a workbook's author hid or struck out."""

import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.worksheet.filters import AutoFilter
from openpyxl.worksheet.table import Table

from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import build_workbook, parse_tables, serialize_document

ROWS = [["Item", "Margin", "Cost", "Fee"], ["Box", 1, 2, 5], ["Bag", 3, 4, 6], ["Tin", 7, 8, 9]]
ALL_LINES = [" | ".join(map(str, row)) for row in ROWS]


def test_hidden_rows_columns_and_comments_are_omitted_with_warning():
    book = build_workbook(ROWS)
    sheet = book.active
    sheet.column_dimensions.group("B", "C", outline_level=0, hidden=True)
    sheet.row_dimensions[3].hidden = True
    sheet["D4"].number_format = ";;;"
    sheet["A2"].comment = Comment("internal remark", "Kim")
    document = parse_document("a.xlsx", serialize_document(book))
    assert document.render_text().endswith("[sheet Fees]\n\nItem | Fee\nBox | 5\nTin")
    assert document.warnings == (
        "sheet Fees has hidden content that was not read: column B, column C, row 3, cell D4",
    )


def test_collapsed_groups_are_read():
    book = build_workbook(ROWS)
    book.active.column_dimensions.group("B", "C", hidden=True)
    book.active.row_dimensions.group(2, 3, hidden=True)
    assert parse_tables("a.xlsx", serialize_document(book)) == [ALL_LINES]


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize("has_criteria", [False, True])
def test_only_rows_that_filter_hides_are_read(in_table, has_criteria):
    book = build_workbook(ROWS)
    sheet = book.active
    auto_filter = AutoFilter(ref="A1:D3")
    if has_criteria:
        auto_filter.add_filter_column(0, ["Box"])
    if in_table:
        sheet.add_table(Table(displayName="Fees", ref="A1:D3", autoFilter=auto_filter))
    else:
        sheet.auto_filter = auto_filter
    sheet.row_dimensions[3].hidden = sheet.row_dimensions[4].hidden = True
    assert parse_tables("a.xlsx", serialize_document(book)) == [
        ALL_LINES[: 3 if has_criteria else 2]
    ]


def test_merged_cell_that_starts_in_hidden_row_is_read():
    book = build_workbook([["Zone", "Fee"], ["North", 1], [None, 2]])
    book.active.merge_cells("A2:A3")
    book.active.row_dimensions[2].hidden = True
    assert parse_tables("a.xlsx", serialize_document(book)) == [["Zone | Fee", "North | 2"]]


def test_struck_out_cells_and_runs_are_marked():
    revised = CellRichText(TextBlock(InlineFont(strike=True), "8 "), "9")
    book = build_workbook([["Item", "Fee"], ["Box", 5], ["Bag", revised]])
    book.active["B2"].font = Font(strike=True)
    assert parse_tables("a.xlsx", serialize_document(book)) == [
        ["Item | Fee", "Box | ~~5~~", "Bag | ~~8~~ 9"]
    ]


def test_workbook_with_only_hidden_content_has_no_blocks():
    book = build_workbook([["secret"]])
    book.active.row_dimensions[1].hidden = True
    assert parse_document("a.xlsx", serialize_document(book)).blocks == ()
