import docx
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE

from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import parse_block_texts, serialize_document


@pytest.mark.parametrize(
    ("attribute", "expected", "warnings"),
    [
        ("hidden", ["override", "Fee", "Footer"], ("left out: hidden text",)),
        ("strike", ["~~old~~ override", "Fee ~~9~~", "Footer ~~old~~"], ()),
        ("double_strike", ["~~old~~ override", "Fee ~~9~~", "Footer ~~old~~"], ()),
    ],
)
def test_word_formatting_is_inherited_from_styles(attribute, expected, warnings):
    source = docx.Document()
    base = source.styles.add_style("Internal", WD_STYLE_TYPE.PARAGRAPH)
    source.styles.add_style("Derived", WD_STYLE_TYPE.PARAGRAPH).base_style = base
    character_style = source.styles.add_style("Note", WD_STYLE_TYPE.CHARACTER)
    footer_run = source.sections[0].footer.add_paragraph("Footer ").add_run("old")
    for target in (base, character_style, footer_run):
        setattr(target.font, attribute, True)
    setattr(source.add_paragraph("old ", "Derived").add_run("override").font, attribute, False)
    source.add_paragraph("Fee ").add_run("9", "Note")
    document = parse_document("a.docx", serialize_document(source))
    assert [block.text for block in document.blocks] == expected
    assert document.warnings == warnings


def test_word_comments_are_omitted_with_warning():
    source = docx.Document()
    source.add_comment(source.add_paragraph().add_run("Fee 5"), "We would accept 3")
    document = parse_document("a.docx", serialize_document(source))
    assert (document.render_text(), document.warnings) == ("# a\n\nFee 5", ("left out: comments",))


def test_hidden_shapes_are_omitted_with_warning():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[5]).shapes
    shapes.title.text = "secret"
    shapes.add_textbox(0, 0, 9, 9).text = "Fee 5"
    group = shapes.add_group_shape()
    group.shapes.add_textbox(0, 0, 9, 9).text = "secret"
    table = shapes.add_table(1, 1, 0, 0, 9, 9)
    table.table.cell(0, 0).text = "secret"
    for shape in (shapes.title, group, table):
        shape.element.xpath("*/p:cNvPr")[0].set("hidden", "1")
    document = parse_document("a.pptx", serialize_document(deck))
    assert document.render_text() == "# a\n\n[slide 1]\n\nFee 5"
    assert document.warnings == ("left out: hidden shapes",)


def test_struck_out_slide_text_is_marked():
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    paragraph = shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    for text, strike in [("$", "sngStrike"), ("9 ", "dblStrike"), ("$7", "noStrike")]:
        run = paragraph.add_run()
        run.text = text
        run.font._element.set("strike", strike)
    assert parse_block_texts("a.pptx", serialize_document(deck)) == ["~~$9~~ $7"]
