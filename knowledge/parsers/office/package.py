"""The ZIP package that Word, PowerPoint and Excel files share."""

import io
import re
from collections.abc import Callable
from zipfile import ZipFile

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.limits import MAX_UNPACKED_BYTES, MEGABYTE, extend_time_limit_for_size

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_SLIDE_SHOW = b"presentationml.slideshow.main"


def open_package(data: bytes) -> io.BytesIO:
    """Check `data` against the size limit and return it as Transitional Open XML."""
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise UnreadableDocumentError(
                "the file is password-protected; save a copy without the password"
            )
        raise UnreadableDocumentError(
            "it is an Office 97-2003 file under a newer extension; save it in the current format"
        )
    with ZipFile(io.BytesIO(data)) as package:
        # `zipfile` never unpacks more than the size that a member declares.
        unpacked_bytes = sum(member.file_size for member in package.infolist())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise UnreadableDocumentError(
                f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MEGABYTE} MB"
            )
        extend_time_limit_for_size(unpacked_bytes)
        is_strict = _STRICT.search(package.read("_rels/.rels"))
        if is_strict or _SLIDE_SHOW in package.read("[Content_Types].xml"):
            return rewrite_package(package, _convert_to_transitional)
    return io.BytesIO(data)


def rewrite_package(package: ZipFile, transform: Callable[[bytes], bytes]) -> io.BytesIO:
    """Return a copy of `package` with `transform` applied to each XML part."""
    copy = io.BytesIO()
    with ZipFile(copy, "w") as target:
        for name in package.namelist():
            content = package.read(name)
            target.writestr(
                name, transform(content) if name.endswith((".xml", ".rels")) else content
            )
    return copy


def _convert_to_transitional(xml: bytes) -> bytes:
    """Strict Open XML and slide shows differ from the usual files only in names."""
    xml = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", xml)
    return xml.replace(_SLIDE_SHOW, b"presentationml.presentation.main")
