"""Parses one document in the calling process. Production code uses `ParserPool`."""

import re
from importlib import import_module
from pathlib import PurePosixPath

from knowledge.documents import Document
from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.formats import get_parser_module_name


def parse_document(
    filename: str, data: bytes, *, encoding: str | None = None, base_url: str | None = None
) -> Document:
    parser = import_module(get_parser_module_name(filename))
    path = PurePosixPath(filename)
    if not data:
        raise UnreadableDocumentError("the file is empty")
    builder = DocumentBuilder(encoding, base_url)
    try:
        parser.read_document(data, builder)
    except UnreadableDocumentError, MemoryError:
        raise
    except RecursionError as error:
        raise UnreadableDocumentError("it is nested too deeply") from error
    except Exception as error:
        # Parsers raise anything on a damaged file, and their messages may quote it.
        raise UnreadableDocumentError(
            f"the file is corrupt or is not a {path.suffix.lower()} file ({type(error).__name__})"
        ) from error
    return builder.build_document(re.sub(r"[-_]+", " ", path.stem).strip() or path.name)
