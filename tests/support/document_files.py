"""Builds and parses small documents of each format."""

import io
import zipfile

import openpyxl
from reportlab.pdfgen.canvas import Canvas

from knowledge.parsers.dispatch import parse_document


def serialize_document(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def build_pdf(*pages, **options):
    """Each page is a function that draws on a canvas."""
    file = io.BytesIO()
    canvas = Canvas(file, **options)
    for draw in pages:
        canvas.setFont("Helvetica", 10)
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def build_workbook(rows):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Fees"
    for row in rows:
        workbook.active.append(row)
    return workbook


def repack_archive(data, transform):
    """Return the ZIP archive `data` with `transform(name, content)` applied to each member."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, transform(name, source.read(name)))
    return file.getvalue()


def parse_block_texts(filename, content):
    data = content.encode() if isinstance(content, str) else content
    return [block.text for block in parse_document(filename, data).blocks]


def parse_tables(filename, content):
    data = content.encode() if isinstance(content, str) else content
    blocks = parse_document(filename, data).blocks
    return [[b.table_header, *b.text.splitlines()] for b in blocks if b.kind == "table"]
