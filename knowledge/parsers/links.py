"""Appends link targets to the text, because a quoted answer does not keep hyperlinks."""

import re
from urllib.parse import unquote

from knowledge.parsers.strikethrough import join_runs

_LINK_MARKER = "\0"
_REST_OF_SENTENCE = re.compile(r"\0.*?(?=[.!?:]\0*(?:\s|$)|[。！？\u2028\n]|$)")
_SUPPORTED_TARGET = re.compile(r"(?:https?|ftp)://\S+|(?:mailto|tel):([^?]+)", re.IGNORECASE)


def extract_link_target(target: str, label: str) -> str:
    """Return the URL, email address or phone number in `target`, or "" if `label` contains it."""
    match = _SUPPORTED_TARGET.match(target.strip().replace(" ", "%20"))
    if not match:
        return ""
    url = unquote(match[1]) if match[1] else match[0]
    return "" if unquote(url).split("://")[-1].rstrip("/") in unquote(label) else url


class LinkedText:
    """Buffers text and puts each link target at the end of its sentence, to keep phrases whole."""

    def __init__(self) -> None:
        self._parts: list[tuple[str, bool]] = []
        self._links: list[tuple[str, str]] = []

    def append_text(self, text: str, *, is_struck: bool = False) -> None:
        self._parts.append((text.replace(_LINK_MARKER, ""), is_struck))

    def add_link(self, target: str, label: str) -> None:
        """Record that the text just appended, `label`, links to `target`."""
        if label and (url := extract_link_target(target, label)):
            self._parts.append((_LINK_MARKER, False))
            self._links.append((url, " ".join(label.split())))

    def flush_text(self, *, links: bool = True) -> str:
        """Return the buffered text and clear the buffer."""
        text, links_iterator = join_runs(self._parts), iter(self._links)
        self._parts, self._links = [], []

        def append_link_targets(match: re.Match[str]) -> str:
            labels_by_url = dict(next(links_iterator) for _ in range(match[0].count(_LINK_MARKER)))
            labelled = (f"{label}: {url}" for url, label in labels_by_url.items())
            listing = ", ".join(labelled if len(labels_by_url) > 1 else labels_by_url)
            return f"{match[0].replace(_LINK_MARKER, '')} ({listing})"

        if links and _LINK_MARKER in text:
            text = _REST_OF_SENTENCE.sub(append_link_targets, text)
        return text.replace(_LINK_MARKER, "").strip()
