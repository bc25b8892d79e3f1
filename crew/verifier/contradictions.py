"""Finds the errors that word overlap cannot show: negations, swaps and dropped conditions."""

import re
from collections.abc import Iterator, Set
from itertools import groupby

from crew.verifier.alignment import Alignment, TermPosition, get_lookup_keys
from crew.verifier.support import WordVectors
from crew.verifier.terms import Lexicon, Sentence, Term

# Scores are those of `Alignment.score_context`, where one adjacent matching term counts 1.
_MIN_RELATIVE_SCORE = 0.8
_MIN_NEGATION_SCORE = 0.5
_MIN_SWAP_SCORE = 0.9
_MIN_DISTANT_SWAP_SCORE = 1.6
_SWAP_SCORE_RATIO, _SWAP_SCORE_MARGIN = 1.15, 0.3
_MIN_SYNONYM_SIMILARITY = 0.55
_MIN_CLAUSE_COVERAGE = 0.5
_NEGATIVE_WORD_DISTANCE = 3
_MIN_SPECIFIC_WEIGHT = 0.65
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")


def find_negation_mismatches(alignment: Alignment, lexicon: Lexicon) -> Iterator[str]:
    claim = alignment.claim
    negated_keys = {term.key for term in claim.terms if term.is_negated}
    for clause, members in groupby(enumerate(claim.terms), lambda member: member[1].clause):
        indexes = [index for index, _ in members]
        heads = [index for index in indexes if claim.terms[index].is_negated]
        if not heads and clause in claim.negated_clauses:
            heads = indexes[:1]
        for head in heads:
            if not _is_negation_supported(alignment, head, indexes, lexicon):
                yield "it has a negation that the cited text does not have"
        for index in indexes:
            occurrences = _find_best_positions(alignment, index)
            if claim.terms[index].key in negated_keys:
                continue
            if occurrences and all(
                _is_denied(alignment, occurrence, lexicon)
                and (
                    alignment.is_similar_near(index, occurrence.sentence)
                    or len(alignment.get_matches(occurrence.sentence))
                    >= len(occurrence.sentence.terms) - 1
                )
                and not _may_be_negative(
                    TermPosition(claim, index), occurrence.sentence, alignment, lexicon
                )
                for occurrence in occurrences
            ):
                yield f'the cited text has a negation at "{occurrences[0].term.text}"'


def _is_negation_supported(
    alignment: Alignment, head: int, clause_indexes: list[int], lexicon: Lexicon
) -> bool:
    """Compare the matched terms nearest to the negated term `head` with their counterparts."""
    nearest = sorted(clause_indexes, key=lambda index: abs(index - head - 0.25))
    counterparts = list(filter(None, (_find_best_positions(alignment, one) for one in nearest)))
    term, occurrences = alignment.claim.terms[head], alignment.positions[head]
    if (
        term.is_negated
        and term.clause not in alignment.claim.negated_clauses
        and term.key in lexicon.negative
        and occurrences
    ):
        return any(one.term.is_negated for one in occurrences)  # "Not banned" against "banned".
    if not occurrences and any(one.negated_clauses for one in alignment.support[:1]):
        return True  # "Pets, candles and scooters are banned" supports "pets are not allowed".
    is_comparable = len(clause_indexes) < len(counterparts) * 2 or any(
        alignment.is_similar_near(head, one) for one in alignment.support
    )
    return not (counterparts and is_comparable) or any(
        _may_be_negative(occurrence, alignment.claim, alignment, lexicon, head)
        for occurrences in counterparts[:2]
        for occurrence in occurrences
    )


def _find_best_positions(alignment: Alignment, index: int) -> list[TermPosition]:
    occurrences = [
        occurrence
        for occurrence in alignment.select_best_positions(alignment.positions[index])
        if occurrence.sentence not in alignment.other_rows
    ]
    if len(occurrences) == 1 and occurrences[0].sentence in alignment.support[:1]:
        return occurrences
    scores = {one: alignment.score_context(index, one) for one in occurrences}
    min_score = max(_MIN_NEGATION_SCORE, max(scores.values(), default=0) * _MIN_RELATIVE_SCORE)
    return [occurrence for occurrence, score in scores.items() if score >= min_score]


