"""Runs the exact checks and the contradiction checks on each statement of a draft."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

from crew.i18n.detection import compute_language_probabilities
from crew.outcomes import Evidence
from crew.verifier.actions import has_action_claim, is_confirmed_by_tool
from crew.verifier.alignment import Alignment, IndexedEvidence, get_lookup_keys
from crew.verifier.code_checks import check_code
from crew.verifier.contradictions import (
    find_dropped_conditions,
    find_negation_mismatches,
    find_role_swaps,
    find_substitutions,
)
from crew.verifier.non_factual import is_non_factual, strip_disclaimers
from crew.verifier.question_context import QuestionContext
from crew.verifier.statement_parser import Statement
from crew.verifier.support import WordVectors, extract_features
from crew.verifier.terms import Lexicon, Term
from crew.verifier.value_checks import find_misattributed_values, find_missing_values

_MAX_SAME_LANGUAGE_PROBABILITY = 0.02
_MIN_SAME_LANGUAGE_SHARE = 0.4
_MAX_CACHED_PASSAGES = 128
_MAX_FRAGMENT_TERMS = 2
_AFFIRMATION = re.compile(r"\W*yes\b", re.IGNORECASE)
_load_word_vectors = cache(WordVectors)


@dataclass(frozen=True)
class Findings:
    """The results of one statement's checks, before its support score is applied."""

    statement: Statement
    alignment: Alignment
    cites: tuple[int, ...]
    problem: str = ""
    """The first exact check that failed."""
    doubt: str = ""
    features: list[float] | None = None
    """None for a code block or a translation, whose words cannot be compared."""
    is_score_conclusive: bool = True
    """Whether the support score alone may make it `unsupported`."""
    is_adapted_code: bool = False
    is_translated: bool = False


class StatementChecker:
    def __init__(self, *, allow_translation: bool) -> None:
        self.lexicon = Lexicon()
        self._allow_translation = allow_translation
        self._index_document_cached = lru_cache(_MAX_CACHED_PASSAGES)(
            partial(IndexedEvidence, lexicon=self.lexicon)
        )

    def check_statements(
        self,
        statements: Sequence[Statement],
        evidence: Sequence[Evidence],
        asked: QuestionContext,
        supplied_text: str,
    ) -> list[Findings]:
        """Return the findings of each statement that states a fact.

        `supplied_text` also has the passages that the draft does not cite.
        """
        lexicon = self.lexicon
        sources = {item.number: self._index_evidence(item) for item in evidence}
        claims = [
            lexicon.parse_sentence(strip_disclaimers(one.text, asked, lexicon), one.lead_in)
            for one in statements
        ]
        stated_keys = asked.keys.union(*(get_lookup_keys(t) for one in claims for t in one.terms))
        prose = " ".join(one.text for one in statements if one.role != "code")
        has_code_block = any(one.role == "code" for one in statements)
        findings: list[Findings] = []
        for statement, claim in zip(statements, claims, strict=True):
            is_action = statement.role != "code" and has_action_claim(statement.text)
            if not is_action and is_non_factual(statement, claim, asked, lexicon):
                continue
            alignment = Alignment(claim, [sources[number] for number in statement.cites or sources])
            cites = statement.cites or _infer_citations(alignment, list(sources))
            found = Findings(statement, alignment, cites)
            if is_action and not is_confirmed_by_tool(alignment):
                found = replace(found, problem="no tool result says that this was done")
            elif not sources:
                found = replace(found, problem="it cites no source")
            else:
                found = self._check_claim(found, asked, stated_keys, prose, supplied_text)
            # The score was fitted on prose, and misjudges the sentences that explain code.
            if has_code_block:
                found = replace(found, is_score_conclusive=False)
            if not findings and _AFFIRMATION.match(prose) and self._denies_question(found, asked):
                found = replace(found, doubt='the answer opens with "Yes", but the source says no')
            findings.append(found)
        return findings

    def _index_evidence(self, evidence: Evidence) -> IndexedEvidence:
        # The same passages are cited repeatedly. Personal evidence is not cached.
        if evidence.kind == "document":
            return self._index_document_cached(evidence.model_copy(update={"number": 0}))
        return IndexedEvidence(evidence, self.lexicon)

    def _check_claim(
        self,
        found: Findings,
        asked: QuestionContext,
        stated_keys: Set[str],
        prose: str,
        supplied_text: str,
    ) -> Findings:
        statement, alignment = found.statement, found.alignment
        cited_text = "\n".join(source.evidence.text for source in alignment.sources)
        is_block = statement.role == "code"
        code_checks = [
            check_code(code, cited_text, asked.user_text, supplied_text, is_block=is_block)
            for code in statement.code
        ]
        problems = [check.problem for check in code_checks]
        problems += (
            f"the link {target} is not in the cited text"
            for target in statement.link_targets
            if target not in cited_text
        )
        doubts = [check.doubt for check in code_checks]
        found = replace(found, is_adapted_code=any(check.is_adapted for check in code_checks))
        if not is_block:
            is_english = _load_word_vectors().is_english(alignment.claim.terms)
            match_count = sum(map(bool, alignment.positions))
            # The language detector takes 80 MB, so a well-matched English claim does not load it.
            is_foreign = (
                not is_english or match_count < _MIN_SAME_LANGUAGE_SHARE * len(alignment.positions)
            ) and _is_translation(alignment, prose, asked.question.text)
            is_translated = is_foreign and self._allow_translation
            for term, problem in find_missing_values(alignment, translated=is_translated):
                if any(term.text in code for code in statement.code):
                    continue
                if _is_item_count(term, statement):
                    doubts.append(problem)
                elif not get_lookup_keys(term) & asked.user_keys or not term.value:
                    problems.append(problem)
                elif term.value.kind != "identifier":
                    doubts.append(f"{term.text} is from the question, not from the cited text")
            if is_foreign and not is_translated:
                problems.append("it is in another language than its source")
            elif is_translated:
                doubts.append("it is in another language than its source")
                found = replace(found, is_translated=True)
            else:
                subject_alignment = _align_with_subject(alignment, asked)
                for problem, is_certain in find_misattributed_values(subject_alignment):
                    (problems if is_certain else doubts).append(problem)
                doubts.append(next(self._find_doubts(subject_alignment, stated_keys), ""))
                if is_english and statement.role != "heading":
                    doubts += _find_new_names(alignment, asked)
                found = replace(
                    found,
                    features=extract_features(
                        alignment,
                        asked,
                        self.lexicon,
                        _load_word_vectors(),
                        is_list_item=statement.role in ("item", "step"),
                    ),
                    # The score was fitted on English, and a heading is too short for it.
                    is_score_conclusive=is_english and statement.role != "heading",
                )
        return replace(
            found, problem=next(filter(None, problems), ""), doubt=next(filter(None, doubts), "")
        )

    def _find_doubts(self, alignment: Alignment, stated_keys: Set[str]) -> Iterator[str]:
        for term, occurrences in zip(alignment.claim.terms, alignment.positions, strict=True):
            if not occurrences and term.text.lower() in self.lexicon.promising_words:
                yield f'"{term.text}" is not in the cited text'
        yield from find_negation_mismatches(alignment, self.lexicon)
        yield from find_substitutions(alignment, self.lexicon, _load_word_vectors())
        yield from find_role_swaps(alignment, self.lexicon)
        yield from find_dropped_conditions(alignment, stated_keys, self.lexicon)

    def _denies_question(self, found: Findings, asked: QuestionContext) -> bool:
        if asked.question.negated_clauses or not found.alignment.claim.negated_clauses:
            return False
        alignment = Alignment(asked.question, found.alignment.sources)
        return any(find_negation_mismatches(alignment, self.lexicon))


