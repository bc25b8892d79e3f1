"""The values and rows that the analyst's code receives, from real files."""

import pytest
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from reportlab.platypus import Table

from crew.request import Upload
from crew.tables.extraction import extract_tables
from crew.tables.number_formats import parse_number
from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import (
    build_pdf,
    build_workbook,
    repack_archive,
    serialize_document,
)


def read_table(content, name="costs.csv"):
    data = content.encode() if isinstance(content, str) else content
    stored = Upload(name=name, document=parse_document(name, data)).model_dump_json()
    [table] = extract_tables([Upload.model_validate_json(stored)])
    return table


def get_values(table, column="Cost"):
    return [record[column] for record in table.build_records(table.rows, ".")]


def build_csv(cells, delimiter):
    rows = (f'Item {index}{delimiter}"{cell}"' for index, cell in enumerate(cells))
    return "\n".join([f"Item{delimiter}Cost", *rows])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["3.456", "7,5"], [3456, 7.5]),
        (["3,456", "7,5"], [3.456, 7.5]),
        (["3.456", "0.125"], [3.456, 0.125]),
        (["3.456", "1.000.000"], [3456, 1_000_000]),
        (["1.234,56 €", "99,- €"], [1234.56, 99]),
        (["1 234,5", "2\u00a0000", "3\u202f000 zł"], [1234.5, 2000, 3000]),
        (["CHF 1'234.50", "Fr. 2’000.–"], [1234.5, 2000]),
        (["₹1,23,456", "₹12,000"], [123_456, 12_000]),
        (["$1,234", "($20.50)", "$(3)", "-$4", "$-5"], [1234, -20.5, -3, -4, -5]),
        (["\u22125", "6-", "+7", "1.5E+03"], [-5, -6, 7, 1500]),
        (["12,5 %", "7%"], [0.125, 0.07]),
        (["１，２００円", "٣٥"], [1200, 35]),
        (["5", "tbd", "#REF!", "about 9", "~~8~~", "~~8~~ 6"], [5, None, None, None, None, 6]),
        (["00420", "17"], ["00420", "17"]),
    ],
)
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_column_is_read_in_its_own_number_format(cells, expected, delimiter):
    table = read_table(build_csv(cells, delimiter))
    assert get_values(table) == expected
    assert table.columns[1].separator


