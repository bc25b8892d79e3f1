"""Replaces detected values with placeholders, and restores them."""

import re
from collections.abc import Callable, Iterable
from itertools import chain, count
from typing import get_args

from crew.masking.findings import Finding, SensitiveDataKind

_PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(get_args(SensitiveDataKind))})_\d{{1,6}}\]")
_MIN_PHONE_DIGITS = 7


class Masker:
    """Masks the texts of one request, so that one value always gets one placeholder."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._reserved_placeholders: set[str] = set()
        self._counters = {kind: count(1) for kind in get_args(SensitiveDataKind)}

    def mask_text(self, text: str) -> str:
        # A placeholder that is already in `text` must never be assigned to a value.
        self._reserved_placeholders.update(_PLACEHOLDER.findall(text))
        return _replace_findings(text, self._assign_placeholder)

    def unmask_text(self, text: str) -> str:
        """Restore this masker's placeholders, for tool arguments or an approval card."""
        return _PLACEHOLDER.sub(lambda match: self._values.get(match[0], match[0]), text)

    def _assign_placeholder(self, kind: SensitiveDataKind, value: str) -> str:
        if value not in self._placeholders:
            names = (f"[{kind}_{number}]" for number in self._counters[kind])
            name = next(name for name in names if name not in self._reserved_placeholders)
            self._placeholders[value] = name
            self._values[name] = value
        return self._placeholders[value]


def mask_text(text: str) -> str:
    """Mask `text` irreversibly, with placeholders such as `[EMAIL]` and `[PHONE]`."""
    return _replace_findings(text, lambda kind, _: f"[{kind}]")


def strip_placeholder_numbers(text: str) -> str:
    """Replace `[EMAIL_1]` with `[EMAIL]` in text for a user. Only the model needs the numbers."""
    return _PLACEHOLDER.sub(lambda match: f"{match[0].partition('_')[0]}]", text)


def mask_reply(reply: str, cited_texts: Iterable[str]) -> str:
    """Like `mask_text`, but keep the email addresses and phone numbers in `cited_texts`."""
    from crew.masking.personal import find_emails, find_number_spans

    cited = "\n".join(cited_texts)

    def mask_unless_cited(kind: SensitiveDataKind, value: str) -> str:
        if kind == "EMAIL" and value.casefold() in addresses:
            return value
        if kind == "PHONE" and any(_is_same_phone(value, other) for other in numbers):
            return value
        return f"[{kind}]"

    addresses = {cited[finding.start : finding.end].casefold() for finding in find_emails(cited)}
    numbers = {cited[start:end] for start, end in find_number_spans(cited)}
    return _replace_findings(reply, mask_unless_cited)


def _is_same_phone(written: str, cited: str) -> bool:
    """Compare two phone numbers, ignoring a country code or a trunk prefix."""
    written_digits, cited_digits = (
        re.sub(r"\(0\)|\D", "", number).lstrip("0") for number in (written, cited)
    )
    if min(len(written_digits), len(cited_digits)) < _MIN_PHONE_DIGITS:
        return False
    prefix = written_digits.removesuffix(cited_digits)
    return (
        cited_digits.endswith(written_digits)
        or prefix == "1"
        or (written.startswith("+") and len(prefix) <= 3)
    )


def _replace_findings(text: str, replacement: Callable[[SensitiveDataKind, str], str]) -> str:
    parts = []
    position = 0
    for start, end, kind in _find_sensitive_data(text):
        parts += [text[position:start], replacement(kind, text[start:end])]
        position = end
    return "".join(parts) + text[position:]


def _find_sensitive_data(text: str) -> list[Finding]:
    """Return the findings in `text`, sorted by position, with overlaps merged."""
    # Imported lazily: the libraries take 250 ms, and most commands never mask.
    from crew.masking.credentials import find_credentials
    from crew.masking.personal import find_personal_data

    merged: list[Finding] = []
    findings = chain(find_credentials(text), find_personal_data(text))
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if merged and finding.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, finding.end))
        else:
            merged.append(finding)
    return merged
