import textwrap

import pypdfium2
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader
from reportlab.platypus import Table

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers import limits
from knowledge.parsers.dispatch import parse_document
from knowledge.parsers.pdf import ocr
from tests.support.document_files import build_pdf, parse_block_texts, parse_tables

LEFT = (
    "Parcels that are sent back within thirty days are refunded in full, provided that the goods "
    "are unused and that the receipt is enclosed with them in the original box."
)
RIGHT = (
    "Repairs are free during the first two years, unless the damage was caused by water or by a "
    "fall, in which case the workshop sends an estimate before it starts."
)
ROWS = [["Item", "Fee", "Note"], ["Box", "5", "Only when it is\nsent abroad"], ["Bag", "1", "None"]]
TABLE = ["Item | Fee | Note", "Box | 5 | Only when it is sent abroad", "Bag | 1 | None"]
SCAN_SIZE = (480, 110)
GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black")]


def draw_lines(*strings, x=50, y=700):
    def draw(canvas):
        for number, string in enumerate(strings):
            canvas.drawString(x, y - 12 * number, string)

    return draw


def draw_table(rows, style):
    def draw(canvas):
        flowable = Table(rows, colWidths=90, style=[("VALIGN", (0, 0), (-1, -1), "TOP"), *style])
        flowable.wrapOn(canvas, 500, 500)
        flowable.drawOn(canvas, 50, 300)

    return draw


def draw_scan(draw):
    page = pypdfium2.PdfDocument(build_pdf(draw, pagesize=SCAN_SIZE))[0]
    image = ImageReader(page.render(scale=4).to_pil())
    return lambda canvas: canvas.drawImage(image, 0, 0, *SCAN_SIZE)


@pytest.mark.parametrize("row_by_row", [False, True])
def test_parses_columns_sequentially(row_by_row):
    placed = [
        (x, 700 - 12 * number, line)
        for x, text in [(50, LEFT), (300, RIGHT)]
        for number, line in enumerate(textwrap.wrap(text, 45))
    ]
    if row_by_row:
        placed.sort(key=lambda line: -line[1])
    data = build_pdf(lambda canvas: [canvas.drawString(*line) for line in placed])
    assert parse_block_texts("a.pdf", data) == [LEFT, RIGHT]


@pytest.mark.parametrize(
    "style",
    [
        GRID,
        [],
        [
            ("INNERGRID", (0, 0), (-1, -1), 1, "black"),
            ("LINEABOVE", (0, 0), (-1, 0), 1, "black"),
            ("LINEBELOW", (0, -1), (-1, -1), 1, "black"),
        ],
        [("INNERGRID", (0, 0), (-1, -1), 1, "black")],
    ],
    ids=["ruled", "unruled", "open sides", "inner lines"],
)
def test_tables_keep_their_rows(style):
    assert parse_tables("a.pdf", build_pdf(draw_table(ROWS, style))) == [TABLE]


def test_parses_rotated_table():
    def draw(canvas):
        canvas.translate(590, 0)
        canvas.rotate(90)
        draw_table(ROWS, GRID)(canvas)

    assert parse_tables("a.pdf", build_pdf(draw)) == [TABLE]


def test_multipage_table_repeats_header():
    data = build_pdf(
        draw_table(ROWS, GRID), draw_table([["Tin", "2", "a"], ["Jar", "3", "b"]], GRID)
    )
    assert parse_tables("a.pdf", data) == [TABLE, [TABLE[0], "Tin | 2 | a", "Jar | 3 | b"]]


def test_headings_and_pages_are_cited():
    def draw_first_page(canvas):
        for size, y, text in [(20, 780, "Handbook"), (14, 730, "Returns")]:
            canvas.setFont("Helvetica-Bold", size)
            canvas.drawString(50, y, text)
        canvas.setFont("Helvetica", 10)
        draw_lines(*textwrap.wrap(LEFT, 80))(canvas)

    document = parse_document(
        "a.pdf", build_pdf(draw_first_page, draw_lines(*textwrap.wrap(RIGHT, 80)))
    )
    assert document.title == "Handbook"
    assert [(block.place, block.headings, block.text) for block in document.blocks] == [
        ("page 1", ("Returns",), LEFT),
        ("page 2", ("Returns",), RIGHT),
    ]


