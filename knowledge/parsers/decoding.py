"""Decodes the bytes of a text format."""

from contextlib import suppress

import chardet
from chardet import EncodingEra

from knowledge.errors import UnreadableDocumentError


def decode_text(data: bytes, warnings: list[str] | None = None, encoding: str | None = None) -> str:
    """Decode `data` as `encoding`, or as chardet detects, and convert line ends to LF.

    A detected encoding other than UTF-8 may be wrong, so it is named in `warnings`.
    """
    if encoding:
        # A server may declare a charset that Python does not have.
        with suppress(LookupError):
            return _normalize_text(data.decode(encoding, errors="replace"))
    encoding = chardet.detect(
        data, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True, max_bytes=len(data) + 1
    )["encoding"]
    if encoding is None:
        raise UnreadableDocumentError("it holds binary data, not text; check its extension")
    text = data.decode(encoding, errors="replace")
    # `endswith` allows for a byte order mark.
    if warnings is not None and not data.endswith(text.encode()):
        warnings.append(
            f"it is not valid UTF-8, so its encoding was guessed as {encoding}; "
            "if characters are wrong, save all of it as UTF-8"
        )
    return _normalize_text(text)


def _normalize_text(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
