"""PowerPoint: each slide's title, text, tables, charts, diagrams and speaker notes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pptx import Presentation
from pptx.oxml import parse_xml
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.table import Table
from pptx.text.text import TextFrame

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.limits import check_page_count
from knowledge.parsers.links import LinkedText
from knowledge.parsers.merged_cells import Cell, expand_merged_cells
from knowledge.parsers.office.number_format import format_cell_value, get_stored_number
from knowledge.parsers.office.package import open_package
from knowledge.parsers.strikethrough import join_runs
from knowledge.parsers.table_detection import GridCell, add_table

_STRIKE_VALUES = ("sngStrike", "dblStrike")


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    slides = Presentation(open_package(data)).slides
    check_page_count(len(slides), "slides")
    for number, slide in enumerate(slides, start=1):
        if slide.element.get("show") in ("0", "false"):
            builder.warn_hidden(f"slide {number} is hidden and was not read")
            continue
        builder.start_location(f"slide {number}")
        hidden_relation_ids = _remove_hidden_shapes(slide.element, builder)
        title = slide.shapes.title
        if title is not None and title.has_text_frame:
            builder.add_heading(1, _extract_xml_text(title.element))
        _read_shapes((shape for shape in slide.shapes if shape != title), builder)
        for relation in slide.part.rels.values():
            if relation.reltype.endswith("/comments"):
                builder.warn_omitted("comments")
            if (
                relation.reltype.endswith("/diagramData")
                and relation.rId not in hidden_relation_ids
            ):
                builder.add_text(_extract_xml_text(parse_xml(relation.target_part.blob)))
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and (text := _extract_frame_text(notes)):
            builder.add_text(f"Notes: {text}")


def _remove_hidden_shapes(slide: Any, builder: DocumentBuilder) -> set[str]:
    """Return the relationship ids of the removed diagrams, whose text is in other parts."""
    relation_ids: set[str] = set()
    for shape in slide.xpath(".//p:spTree//*[*/p:cNvPr[@hidden='1' or @hidden='true']]"):
        builder.warn_omitted("hidden shapes")
        for diagram in shape.iterfind(".//{*}relIds"):
            relation_ids.update(diagram.attrib.values())
        shape.getparent().remove(shape)
    return relation_ids


def _read_shapes(shapes: Iterable[Any], builder: DocumentBuilder) -> None:
    for shape in _sort_in_reading_order(shapes):
        if isinstance(shape, GroupShape):
            _read_shapes(shape.shapes, builder)
        elif shape.has_text_frame:
            builder.add_text(_extract_frame_text(shape.text_frame))
        elif isinstance(shape, GraphicFrame) and shape.has_table:
            add_table(_extract_table_rows(shape.table), builder)
        elif isinstance(shape, GraphicFrame) and shape.has_chart:
            _read_chart(shape.chart.element, builder)


def _sort_in_reading_order(shapes: Iterable[Any]) -> list[Any]:
    """Sort by row, but keep layout columns together, so that a comparison is not interleaved."""
    shapes_by_top = sorted(shapes, key=lambda shape: shape.top or 0)
    placeholders = [shape for shape in shapes_by_top if shape.is_placeholder]

    def get_sort_key(shape: Any) -> tuple[int, int]:
        is_column = shape.is_placeholder and any(
            other.top == shape.top and other.left != shape.left for other in placeholders
        )
        column_top = (
            next(p for p in placeholders if (p.left, p.width) == (shape.left, shape.width))
            if is_column
            else shape
        )
        return column_top.top or 0, shape.left or 0

    return sorted(shapes_by_top, key=get_sort_key)


def _extract_frame_text(frame: TextFrame) -> str:
    text = LinkedText()
    for paragraph in frame.paragraphs:
        text.append_text(_get_paragraph_text(paragraph._element))
        for run in paragraph.runs:
            # A jump to another slide has an empty relationship, which python-pptx cannot look up.
            with suppress(KeyError):
                text.add_link(run.hyperlink.address or "", run.text)
        text.append_text("\n")
    return text.flush_text()


def _extract_table_rows(table: Table) -> list[list[str]]:
    return expand_merged_cells(
        [
            Cell(
                _extract_frame_text(cell.text_frame),
                range(top, top + cell.span_height),
                range(left, left + cell.span_width),
            )
            for top, row in enumerate(table.rows)
            for left, cell in enumerate(row.cells)
        ]
    )


def _extract_xml_text(element: Any) -> str:
    return "\n".join(map(_get_paragraph_text, element.iterfind(".//{*}p")))


def _get_paragraph_text(paragraph: Any) -> str:
    return join_runs(
        (
            "\v" if run.tag.endswith("}br") else run.findtext("{*}t") or "",
            any(each.get("strike") in _STRIKE_VALUES for each in run.iterfind("{*}rPr")),
        )
        for run in paragraph
    )


def _read_chart(chart: Any, builder: DocumentBuilder) -> None:
    """Read `chart` from its XML, since python-pptx supports only some chart types."""
    builder.add_text(_extract_xml_text(chart))
    series = chart.findall(".//{*}ser")
    if not series:
        return
    labels = _extract_series_points(series[0], "cat") or _extract_series_points(series[0], "xVal")
    values = [
        _extract_series_points(each, "val") or _extract_series_points(each, "yVal")
        for each in series
    ]
    names = [each.findtext("{*}tx//{*}v") or "" for each in series]
    indexes = sorted({index for points in values for index in points})
    rows = [[points.get(index, "") for points in (labels, *values)] for index in indexes]
    add_table([["Category", *names], *rows], builder)


def _extract_series_points(series: Any, part: str) -> dict[int, str]:
    number_format = series.findtext(f"{{*}}{part}//{{*}}formatCode")
    texts = {
        int(point.get("idx")): point.findtext("{*}v") or ""
        for point in reversed(series.findall(f"{{*}}{part}//{{*}}pt"))
    }
    if number_format:
        with suppress(ValueError):
            return {
                index: GridCell(
                    format_cell_value(float(text), number_format),
                    get_stored_number(float(text), number_format),
                )
                for index, text in texts.items()
            }
    return texts
