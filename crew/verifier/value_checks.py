"""Checks a claim's values against the evidence sentence or table row that has its subject."""

from collections.abc import Iterator

from crew.verifier.alignment import Alignment
from crew.verifier.terms import Term

_MAX_MISSING_SHARE = 0.5


def find_missing_values(alignment: Alignment, *, translated: bool) -> Iterator[tuple[Term, str]]:
    """Yield each link, figure or date that the evidence lacks, with its problem."""
    for term, occurrences in zip(alignment.claim.terms, alignment.positions, strict=True):
        value = term.value
        if (
            not value
            or value.is_figurative
            or any(_is_same_quantity(term, occurrence.term) for occurrence in occurrences)
        ):
            continue
        if occurrences:
            yield term, f"the cited text gives {value.text} in another unit"
        elif value.kind == "day" and _has_every_day(alignment, term):
            continue
        elif not (translated and _is_plausible_translation(alignment, term)):
            yield term, f"the {value.kind} {value.text} is not in the cited text"


def _is_same_quantity(claim_term: Term, evidence_term: Term) -> bool:
    if not (claim_term.value and evidence_term.value):
        return True
    if (
        claim_term.value.rate_unit
        and evidence_term.value.rate_unit
        and claim_term.value.rate_unit != evidence_term.value.rate_unit
    ):
        return False
    if not (claim_term.value.unit and evidence_term.value.unit):
        return True
    # Two weeks are 14 days: such readings name their unit.
    shared = claim_term.value.readings & evidence_term.value.readings
    return claim_term.value.unit == evidence_term.value.unit or any(
        " " in reading for reading in shared
    )


def _has_every_day(alignment: Alignment, term: Term) -> bool:
    return all(alignment.find_positions([f"days {day}"]) for day in term.key.removeprefix("days "))


def _is_plausible_translation(alignment: Alignment, term: Term) -> bool:
    """The names of days and months change with the language, and a date's figures do not."""
    if term.value and term.value.kind == "date":
        return all(
            alignment.find_positions([key]) for key in term.value.implies if key[1:].isdigit()
        )
    return bool(term.value and term.value.kind in ("day", "month"))


def find_misattributed_values(alignment: Alignment) -> Iterator[tuple[str, bool]]:
    """Find each value whose subject belongs to a sentence or row with another value.

    Yield the problem, and whether it is certain: that sentence has the whole subject.
    """
    terms = alignment.claim.terms
    for index, term in enumerate(terms):
        if not term.value or term.value.is_figurative or not alignment.positions[index]:
            continue
        peers = [other for other, peer in enumerate(terms) if is_comparable_value(term, peer)]
        start = max((other + 1 for other in peers if other < index), default=0)
        end = len(terms) if peers == [index] else index + 2
        subject = set(range(start, end)) - {index}
        own_matches = [
            subject & alignment.get_matches(occurrence.sentence).keys()
            for occurrence in alignment.positions[index]
        ]
        for sentence in alignment.candidates:
            matches = alignment.get_matches(sentence)
            if not all(subject & matches.keys() > matched for matched in own_matches):
                continue
            missing = subject - matches.keys()
            if len(missing) > len(subject) * _MAX_MISSING_SHARE:
                continue
            is_certain = len(peers) == 1 and not missing
            used = {position for positions in matches.values() for position in positions}
            for position, other in enumerate(sentence.terms):
                if position not in used and is_comparable_value(term, other):
                    problem = f'the cited text has "{other.text}" where this has "{term.text}"'
                    yield problem, is_certain


def is_comparable_value(term: Term, other: Term) -> bool:
    if not term.value or not other.value or other.value.is_figurative:
        return False
    return (term.value.kind, term.value.unit) == (other.value.kind, other.value.unit)
