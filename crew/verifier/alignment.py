"""Locates a claim's terms in its evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from crew.outcomes import Evidence
from crew.verifier.statement_parser import split_sentences
from crew.verifier.terms import Lexicon, Sentence, Term

_WRAPPED_LINE = re.compile(r"(?<=[\w,]) ?\n(?=[a-z])")
# One such line alone is prose, with a shell's pipe or a menu's path in it.
_TABLE = re.compile(r"^((?=.* \| ).*(?:\n(?=.* \| ).*)+)", re.MULTILINE)
_STEM_PREFIX_CHARACTERS = 6
_MAX_NEIGHBOR_DISTANCE_TERMS = 8
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d+[.)]) ")
# These bound the work on evidence that repeats itself.
_MAX_INDEXED_POSITIONS = 150
_MAX_REPEATS_PER_SENTENCE = 4
_MAX_CANDIDATE_POSITIONS = 12
_SENTENCE_PART = re.compile(r".{1,700}(?:\s|$)|\S+")
_MAX_SUPPORT_SENTENCES = 4
_WINDOW_TERMS, _MIN_WINDOW_SHARE = 4, 0.5


class TermPosition(NamedTuple):
    sentence: Sentence
    position: int

    @property
    def term(self) -> Term:
        return self.sentence.terms[self.position]


def get_lookup_keys(term: Term) -> frozenset[str]:
    """Return the index keys under which a term is looked up."""
    if term.value:
        return term.value.readings
    # Stems of one root often differ in their last letters, above all outside English.
    return frozenset({term.key, term.key[:_STEM_PREFIX_CHARACTERS]})


def get_index_keys(term: Term) -> frozenset[str]:
    return get_lookup_keys(term) | term.value.implies if term.value else get_lookup_keys(term)


def extract_bigrams(sentence: Sentence) -> list[tuple[str, str]]:
    return list(pairwise("#" if term.value else term.key for term in sentence.terms))


def _unwrap_lines(text: str) -> str:
    """Join wrapped lines. They continue in lowercase, but a table row may also start so."""
    parts = _TABLE.split(text)
    parts[::2] = [_WRAPPED_LINE.sub(" ", prose) for prose in parts[::2]]
    return "".join(parts)


def _split_evidence(evidence: Evidence) -> Iterator[tuple[str, str]]:
    """Yield each sentence or row, with its list's lead-in or its table's header."""
    lead_in, header = re.split(" [›>] ", evidence.location)[-1], ""
    has_bullets = False
    for line in filter(str.strip, _unwrap_lines(evidence.text).splitlines()):
        if " | " in line and header:
            yield from ((part, header) for part in _SENTENCE_PART.findall(line))
            continue
        header = line if " | " in line else ""
        is_item = bool(_LIST_ITEM.match(line))
        # Some formats lose their bullets, so each line after a colon may be an item.
        if not is_item and (has_bullets or not lead_in.endswith(":")):
            lead_in = ""
        has_bullets = is_item
        item = _LIST_ITEM.sub("", line, count=1) if is_item else line
        sentences = split_sentences(item.replace("; ", ";\n"))
        for index, sentence in enumerate(sentences):
            yield from (
                (part, "" if index else lead_in) for part in _SENTENCE_PART.findall(sentence)
            )
        if not is_item and line.rstrip("* ").endswith(":"):
            lead_in = sentences[-1].strip("*# ")


class IndexedEvidence:
    """One piece of evidence, parsed once for all the claims that cite it."""

    def __init__(self, evidence: Evidence, lexicon: Lexicon) -> None:
        self.evidence = evidence
        heading = f"{evidence.title}; {evidence.location}; {evidence.source} {evidence.url or ''}"
        self.heading = lexicon.parse_sentence(heading)
        self.sentences = [self.heading]
        self.row_keys: dict[Sentence, set[str]] = {}
        """The keys of each table row's first cell."""
        for text, lead_in in _split_evidence(evidence):
            self.sentences.append(lexicon.parse_sentence(text, lead_in))
            if " | " in lead_in:
                first_cell = lexicon.parse_sentence(text.lstrip("| ").partition(" | ")[0])
                self.row_keys[self.sentences[-1]] = {term.key for term in first_cell.terms}
        self.bigrams = {bigram for one in self.sentences for bigram in extract_bigrams(one)}
        self.positions: dict[str, list[TermPosition]] = defaultdict(list)
        for sentence in self.sentences:
            for position, term in enumerate(sentence.terms):
                for key in get_index_keys(term):
                    occurrences = self.positions[key]
                    repeats = (
                        len(occurrences) >= _MAX_REPEATS_PER_SENTENCE
                        and occurrences[-_MAX_REPEATS_PER_SENTENCE].sentence is sentence
                    )
                    if len(occurrences) < _MAX_INDEXED_POSITIONS and not repeats:
                        occurrences.append(TermPosition(sentence, position))