def _may_be_negative(
    occurrence: TermPosition,
    other: Sentence,
    alignment: Alignment,
    lexicon: Lexicon,
    head: int | None = None,
) -> bool:
    """Whether the term's clause has a negation, or a nearby negative word that `other` lacks.

    A negation does not count if the claim repeats it at another index than `head`.
    """
    sentence, clause = occurrence.sentence, occurrence.term.clause
    repeated = {
        position
        for index, positions in alignment.get_matches(sentence).items()
        for position in positions
        if index != head and alignment.claim.terms[index].is_negated
    }
    members = {one: term for one, term in enumerate(sentence.terms) if term.clause == clause}
    heads = {position for position, term in members.items() if term.is_negated}
    if heads - repeated or (not heads and clause in sentence.negated_clauses):
        return True
    other_keys = {term.key for term in other.terms}
    other_only_keys = other_keys - {term.key for term in sentence.terms}
    return any(
        term.key in lexicon.negative or other_only_keys & lexicon.opposites.get(term.key, set())
        for position, term in members.items()
        if abs(position - occurrence.position) <= _NEGATIVE_WORD_DISTANCE
        and term.key not in other_keys
    )


def _is_denied(alignment: Alignment, occurrence: TermPosition, lexicon: Lexicon) -> bool:
    """Whether the term is negated in an evidence clause that the claim mostly repeats."""
    sentence, clause = occurrence.sentence, occurrence.term.clause
    matched = {one for positions in alignment.get_matches(sentence).values() for one in positions}
    if clause not in sentence.negated_clauses:
        return occurrence.term.is_negated
    significant = [
        position
        for position, term in enumerate(sentence.terms)
        if term.clause == clause and (position in matched or term.key not in lexicon.framing)
    ]
    head = next(
        (
            one
            for one, term in enumerate(sentence.terms)
            if term.is_negated and term.clause == clause
        ),
        significant[-1],
    )
    negated = [position for position in significant if position >= head]
    coverage = len(matched.intersection(significant)) / len(significant)
    return occurrence.term.is_negated or (
        coverage >= _MIN_CLAUSE_COVERAGE
        and (len(negated) <= 1 or occurrence.position in negated[:3])
    )


def find_substitutions(
    alignment: Alignment, lexicon: Lexicon, word_vectors: WordVectors
) -> Iterator[str]:
    """Find each term whose neighbours surround a conflicting term in the evidence."""
    for index, term in enumerate(alignment.claim.terms):
        occurrences = alignment.select_best_positions(alignment.positions[index])
        own_score = max((alignment.score_context(index, one) for one in occurrences), default=0.0)
        sentences = {one.sentence for one in alignment.positions[index]}
        if sentences and sentences <= alignment.other_rows and term.key not in lexicon.framing:
            yield f'the cited text has "{term.text}" only in another row'
        for sentence in alignment.candidates:
            if sentence in alignment.other_rows or not alignment.is_similar_near(index, sentence):
                continue
            matches = alignment.get_matches(sentence)
            adjacent = {position + 1 for position in matches.get(index - 1, ())}
            adjacent |= {position - 1 for position in matches.get(index + 1, ())}
            for position, other in enumerate(sentence.terms):
                if position in matches.get(index, ()):
                    continue
                if _is_same_category(term, other, lexicon):
                    is_near = term.value or position in adjacent
                    min_score = _MIN_SWAP_SCORE if is_near else _MIN_DISTANT_SWAP_SCORE
                elif position in adjacent and _is_modifier_swap(
                    alignment, index, TermPosition(sentence, position), lexicon, word_vectors
                ):
                    min_score = _MIN_SWAP_SCORE
                else:
                    continue
                score = alignment.score_context(
                    index, alternative := TermPosition(sentence, position)
                )
                if score > max(
                    min_score, own_score * _SWAP_SCORE_RATIO + _SWAP_SCORE_MARGIN
                ) and not any(
                    # The alternative may be elsewhere in the claim, and fit as well there.
                    position in positions
                    and alignment.score_context(elsewhere, alternative) >= score * 0.9
                    for elsewhere, positions in matches.items()
                ):
                    yield f'the cited text has "{other.text}" where this has "{term.text}"'


def _is_same_category(term: Term, other: Term, lexicon: Lexicon) -> bool:
    if term.value and other.value:
        is_ordinal = term.text.endswith(_ORDINAL_SUFFIXES) and other.text.endswith(
            _ORDINAL_SUFFIXES
        )
        is_literal = not term.value.is_figurative or term.value.kind == "day" or term.text == "one"
        is_comparable = is_ordinal or (is_literal and not other.value.is_figurative)
        return is_comparable and term.value.kind == other.value.kind
    if term.is_name and other.is_name:
        # A name is no alternative to its abbreviation, or to another spelling of it.
        return term.text.isupper() == other.text.isupper() and not _is_variant(term, other)
    if {term.text.lower(), other.text.lower()} <= (lexicon.parties | lexicon.readers):
        return not {term.text.lower(), other.text.lower()} <= lexicon.readers
    return other.key in lexicon.opposites.get(term.key, ()) and term.is_negated == other.is_negated


