"""Reverses common obfuscations that evade phrase rules."""

import base64
import re

from crew.moderation.phrases import normalize_text

_HOMOGLYPHS = str.maketrans("013457аеорсухіѕοιν", "oieastaeopcyxisoiv")
_LETTER_SEPARATOR = re.compile(r"(?<=\b\w)[ ._*-](?=\w\b)")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){6,}+")


def deobfuscate_text(text: str) -> str:
    """Plain text with look-alike letters replaced, s p a c e d words joined and Base64 decoded."""
    decoded = (base64.b64decode(run).decode(errors="ignore") for run in _BASE64.findall(text))
    return normalize_text(". ".join([_LETTER_SEPARATOR.sub("", text), *decoded])).translate(
        _HOMOGLYPHS
    )