class Alignment:
    def __init__(self, claim: Sentence, sources: Sequence[IndexedEvidence]) -> None:
        self.claim = claim
        self.sources = sources
        self.positions = [self.find_positions(get_lookup_keys(term)) for term in claim.terms]
        """For each term of the claim, where it stands."""
        self._matches: dict[Sentence, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, occurrences in enumerate(self.positions):
            for occurrence in occurrences:
                self._matches[occurrence.sentence][index].append(occurrence.position)
        self.support = self._select_support_sentences()
        """The few sentences that hold most of the claim, the fullest first."""
        self.other_rows = self._find_other_rows()
        """If the claim names table rows by their first cells, the rows that it does not name."""
        ranked = sorted(self._matches, key=lambda sentence: -len(self._matches[sentence]))
        self.candidates = ranked[:_MAX_SUPPORT_SENTENCES]
        """The sentences that each match the most terms. Unlike `support`, they may overlap."""

    def find_positions(self, keys: Iterable[str]) -> list[TermPosition]:
        found = (
            occurrence
            for key in sorted(keys)
            for source in self.sources
            for occurrence in source.positions.get(key, ())
        )
        return list(dict.fromkeys(found))

    def get_matches(self, sentence: Sentence) -> dict[int, list[int]]:
        """Return the claim's terms that occur in a sentence, with their positions."""
        return self._matches.get(sentence, {})

    def is_similar_near(self, index: int, sentence: Sentence) -> bool:
        """Whether `sentence` has most of the claim's terms around `index`."""
        window = range(
            max(0, index - _WINDOW_TERMS), min(len(self.claim.terms), index + _WINDOW_TERMS + 1)
        )
        match_count = sum(other in self.get_matches(sentence) for other in window if other != index)
        return match_count >= _MIN_WINDOW_SHARE * (len(window) - 1)

    def select_best_positions(self, occurrences: Sequence[TermPosition]) -> list[TermPosition]:
        """Return the positions in the sentences that match most of the claim."""
        ranked = sorted(
            occurrences, key=lambda occurrence: -len(self.get_matches(occurrence.sentence))
        )
        return ranked[:_MAX_CANDIDATE_POSITIONS]

    def score_context(self, index: int, occurrence: TermPosition) -> float:
        """Score the match of a position's neighbours with those of the claim's term at `index`."""
        total = 0.0
        for other, positions in self.get_matches(occurrence.sentence).items():
            claim_offset = other - index
            if not 0 < abs(claim_offset) <= _MAX_NEIGHBOR_DISTANCE_TERMS:
                continue
            proximity = (
                self._score_proximity(index, other, occurrence, position)
                for position in positions
                if position != occurrence.position
            )
            total += max(proximity, default=0.0)
        return total

    def _score_proximity(
        self, index: int, other: int, occurrence: TermPosition, position: int
    ) -> float:
        claim_offset, evidence_offset = other - index, position - occurrence.position
        proximity: float = (abs(claim_offset) * abs(evidence_offset)) ** -0.55
        if claim_offset * evidence_offset < 0:
            proximity *= 0.6
        together = self.claim.terms[index].clause == self.claim.terms[other].clause
        if together and occurrence.sentence.terms[position].clause != occurrence.term.clause:
            proximity *= 0.7
        return proximity

    def _find_other_rows(self) -> set[Sentence]:
        rows = {row: keys for source in self.sources for row, keys in source.row_keys.items()}
        claim_keys = {term.key for term in self.claim.terms}
        named = [keys for keys in rows.values() if keys and keys <= claim_keys]
        return {row for row, keys in rows.items() if named and keys not in named}

    def _select_support_sentences(self) -> list[Sentence]:
        chosen: list[Sentence] = []
        left = {index for index, occurrences in enumerate(self.positions) if occurrences}
        while left and len(chosen) < _MAX_SUPPORT_SENTENCES:
            best = max(
                self._matches,
                key=lambda one: (len(left & self.get_matches(one).keys()), -len(one.terms)),
            )
            chosen.append(best)
            left -= self.get_matches(best).keys()
        return chosen