def test_joins_sentence_across_page_break_and_footer():
    def page(number, *body):
        def draw(canvas):
            draw_lines(*body)(canvas)
            draw_lines(f"Acme handbook, page {number}", y=30)(canvas)

        return draw

    wrapped = textwrap.wrap(f"{RIGHT} {LEFT}", 45)
    data = build_pdf(page(1, *wrapped[:5]), page(2, *wrapped[5:], "A.", "B."), page(3, *"CDEFG"))
    text = parse_document("a.pdf", data).render_text()
    assert LEFT in text
    assert text.count("Acme handbook") == 1


def test_dehyphenates_line_ends():
    data = build_pdf(
        draw_lines("A well-known rule on the re-", "funds for an order is well-", "known to all.")
    )
    assert parse_block_texts("a.pdf", data) == [
        "A well-known rule on the refunds for an order is well-known to all."
    ]


def test_footnote_marker_is_separated_from_number():
    def draw(canvas):
        text = canvas.beginText(50, 700)
        text.textOut("It costs $25")
        text.setFont("Helvetica", 6)
        text.setRise(4)
        text.textOut("1")
        canvas.drawText(text)

    assert parse_block_texts("a.pdf", build_pdf(draw)) == ["It costs $25^1"]


def test_link_targets_and_form_values_are_kept():
    def draw_link(canvas):
        draw_lines("Use the portal to apply.")(canvas)
        canvas.linkURL("https://example.com/apply", (86, 697, 112, 710))

    def draw_form(canvas):
        draw_lines("Desk:")(canvas)
        canvas.acroForm.textfield(value="Room 12", x=90, y=692, height=20, fontSize=10)

    assert parse_block_texts("a.pdf", build_pdf(draw_link, draw_form)) == [
        "Use the portal to apply (https://example.com/apply).",
        "Desk: Room 12",
    ]


def test_rejects_only_pdf_with_user_password():
    no_copying = StandardEncryption("", "owner", canCopy=0)
    assert parse_block_texts("a.pdf", build_pdf(draw_lines("Open."), encrypt=no_copying)) == [
        "Open."
    ]
    with pytest.raises(UnreadableDocumentError, match="password-protected"):
        parse_document("a.pdf", build_pdf(draw_lines("Shut."), encrypt="secret"))


def test_too_many_pages_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    with pytest.raises(UnreadableDocumentError, match="3 pages, more than the limit of 2"):
        parse_document("a.pdf", build_pdf(*[draw_lines("Text")] * 3))


def test_without_ocr_rejects_scan_and_warns_of_scanned_page(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)
    scanned = draw_scan(draw_lines("Scanned.", y=50))
    with pytest.raises(UnreadableDocumentError, match=r"scanned PDF with no text layer.*`ocr`"):
        parse_document("a.pdf", build_pdf(scanned))
    (warning,) = parse_document("a.pdf", build_pdf(draw_lines("Typed."), scanned)).warnings
    assert "not read: 2." in warning


@pytest.mark.skipif(not ocr.is_installed(), reason="needs the `ocr` extra")
def test_ocr_reads_scan_within_limits_of_child_process(parser_pool):
    def draw_columns(canvas):
        draw_lines("Terms that apply to every order that is placed in the shop", x=100, y=90)(
            canvas
        )
        draw_lines(*textwrap.wrap(LEFT, 45)[:3], x=10, y=60)(canvas)
        draw_lines(*textwrap.wrap(RIGHT, 45)[:3], x=240, y=54)(canvas)

    document = parser_pool.parse_document(
        "a.pdf", build_pdf(draw_scan(draw_columns), pagesize=SCAN_SIZE)
    )
    assert [block.text for block in document.blocks[1:]] == [
        " ".join(textwrap.wrap(text, 45)[:3]) for text in (LEFT, RIGHT)
    ]
