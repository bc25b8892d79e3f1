"""Applies Word's hidden and strikethrough formatting, direct or inherited from a style."""

import re
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, SubElement, tostring
from zipfile import ZipFile

from defusedxml import ElementTree

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.office.package import rewrite_package

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FORMATTING = re.compile(rb"<(?:\w+:)?(?:vanish|d?strike)\b|\bhidden=")
_TEXT_PART_NAME = re.compile(r"word/(?:document|\w+notes|header|footer|styles)\d*\.xml")
_TEXT_PART_ROOT = re.compile(rb"<(?:\w+:)?(?:document|footnotes|endnotes|hdr|ftr)\s")
# Mammoth needs the start and the end of a field, even if one of them is hidden.
_STRUCTURAL_TAGS = frozenset({f"{W}rPr", f"{W}fldChar", f"{W}instrText"})


def apply_visibility(file: IO[bytes], builder: DocumentBuilder) -> IO[bytes]:
    """Return the package without hidden text, and with `w:strike` on each struck-out run."""
    with ZipFile(file) as package:
        names = package.namelist()
        if "word/comments.xml" in names and b":comment " in package.read("word/comments.xml"):
            builder.warn_omitted("comments")
        parts = filter(_TEXT_PART_NAME.fullmatch, names)
        if not any(_FORMATTING.search(package.read(name)) for name in parts):
            return file
        has_styles = "word/styles.xml" in names
        styles = _Styles(package.read("word/styles.xml") if has_styles else b"<styles/>")
        return rewrite_package(package, lambda xml: _rewrite_part(xml, styles, builder))


class _Styles:
    def __init__(self, xml: bytes) -> None:
        root = ElementTree.fromstring(xml)
        self._styles = {style.get(f"{W}styleId"): style for style in root.iter(f"{W}style")}

    def get_properties(self, reference: Element | None) -> Iterator[Element]:
        """Yield the `w:rPr` of the style that `reference` names, then those of its ancestors."""
        visited = set()
        while reference is not None and (style_id := reference.get(f"{W}val")) not in visited:
            visited.add(style_id)
            if (style := self._styles.get(style_id)) is None:
                return
            yield from style.findall(f"{W}rPr")
            reference = style.find(f"{W}basedOn")


def _rewrite_part(xml: bytes, styles: _Styles, builder: DocumentBuilder) -> bytes:
    if not _TEXT_PART_ROOT.search(xml[:1000]):
        return xml
    root = ElementTree.fromstring(xml)
    _apply_to_children(root, [], styles, builder)
    return bytes(tostring(root, encoding="utf-8"))


def _apply_to_children(
    parent: Element, inherited: list[Element], styles: _Styles, builder: DocumentBuilder
) -> None:
    for child in list(parent):
        if child.tag == f"{W}drawing" and _is_hidden_drawing(child):
            builder.warn_omitted("hidden shapes")
            parent.remove(child)
        elif child.tag == f"{W}r":
            _apply_to_run(child, inherited, styles, builder)
            _apply_to_children(child, [], styles, builder)
        else:
            reference = child.find(f"{W}pPr/{W}pStyle")
            if reference is None:
                reference = child.find(f"{W}tblPr/{W}tblStyle")
            properties = [*styles.get_properties(reference), *inherited]
            _apply_to_children(child, properties, styles, builder)


def _is_hidden_drawing(drawing: Element) -> bool:
    return any(each.get("hidden") in ("1", "true") for each in drawing.iterfind("*/{*}docPr"))


def _apply_to_run(
    run: Element, inherited: list[Element], styles: _Styles, builder: DocumentBuilder
) -> None:
    direct = run.find(f"{W}rPr")
    if direct is None:
        direct = Element(f"{W}rPr")
        run.insert(0, direct)
    cascade = [direct, *styles.get_properties(direct.find(f"{W}rStyle")), *inherited]
    if _is_enabled("vanish", cascade):
        if any(text.strip() for node in run.iter(f"{W}t") for text in node.itertext()):
            builder.warn_omitted("hidden text")
        run[:] = [child for child in run if child.tag in _STRUCTURAL_TAGS]
    is_struck = _is_enabled("strike", cascade) or _is_enabled("dstrike", cascade)
    direct[:] = [child for child in direct if child.tag != f"{W}strike"]
    if is_struck:
        SubElement(direct, f"{W}strike")


def _is_enabled(name: str, cascade: list[Element]) -> bool:
    """Return the value of the first property `name` in `cascade`."""
    for properties in cascade:
        if (element := properties.find(f"{W}{name}")) is not None:
            return element.get(f"{W}val") not in ("0", "false", "off")
    return False
