"""Builds the embedding model's input for a passage."""

import regex

from knowledge.stores.protocols import PassageRow

_URL = regex.compile(r"[a-z]{2,10}://[!-~]+")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}\p{Sc}%]+(?:['’]\p{L}+)?")
_LONG_CODE = regex.compile(r"(?=.*\d)[A-Za-z0-9]{9,}")


def build_embedding_text(row: PassageRow) -> str:
    """Return the words of `row`, without punctuation, markup, URLs and long codes.

    Those are up to a third of a manual's tokens, and so of its indexing time, but carry little
    meaning. Keyword search still matches URLs and codes.
    """
    text = _URL.sub(" ", f"{row.title} {row.location} {row.text}")
    return " ".join(word for word in _WORD.findall(text) if not _LONG_CODE.fullmatch(word))