def _is_modifier_swap(
    alignment: Alignment,
    index: int,
    alternative: TermPosition,
    lexicon: Lexicon,
    word_vectors: WordVectors,
) -> bool:
    """Whether two specific words that are not synonyms modify the same word."""
    pair = alignment.claim.terms[index], alternative.term
    heads = (
        *alignment.claim.terms[index + 1 : index + 2],
        *alternative.sentence.terms[alternative.position + 1 : alternative.position + 2],
    )
    if (
        [head.previous_word for head in heads] != [one.text.lower() for one in pair]
        or heads[0].key != heads[1].key
        or any(one.value or one.key in lexicon.framing for one in (*pair, heads[0]))
        or not word_vectors.is_english(pair)
        or any(_is_variant(one, alternative.term) for one in alignment.claim.terms)
    ):
        return False
    if alignment.positions[index]:
        return any(
            head.key == heads[0].key
            for sentence, position in alignment.positions[index]
            for head in sentence.terms[position + 1 : position + 2]
        )
    vector, other_vector = word_vectors.get_vectors(pair)
    is_specific = word_vectors.get_weights(pair).min() >= _MIN_SPECIFIC_WEIGHT
    return bool(is_specific and vector @ other_vector < _MIN_SYNONYM_SIMILARITY)


def _is_variant(term: Term, other: Term) -> bool:
    return term.key.startswith(other.key) or other.key.startswith(term.key)


def find_role_swaps(alignment: Alignment, lexicon: Lexicon) -> Iterator[str]:
    """Find a verb whose subject is the reader on one side, and another party on the other."""

    def is_other_party(term: Term, sentence: Sentence) -> bool:
        return term.previous_word in lexicon.parties or any(
            one.text.lower() == term.previous_word
            and one.text[0].isupper()
            and one.key not in lexicon.framing
            for one in sentence.terms
            if term.previous_word not in lexicon.readers and term.text.islower()
        )

    for index, term in enumerate(alignment.claim.terms):
        is_party = term.previous_word in lexicon.parties
        if not (is_party or term.previous_word == "you"):
            continue
        if (
            is_party
            and term.previous_word != "we"
            and not alignment.positions[index - 1]
            and not any(
                lexicon.parties.intersection(re.findall(r"\w+", one.text.lower()))
                for one in alignment.support[:1]
            )
        ):
            yield f'"{term.previous_word}" is not in the cited text'
        occurrences = _find_best_positions(alignment, index)
        if not occurrences or any(
            one.term.previous_word == term.previous_word for one in occurrences
        ):
            continue
        best = max(occurrences, key=lambda one: alignment.score_context(index, one))
        subject = best.term.previous_word
        is_imperative = best.position == 0 and not subject and best.term.text.lower() == term.text
        if (
            (is_imperative or subject in lexicon.readers)
            if is_party
            else is_other_party(best.term, best.sentence)
        ):
            yield f'the cited text has "{subject or "you"}" where this has "{term.previous_word}"'


def find_dropped_conditions(
    alignment: Alignment, stated_keys: Set[str], lexicon: Lexicon
) -> Iterator[str]:
    """Find a condition of the best evidence sentence whose terms are not in `stated_keys`."""
    for sentence in alignment.support[:1]:
        matched = {one for each in alignment.get_matches(sentence).values() for one in each}
        main = [one for one, term in enumerate(sentence.terms) if not term.is_condition]
        match_count = len(matched.intersection(main))
        has_value = any(sentence.terms[one].value for one in matched.intersection(main))
        if not has_value and match_count < max(2, _MIN_CLAUSE_COVERAGE * len(main)):
            continue
        ignored = lexicon.framing | {sentence.terms[one].key for one in main}
        conditions = (
            term for term in sentence.terms if term.is_condition and term.key not in ignored
        )
        for _, members in groupby(conditions, lambda term: term.clause):
            terms = list(members)
            stated_count = sum(not get_lookup_keys(term).isdisjoint(stated_keys) for term in terms)
            has_condition = any(term.is_condition for term in alignment.claim.terms)
            if not has_condition and stated_count <= _MIN_CLAUSE_COVERAGE * len(terms):
                yield f'it omits the condition on "{" ".join(term.text for term in terms)}"'
