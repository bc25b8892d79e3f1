import io
import re
import zipfile

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.dispatch import parse_document
from knowledge.parsers.office import package
from tests.support.document_files import (
    build_workbook,
    parse_block_texts,
    repack_archive,
    serialize_document,
)


def fill_table(table):
    for index, text in enumerate(["Item", "Fee", "Box", "5"]):
        table.cell(*divmod(index, 2)).text = text


def build_docx():
    document = docx.Document()
    document.add_heading("Handbook", 0)
    document.add_heading("Returns", 1)
    document.add_paragraph("Keep the <receipt>", style="List Bullet")
    document.add_heading("Fees", 2)
    fill_table(document.add_table(2, 2))
    document.sections[0].footer.paragraphs[0].text = "Call 555 0100"
    return serialize_document(document)


def build_pptx():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Fees"
    fill_table(slide.shapes.add_table(2, 2, 0, 900, 100, 100).table)
    box = slide.shapes.add_group_shape().shapes.add_textbox(0, 500, 100, 100)
    run = box.text_frame.paragraphs[0].add_run()
    run.text, run.hyperlink.address = "Price list", "https://example.com/prices"
    slide.notes_slide.notes_text_frame.text = "Waived in May."
    data = CategoryChartData(number_format="0%")
    data.categories = ["North"]
    data.add_series("Share", [0.4])
    second = presentation.slides.add_slide(presentation.slide_layouts[6])
    second.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 100, 100, data)
    hidden = presentation.slides.add_slide(presentation.slide_layouts[5])
    hidden.shapes.title.text = "Draft"
    hidden.element.set("show", "0")
    return serialize_document(presentation)


def test_word_keeps_headings_lists_tables_and_footers():
    document = parse_document("a.docx", build_docx())
    assert document.title == "Handbook"
    assert [(b.headings, b.table_header, b.text) for b in document.blocks] == [
        (("Returns",), "", "- Keep the <receipt>"),
        (("Returns", "Fees"), "Item | Fee", "Box | 5"),
        ((), "", "Call 555 0100"),
    ]


def test_tracked_changes_read_as_accepted():
    changes = (
        b"<w:del><w:r><w:delText>old</w:delText></w:r></w:del>"
        b"<w:ins><w:r><w:t>new</w:t></w:r></w:ins>"
    )
    data = repack_archive(
        build_docx(), lambda _, xml: xml.replace(b"<w:r><w:t>5</w:t></w:r>", changes)
    )
    assert "Box | new" in parse_document("a.docx", data).render_text()


def test_slides_keep_notes_groups_tables_and_charts():
    document = parse_document("a.pptx", build_pptx())
    assert document.title == "Fees"
    assert [(b.place, b.table_header, b.text) for b in document.blocks] == [
        ("slide 1", "", "Price list (https://example.com/prices)"),
        ("slide 1", "Item | Fee", "Box | 5"),
        ("slide 1", "", "Notes: Waived in May."),
        ("slide 2", "Category | Share", "North | 40%"),
    ]
    assert document.warnings == ("slide 3 is hidden and was not read",)


@pytest.mark.parametrize(
    ("filename", "make"),
    [
        ("a.docx", build_docx),
        ("a.pptx", build_pptx),
        ("a.xlsx", lambda: serialize_document(build_workbook([["a", 1]]))),
    ],
)
def test_strict_open_xml_parses_like_transitional(filename, make):
    transitional = rb"http://schemas.openxmlformats.org/(officeDocument|\w+ml)/2006/"
    strict = repack_archive(
        make(), lambda _, xml: re.sub(transitional, rb"http://purl.oclc.org/ooxml/\1/", xml)
    )
    assert parse_document(filename, strict) == parse_document(filename, make())


@pytest.mark.parametrize("filename", ["a.docx", "a.pptx", "a.xlsx"])
def test_rejects_encrypted_legacy_corrupt_and_oversized_packages(filename, monkeypatch):
    compound = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(512)
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part.xml", bytes(2_000_001))
    monkeypatch.setattr(package, "MAX_UNPACKED_BYTES", 2_000_000)
    for data, cause in [
        (compound + "EncryptedPackage".encode("utf-16-le"), "password-protected"),
        (compound, "97-2003"),
        (build_docx()[:2000], "corrupt"),
        (bomb.getvalue(), "unpacks to more than"),
    ]:
        with pytest.raises(UnreadableDocumentError, match=cause):
            parse_document(filename, data)


def test_xml_entity_cannot_read_local_file(tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    doctype = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'.encode()

    def add_entity(name, xml):
        if name not in ("word/document.xml", "ppt/slides/slide1.xml"):
            return xml
        return xml.replace(b"?>", b"?>" + doctype, 1).replace(b">Box<", b">Box&e;<")

    for filename, data in [("a.docx", build_docx()), ("a.pptx", build_pptx())]:
        assert "Box | 5" in parse_document(filename, repack_archive(data, add_entity)).render_text()


def test_omits_hidden_docx_text():
    document = docx.Document()
    paragraph = document.add_paragraph("The fee is 5.")
    paragraph.add_run(" We would accept 3.").font.hidden = True
    paragraph.add_run(" Pay by card.").font.hidden = False
    assert parse_block_texts("a.docx", serialize_document(document)) == [
        "The fee is 5. Pay by card."
    ]


def test_bold_lines_become_headings_without_heading_styles():
    document = docx.Document()
    document.add_paragraph().add_run("Sick leave").bold = True
    document.add_paragraph().add_run("Call before nine.").bold = True
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Grade", "Days", "A", "25"], strict=True):
        cell.paragraphs[0].add_run(text).bold = True
    assert parse_document("a.docx", serialize_document(document)).render_text() == (
        "# a\n\n## Sick leave\n\nCall before nine.\n\nGrade | Days\nA | 25"
    )
    document.add_heading("Holidays", 1)
    assert "Sick leave" in parse_block_texts("a.docx", serialize_document(document))


def test_comparison_slide_is_parsed_by_column():
    build_pptx = pptx.Presentation()
    slide = build_pptx.slides.add_slide(build_pptx.slide_layouts.get_by_name("Comparison"))
    words = ["Plans", "Basic", "5 seats", "Pro", "50 seats"]
    for placeholder, text in zip(slide.placeholders, words, strict=True):
        placeholder.text = text
    assert parse_block_texts("a.pptx", serialize_document(build_pptx)) == words[1:]