def _is_item_count(term: Term, statement: Statement) -> bool:
    """Whether a number word counts the answer's own items: "two ways:" or "all three"."""
    value = term.value
    if not value or value.kind != "number" or value.unit or value.text in statement.text:
        return False
    return statement.text.endswith(":") or term.previous_word in ("all", "these", "those")


def _find_new_names(alignment: Alignment, asked: QuestionContext) -> Iterator[str]:
    claim = alignment.claim
    initials = "".join(term.text[0] for one in (claim, *alignment.support) for term in one.terms)
    label = claim.text.rpartition(": ")[0]  # Labels capitalise words that are not names.
    for term, occurrences in zip(claim.terms, alignment.positions, strict=True):
        is_known = (
            occurrences or get_lookup_keys(term) & asked.keys or term.text in initials.upper()
        )
        if term.is_name and not is_known and term.text not in label:
            yield f'"{term.text}" is not in the cited text'


def _infer_citations(alignment: Alignment, numbers: Sequence[int]) -> tuple[int, ...]:
    """Return the source of the best sentence, and of each further one that adds a value."""
    needed = alignment.support[:1]
    for term, occurrences in zip(alignment.claim.terms, alignment.positions, strict=True):
        if term.value and not any(one.sentence in needed for one in occurrences):
            needed += [one.sentence for one in alignment.select_best_positions(occurrences)[:1]]
    cites = tuple(
        number
        for number, source in zip(numbers, alignment.sources, strict=True)
        if any(sentence in source.sentences for sentence in needed)
    )
    return cites or tuple(numbers)


def _align_with_subject(alignment: Alignment, asked: QuestionContext) -> Alignment:
    """Prefix a bare figure such as "30 days" with the terms of the question."""
    claim = alignment.claim
    if len(claim.terms) > _MAX_FRAGMENT_TERMS or not any(term.value for term in claim.terms):
        return alignment
    subject = tuple(
        replace(term, is_negated=False, previous_word="")
        for term in asked.question.terms
        if not term.value and alignment.find_positions(get_lookup_keys(term))
    )
    return Alignment(replace(claim, terms=subject + claim.terms), alignment.sources)


def _is_translation(alignment: Alignment, prose: str, question: str) -> bool:
    """Whether the draft is in the requester's language and the evidence is not."""
    draft = compute_language_probabilities(prose)
    cited = compute_language_probabilities(" ".join(one.evidence.text for one in alignment.sources))
    draft_language, cited_language = next(iter(draft)), next(iter(cited))
    if max(draft[cited_language], cited[draft_language]) > _MAX_SAME_LANGUAGE_PROBABILITY:
        return False
    asked = compute_language_probabilities(question)
    claim = compute_language_probabilities(alignment.claim.text)
    return asked[draft_language] > asked[cited_language] and claim[cited_language] < 0.5
