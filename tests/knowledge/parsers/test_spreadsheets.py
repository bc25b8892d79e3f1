from datetime import date, datetime, time, timedelta

import pytest

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.dispatch import parse_document
from knowledge.parsers.office.number_format import format_cell_value
from tests.support.document_files import (
    build_workbook,
    parse_block_texts,
    parse_tables,
    repack_archive,
    serialize_document,
)

FEES = [["Item | Fee | Zip", "Box, large | 5.50 | 01234", "Bag | 1 | 99999"]]


@pytest.mark.parametrize(
    "content",
    [
        'Item,Fee,Zip\n"Box, large",5.50,01234\nBag,1,99999\n',
        'Item, Fee, Zip\n"Box, large", 5.50, 01234\nBag, 1, 99999',
        "Item;Fee;Zip\nBox, large;5.50;01234\nBag;1;99999",
        "Item\tFee\tZip\nBox, large\t5.50\t01234\nBag\t1\t99999",
        "Item|Fee|Zip\nBox, large|5.50|01234\nBag|1|99999",
        "sep=;\nItem;Fee;Zip\nBox, large;5.50;01234\nBag;1;99999",
        "Fees, all\nAs of May\n\nItem;Fee;Zip\nBox, large;5.50;01234\nBag;1;99999",
        ";;;;\n;Fees;;;\n;Item;Fee;Zip;\n;;;;\n;Box, large;5.50;01234;\n\n;Bag;1;99999;\n;;;;",
        'Item,Fee,Zip\n"Box,\nlarge",5.50,01234\nBag,1,99999',
    ],
)
def test_separators_titles_and_empty_rows_give_same_table(content):
    assert parse_tables("a.csv", content) == FEES


def test_escapes_pipe_in_cell():
    assert parse_tables("a.csv", "Item,Fee\nBox | bag,5") == [["Item | Fee", r"Box \| bag | 5"]]


def test_title_row_is_kept_as_text():
    assert parse_block_texts("a.csv", "Fees in May,\nItem,Fee\nBox,5") == ["Fees in May", "Box | 5"]


def test_dated_title_is_not_header_of_narrow_table():
    content = "Exported,2026-05-01\n\nItem,Fee\nBox,5"
    assert parse_tables("a.csv", content) == [["Item | Fee", "Box | 5"]]


def test_header_with_empty_cells_is_still_header():
    assert parse_tables("a.csv", "Item,Fee,,\nBox,5,a,b") == [["Item | Fee", "Box | 5 | a | b"]]


@pytest.mark.parametrize(
    ("top", "header"),
    [
        ("Goods,Price,\nItem,Month,Year", "Goods Item | Price Month | Price Year"),
        ("Item,Fee,Weight\n,$,kg", "Item | Fee $ | Weight kg"),
    ],
)
def test_header_of_two_rows_becomes_one(top, header):
    assert parse_tables("a.csv", f"{top}\nBox,5,50") == [[header, "Box | 5 | 50"]]


def test_second_table_gets_its_own_header():
    content = "Item,Fee\nBox,5\n\nBag,free\nTin,2\n\nDelivery\nZone,Days\nNorth,3"
    assert parse_tables("a.csv", content) == [
        ["Item | Fee", "Box | 5", "Bag | free", "Tin | 2"],
        ["Zone | Days", "North | 3"],
    ]


def test_unclosed_quote_error_names_line():
    with pytest.raises(UnreadableDocumentError, match="line 2"):
        parse_document("a.csv", b'Item,Fee\n"Box,5\nBag,1\n')


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (0.15, "0%", "15%"),
        (0.0725, "0.00%", "7.25%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, "#,##0.00\\ [$€-407];[Red]-#,##0.00", "-1,234.50 €"),
        (5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$5.00"),
        (2.675, "0.00", "2.68"),
        (1234, "00000", "01234"),
        (2025550123, "(000) 000-0000", "(202) 555-0123"),
        (30, '0 "days"', "30 days"),
        (1500000, '#,##0,"k"', "1500000"),
        (0.5, "# ?/?", "0.5"),
        (True, "General", "TRUE"),
        (datetime.fromisoformat("2026-02-01"), "dd/mm/yy", "2026-02-01"),
        (datetime.fromisoformat("2026-02-01T09:30"), "", "2026-02-01 09:30"),
        (date(2026, 2, 1), "", "2026-02-01"),
        (time(9, 0), "h:mm", "09:00"),
        (timedelta(hours=36), "[h]:mm", "36:00"),
    ],
)
def test_formats_values_as_displayed(value, number_format, expected):
    assert format_cell_value(value, number_format) == expected


def test_workbook_cites_sheets_and_keeps_formats_merges_and_links():
    book = build_workbook(
        [["Fees"], [], ["Zone", "Item", "Rate"], ["North", "Box", 0.15], [None, "Bag", 1]]
    )
    book.active["C4"].number_format = "0%"
    book.active["B4"].hyperlink = "https://example.com/box"
    book.active.merge_cells("A4:A5")
    salaries = book.create_sheet("Salaries")
    salaries.append(["private"])
    salaries.sheet_state = "hidden"
    document = parse_document("a.xlsx", serialize_document(book))
    assert document.render_text() == (
        "# a\n\n[sheet Fees]\n\nFees\n\nZone | Item | Rate\n"
        "North | Box (https://example.com/box) | 15%\nNorth | Bag | 1"
    )
    assert document.warnings == ("sheet Salaries is hidden and was not read",)


def test_reads_cells_outside_declared_dimensions():
    book = build_workbook([["Item", "Fee"], ["Box", 5]])
    book.active["XFD90000"] = "far"
    data = repack_archive(
        serialize_document(book), lambda _, xml: xml.replace(b'"A1:XFD90000"', b'"A1"')
    )
    assert parse_tables("a.xlsx", data) == [["Item | Fee", "Box | 5", "|  | far"]]


def test_formula_without_result_is_reported():
    (warning,) = parse_document(
        "a.xlsx", serialize_document(build_workbook([["Total", "=1+2"]]))
    ).warnings
    assert "no saved result" in warning


def test_empty_workbook_is_rejected():
    with pytest.raises(UnreadableDocumentError, match="workbook has no content"):
        parse_document("a.xlsx", serialize_document(build_workbook([])))
