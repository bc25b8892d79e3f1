"""Parses Word documents through mammoth's HTML conversion."""

import re
from typing import IO
from zipfile import ZipFile

import mammoth
from defusedxml import ElementTree

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.html.walker import parse_html, read_element
from knowledge.parsers.office.docx_visibility import W, apply_visibility
from knowledge.parsers.office.package import open_package
from knowledge.parsers.strikethrough import join_runs

_STYLE_MAP = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
        "p[style-name='List Bullet'] => ul > li:fresh",
        "p[style-name='List Number'] => ol > li:fresh",
        "p[style-name='Source Code'] => pre:separator('\\n')",
    ]
)
_BOLD_LINE = re.compile(r"<p><strong>([^<]{2,80})(?<![.,!])</strong></p>")


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    package = apply_visibility(open_package(data), builder)
    html = mammoth.convert_to_html(
        package,
        style_map=_STYLE_MAP,
        include_embedded_style_map=False,
        # Only the alt text of an image is used; its data is never opened.
        convert_image=mammoth.images.img_element(lambda image: {}),
        external_file_access=False,
    ).value
    if not re.search("<h[2-6]>", html):
        # Many authors make a line bold instead of giving it a heading style.
        html = _BOLD_LINE.sub(r"<h4>\1</h4>", html)
    page = parse_html(html)
    for back_link in page.css("a[href^='#footnote-ref'], a[href^='#endnote-ref']"):
        back_link.decompose()
    first_heading = page.css_first("body > h2:first-child")
    if first_heading and len(page.css("h1, h2")) == 1:
        builder.title = first_heading.text().strip()
    read_element(page.body, builder)
    builder.start_location("")
    for line in _extract_headers_and_footers(package):
        builder.add_text(line)


def _extract_headers_and_footers(file: IO[bytes]) -> list[str]:
    """Return the header and footer lines, which mammoth omits and often hold contact details."""
    with ZipFile(file) as package:
        names = sorted(
            n for n in package.namelist() if re.fullmatch(r"word/(head|foot)er\d*\.xml", n)
        )
        parts = [ElementTree.fromstring(package.read(name)) for name in names]
    lines = (
        join_runs(
            (node.text or " ", run.find(f"{W}rPr/{W}strike") is not None)
            for run in paragraph.iterfind(".//{*}r")
            for node in run
            if node.tag.endswith(("}t", "}tab"))
        )
        for part in parts
        for paragraph in part.iterfind(".//{*}p")
    )
    return list(dict.fromkeys(line for line in lines if not line.strip().isdigit()))
