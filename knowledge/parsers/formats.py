"""Maps file extensions to parser modules, which are imported only in the parser subprocess."""

from pathlib import PurePosixPath

from knowledge.errors import UnreadableDocumentError

_EXTENSIONS_BY_PARSER = {
    "asciidoc": (".adoc",),
    "csv": (".csv", ".tsv"),
    "html.parser": (".html", ".htm", ".xhtml"),
    "markdown": (".md", ".markdown"),
    "mdx": (".mdx",),
    "pdf.parser": (".pdf",),
    "rst": (".rst",),
    "office.pptx": (".pptx", ".pptm", ".ppsx"),
    "text": (".txt", ".text", ".log"),
    "office.docx": (".docx", ".docm", ".dotx"),
    "office.xlsx": (".xlsx", ".xlsm", ".xltx"),
}
# Unsupported document formats, by the format to convert to. They are reported, not ignored.
_CONVERSIONS = {
    ".docx": (".doc", ".dot", ".rtf", ".odt", ".pages", ".wpd", ".gdoc"),
    ".pptx": (".ppt", ".pps", ".odp", ".gslides"),
    ".xlsx": (".xls", ".xlsb", ".ods", ".numbers", ".gsheet"),
    ".pdf": (".epub", ".mobi", ".xps", ".djvu", ".one", ".pub", ".eml", ".msg", ".mht", ".mhtml"),
}
_OFFICE_MEDIA_TYPE_PREFIX = "application/vnd.openxmlformats-officedocument"
_MEDIA_TYPES = {
    "text/html": ".html",
    "application/xhtml+xml": ".html",
    "application/pdf": ".pdf",
    "text/markdown": ".md",
    "text/plain": ".txt",
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    f"{_OFFICE_MEDIA_TYPE_PREFIX}.wordprocessingml.document": ".docx",
    f"{_OFFICE_MEDIA_TYPE_PREFIX}.presentationml.presentation": ".pptx",
    f"{_OFFICE_MEDIA_TYPE_PREFIX}.spreadsheetml.sheet": ".xlsx",
}


def _find_by_extension(table: dict[str, tuple[str, ...]], filename: str) -> str | None:
    extension = PurePosixPath(filename).suffix.lower()
    return next((key for key, extensions in table.items() if extension in extensions), None)


def is_document(filename: str) -> bool:
    """Return whether a source should list `filename`, to be parsed or reported as unsupported."""
    return bool(
        _find_by_extension(_EXTENSIONS_BY_PARSER, filename)
        or _find_by_extension(_CONVERSIONS, filename)
    )


def derive_download_filename(name: str, media_type: str) -> str | None:
    """Return a file name whose extension matches `media_type`, or None for a non-document."""
    extension = _MEDIA_TYPES.get(media_type)
    # Servers label unknown formats as text/plain or application/octet-stream.
    if extension in (None, ".txt") and is_document(name):
        return name
    return f"{PurePosixPath(name).stem}{extension}" if extension else None


def get_parser_module_name(filename: str) -> str:
    """Return the module whose `read_document(data, builder)` parses `filename`."""
    if module := _find_by_extension(_EXTENSIONS_BY_PARSER, filename):
        return f"{__package__}.{module}"
    extension = PurePosixPath(filename).suffix.lower()
    if target := _find_by_extension(_CONVERSIONS, filename):
        raise UnreadableDocumentError(f"{extension} files are not supported; save it as {target}")
    raise UnreadableDocumentError(
        "this kind of file is not supported; "
        "use PDF, DOCX, PPTX, XLSX, CSV, TSV, HTML, Markdown or text"
    )