@pytest.mark.parametrize(
    "text",
    ["1.2.3", "01.02.2027", "2027-01-02", "10-20", "12 34", "(5", "-5-", "1,23,4", "A4", "5k"],
)
def test_parse_number_rejects_other_text_with_digits(text):
    assert parse_number(text) is None


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        ("Item,Cost\nInk,3.456\nPen,7.891", None),
        ("Item;Cost\nInk;3.456\nPen;7.891", None),
        ("Item;Cost\nInk;3,456\nPen;7,891", None),
        ("Item;Cost\nInk;3.456\nPen;7,5\nPad;2.5", None),
        ("Item;Cost\nInk;3.456\nPen;70", ","),
        ("Sales of the year\nItem\tCost\nInk\t3,456\nPen\t7,891", "."),
        ("Artikel\tKosten\nTinte\t3,456\nStift\t7,891", None),
        ("Item\tCost\nInk\t3,400\nPen\t7,250", "."),
        ('Item,Cost\nInk,"3,456"\nPen,"7,891"', "."),
        ("Item;Cost\nInk;3.400\nPen;80", ","),
        ("Item;Cost\nInk;1.659 €\nPen;1.729 €", ","),
        ('Feld,Hektar\nNord,"1,200"\nSüd,300', "."),
        ("Feld;Hektar\nNord;2,250\nSüd;3\nWest;1,125", None),
        ("Feld\tHektar\nNord\t2,250\nSüd\t3\nWest\t1,125", None),
        ("Item\tCost\nInk\t3.400\nPen\t80", None),
        ("Animal,Weight\nLamb,4.250\nKid,3\nPiglet,1.125", None),
        ("Station,Price\nA,€1.659\nB,€1.729\nC,€1.699", None),
        ('Feld,Hektar\nNord,"1,250"\nSüd,"2,375"\nWest,"3,125"', None),
        ("Item;Cost;Weight\nInk;3.456;0,5\nPen;7.891;2", ","),
        ("Item;Cost;Weight\nInk;3.456;0.5\nPen;7.891;2", "."),
    ],
)
def test_infers_separator_or_leaves_it_ambiguous(content, separator):
    assert read_table(content).columns[1].separator == separator


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Ink,10 / Pen,25 / Total,35", [10, 25]),
        ("Ink,10 / Pen,25 / TOTAL:,99", [10, 25]),
        ("Total,35 / Ink,10 / Pen,25", [10, 25]),
        ("Ink,10 / Pen,25 / ,35", [10, 25]),
        ("Ink,10 / Pen,25 / Total monthly expenses,35 / Average,17.5", [10, 25]),
        ("Ink,10 / Pen,25 / Zwischensumme,35 / MwSt,7 / Gesamt,42", [10, 25, 7]),
        ("Ink,10 / Pen,25 / North total,35 / Pad,4 / Cap,5 / South total,9", [10, 25, 4, 5]),
        ("Ink,10 / Pen,25 / Total,35 / Pad,4 / Cap,5 / Total,9 / Grand total,44", [10, 25, 4, 5]),
        ("Ink,10 / Pen,25 / Итого,35", [10, 25]),
        ("Ink,10 / Pen,25 / 売上合計,35", [10, 25]),
        ("Ink,10 / Pen,25 / Sous-total,35", [10, 25]),
        ("Ink,10 / Pen,25 / Pad,35", [10, 25, 35]),
        ("Ink,10 / Pen,25 / Total Shield plan,35", [10, 25, 35]),
        ("Ink,10 / Pen,25 / Total Gym,60", [10, 25, 60]),
        ("Shell,10 / Total,25 / Esso,7", [10, 25, 7]),
        ("Good,10 / Poor,25 / Average,4", [10, 25, 4]),
        ("Ink,10 / Pen,25 / Total care costs,35", [10, 25]),
        ("Ink,10 / Pen,25 / Total subscription,35", [10, 25]),
        ("Ink,10 / Pen,25 / Bus,n/a / Total school fees,39", [10, 25, None]),
        ("A,100 / B,200 / C,301 / Total disbursements,600", [100, 200, 301]),
        ("Total farm,35 / Ink,10 / Pen,25", [10, 25]),
        ("Ink,10 / Pen,25 / Overall,35", [10, 25]),
        ("Ink,10 / Pen,25 / All items,35", [10, 25]),
        ("Ink,10 / Pen,25 / Tot.,35", [10, 25]),
        ("Hat,10 / Boots,25 / Overall,60", [10, 25, 60]),
        ("A,4 / B,5 / Total income,9 / C,1 / D,2 / Total expenses,3 / Net profit,6", [4, 5, 1, 2]),
        ("A,10 / B,20 / C,60 / Total,90 / Max,60 / Median,20", [10, 20, 60]),
        ("Total,35 / Ann,10 / Max,25", [10, 25]),
        ("Excellent,12 / Good,18 / Average,15 / Poor,5", [12, 18, 15, 5]),
        ("Balance brought forward,500 / Fees,200 / Rent,100", [500, 200, 100]),
        ("Total income,10 / Total expenses,25", [10, 25]),
    ],
)
def test_total_rows_are_separated_from_data(rows, expected):
    assert get_values(read_table("Item,Cost\n" + rows.replace(" / ", "\n"))) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Ink,10 / Pen,25 / Pad,35", ["Pad"]),
        ("Pad,35 / Ink,10 / Pen,25", ["Pad"]),
        ("Ink,10 / Pen,25 / Total Gym,60", ["Total Gym"]),
        ("Ink,10 / Pen,25 / Total Shield plan,35", ["Total Shield plan"]),
        ("Ink,10 / Pen,25 / Total,35 / Per pupil,7", ["Per pupil"]),
        ("Ink,10 / Pen,25 / Pad,4 / Total,39", []),
    ],
)
def test_flags_data_rows_that_may_be_totals(rows, expected):
    table = read_table("Item,Cost\n" + rows.replace(" / ", "\n"))
    assert list(map(table.get_label, table.possible_total_rows)) == expected


def test_vendor_named_total_is_data():
    content = "Day,Vendor,Cost\nMon,Esso,10\nTue,Shell,25\nWed,Total,12"
    assert get_values(read_table(content)) == [10, 25, 12]


@pytest.mark.parametrize(
    "middle", ["Pen,n/a,tbd", "Pen,ask Kim,on request", "Pen,N/A,TBD\nCap,Later,Later"]
)
def test_row_without_numbers_after_an_empty_row_does_not_split_the_table(middle):
    table = read_table(f"Item,Count,Cost\nInk,1,10\nPad,1,20\n,,\n{middle}\nTin,2,5\nBox,3,6")
    assert sum(filter(None, get_values(table))) == 41


def test_file_without_a_header_keeps_its_first_row():
    assert get_values(read_table("Ink,10\nPen,25"), "column 2") == [10, 25]


@pytest.mark.parametrize(
    "content",
    [
        "```csv\nItem,Count,Cost\nInk,1,10\nPen,2,25\n```",
        "Item,Count,Cost\n,-,$\nInk,1,10\nPen,2,25",
    ],
)
def test_code_fence_or_a_row_of_units_is_not_data(content):
    table = read_table(content)
    assert get_values(table, table.columns[2].name) == [10, 25]


