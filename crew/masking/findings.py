"""The span and kind of a detected sensitive value."""

from typing import Literal, NamedTuple

SensitiveDataKind = Literal["EMAIL", "PHONE", "CARD", "IBAN", "ID", "SECRET"]


class Finding(NamedTuple):
    start: int
    end: int
    kind: SensitiveDataKind
