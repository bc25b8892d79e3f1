import pytest

from knowledge.parsers.dispatch import parse_document
from tests.support.document_files import parse_block_texts

VISIBLE = "BT /F 10 Tf 50 700 Td (Fee 900 700) Tj ET"


def build_pdf(content, annotation=""):
    """Return one page with the content stream `content`, and the layers `On` and `Off`."""
    objects = [
        "<</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[5 0 R 6 0 R]/D<</OFF[6 0 R]>>>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Annots[{annotation}]"
        "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
        "/Properties<</On 5 0 R/Off 6 0 R>>>>>>",
        f"<</Length {len(content)}>>stream\n{content}\nendstream",
        "<</Type/OCG/Name(Public)>>",
        "<</Type/OCG/Name(Internal)>>",
    ]
    body, offsets = "%PDF-1.5\n", ""
    for number, source in enumerate(objects, start=1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{source}\nendobj\n"
    trailer = f"trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 7\n0000000000 65535 f \n{offsets}{trailer}".encode()


@pytest.mark.parametrize(
    "hidden",
    [
        "BT 3 Tr /F 10 Tf 50 600 Td (secret) Tj ET",
        "/OC /Off BDC BT /F 10 Tf 50 600 Td (secret) Tj ET EMC",
    ],
)
def test_invisible_text_is_omitted_with_warning(hidden):
    document = parse_document("a.pdf", build_pdf(f"/OC /On BDC {VISIBLE} EMC {hidden}"))
    assert [block.text for block in document.blocks] == ["Fee 900 700"]
    assert document.warnings == ("left out: hidden text",)


@pytest.mark.parametrize(("image_y", "is_read"), [(590, True), (100, False)])
def test_invisible_text_is_read_only_over_image(image_y, is_read):
    image = f"q 99 0 0 40 40 {image_y} cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
    content = f"{image} {VISIBLE} BT 3 Tr /F 10 Tf 50 600 Td (Recognized) Tj ET"
    assert ("Recognized" in parse_document("a.pdf", build_pdf(content)).render_text()) == is_read


def test_invisible_text_layer_of_scan_is_read():
    assert parse_block_texts("a.pdf", build_pdf(f"3 Tr {VISIBLE}")) == ["Fee 900 700"]


@pytest.mark.parametrize(
    ("drawing", "annotation", "expected"),
    [
        ("70 703 m 87 703 l S", "", "Fee ~~900~~ 700"),
        ("50 702.5 37 0.5 re f", "", "~~Fee 900~~ 700"),
        (
            "",
            "<</Subtype/StrikeOut/Rect[70 698 87 709]/QuadPoints[70 709 87 709 70 698 87 698]>>",
            "Fee ~~900~~ 700",
        ),
        ("70 699 m 87 699 l S", "", "Fee 900 700"),
        ("0 703 m 500 703 l S", "", "Fee 900 700"),
    ],
    ids=["line", "rectangle", "annotation", "underline", "grid-line"],
)
def test_struck_out_words_are_marked(drawing, annotation, expected):
    assert parse_block_texts("a.pdf", build_pdf(f"{VISIBLE} {drawing}", annotation)) == [expected]


def test_comment_is_omitted_with_warning():
    comment = "<</Subtype/Text/Rect[50 600 70 620]/Contents(secret)>>"
    document = parse_document("a.pdf", build_pdf(VISIBLE, comment))
    assert [block.text for block in document.blocks] == ["Fee 900 700"]
    assert document.warnings == ("left out: comments",)