def test_cover_sheet_is_not_the_first_table():
    book = build_workbook([["Report"], ["By Kim"]])
    sheet = book.create_sheet("Data")
    sheet.append(["Item", "Cost"])
    sheet.append(["Ink", 10])
    tables = extract_tables(
        [Upload(name="a.xlsx", document=parse_document("a.xlsx", serialize_document(book)))]
    )
    assert [table.name for table in tables] == ["a.xlsx sheet Data", "a.xlsx sheet Fees"]


def test_single_column_has_its_header():
    assert get_values(read_table("Cost\n10\n25")) == [10, 25]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.md", "|Item|Cost|\n|-|-|\n|Ink|1.250,50|\n|Pen|2.125|\n|**Summe**|3.375,50|"),
        (
            "a.html",
            "<table><tr><th>Item<th>Cost<tr><td>Ink<td>1.250,50<tr><td>Pen<td>2.125"
            "<tr><td>Summe<td>3.375,50</table>",
        ),
    ],
)
def test_tables_in_other_formats_follow_the_same_rules(name, content):
    assert get_values(read_table(content, name)) == [1250.5, 2125]


def test_workbook_gives_unrounded_values():
    book = build_workbook([["Title"], [], [None, "Item", None, "Cost"]])
    for value, number_format in ((1.234, "General"), (7.45, "0"), (0.1234, "0%"), (-2.5, "0;(0)")):
        book.active.append([None, "Ink", None, value])
        book.active.cell(book.active.max_row, 4).number_format = number_format
    assert get_values(read_table(serialize_document(book), "a.xlsx")) == [1.234, 7.45, 0.1234, -2.5]


@pytest.mark.parametrize(
    ("formula", "is_total"),
    [
        ("=SUM(B2:B3)", True),
        ("=SUBTOTAL(9,$B$2:$B$3)", True),
        ("=SUBTOTAL(109,Costs[Cost])", True),
        ("=B2+B3", True),
        ("=SUM(B2:B3)*0.2", False),
        ("=SUM(C4:D4)", False),
        ("=SUM(Other!B2:B3)", False),
        ("=B3", False),
    ],
)
def test_formula_marks_a_total_whatever_its_label(formula, is_total):
    book = build_workbook([["Item", "Cost"], ["Ink", 10], ["Pen", 25], ["Office", formula]])

    def save_result(_, xml):
        return xml.replace(b"<v></v>", b"<v>35</v>").replace(b"<v />", b"<v>35</v>")

    table = read_table(repack_archive(serialize_document(book), save_result), "a.xlsx")
    assert get_values(table) == ([10, 25] if is_total else [10, 25, 35])


def test_merged_amount_is_counted_once_and_a_merged_year_labels_each_row():
    book = build_workbook([["Item", "Year", "Cost"], ["Ink", 2026, 10], ["Pen"], ["Pad", 2027, 4]])
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("C2:C3")
    table = read_table(serialize_document(book), "a.xlsx")
    assert (get_values(table), get_values(table, "Year")) == ([10, None, 4], [2026, 2026, 2027])


def test_upload_stored_without_grid_data_opens():
    stored = (
        '{"name":"a.xlsx","document":{"title":"a","blocks":[{"text":"Ink | 1,234\\nPen | 5,678",'
        '"kind":"table","headings":[],"place":"sheet A","table_header":"Item | Cost"}]}}'
    )
    [table] = extract_tables([Upload.model_validate_json(stored)])
    assert (get_values(table), table.columns[1].separator) == ([1234, 5678], ".")


def test_chart_gives_unrounded_values():
    data = CategoryChartData(number_format="0")
    data.categories = ["Ink", "Pen"]
    data.add_series("Cost", [7.45, 1.234])
    deck = Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 10**6, 10**6, data)
    assert get_values(read_table(serialize_document(deck), "a.pptx")) == [7.45, 1.234]


def test_amount_that_spans_rows_of_an_html_table_is_counted_once():
    content = (
        "<table><tr><th>Item<th>Cost<tr><td>Ink<td rowspan=2>10<tr><td>Pen<tr><td>Pad<td>4</table>"
    )
    assert get_values(read_table(content, "a.html")) == [10, None, 4]


def test_amount_that_spans_rows_of_a_pdf_table_is_counted_once():
    def draw_table(canvas):
        table = Table(
            [["Item", "Cost"], ["Ink", "10"], ["Pen", ""], ["Pad", "4"]],
            style=[("GRID", (0, 0), (-1, -1), 0.5, "black"), ("SPAN", (1, 1), (1, 2))],
        )
        table.wrapOn(canvas, 400, 400)
        table.drawOn(canvas, 100, 500)

    assert get_values(read_table(build_pdf(draw_table), "a.pdf")) == [10, None, 4]
