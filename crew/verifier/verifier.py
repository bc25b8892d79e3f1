"""Gives each sentence of a draft a verdict against its evidence, without a language model."""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from crew.moderation.weights import EmbedFunction
from crew.outcomes import Evidence
from crew.verifier.question_context import QuestionContext
from crew.verifier.relevance import MIN_RELEVANCE, compute_relevance
from crew.verifier.settings import VerifierSettings
from crew.verifier.statement_checks import Findings, StatementChecker
from crew.verifier.statement_parser import Statement, StatementRole, parse_statements
from crew.verifier.support import SupportModel
from knowledge.results import Turn

MAX_DRAFT_CHARACTERS = 20_000
MAX_STATEMENTS = 200
MAX_SENTENCE_CHARACTERS = 1500
_MAX_SUPPORT_CHARACTERS = 600

Verdict = Literal["supported", "doubtful", "unsupported"]


class SentenceVerdict(BaseModel, frozen=True):
    """The verdict on one factual sentence, list item, table row or code block."""

    start: int
    end: int
    """Deleting `draft[start:end]` removes the sentence with its markers."""
    text: str
    """Without markers or formatting."""
    verdict: Verdict
    cites: tuple[int, ...] = ()
    problem: str = ""
    """Why it is not `supported`. It may quote the draft, so it must not be logged."""
    support: str = ""
    """The evidence sentence or row that matches it best."""
    role: StatementRole = "prose"
    is_adapted_code: bool = False
    """Its code differs from the evidence's, by values that the requester gave."""
    is_translated: bool = False


class Verification(BaseModel, frozen=True):
    sentences: tuple[SentenceVerdict, ...] = ()
    """Empty, without `problems`, if the draft only greets, asks or admits not knowing."""
    problems: tuple[str, ...] = ()
    """Problems of the whole draft: its size, an unknown source, or no statement."""
    confidence: float = 0.0
    """From 0 to 1: how well the draft fits the question."""
    unsure: bool = True
    """Whether `confidence` is below `unsure_below`."""


class Verifier:
    """Thread-safe. `embed` must return the vectors of `MODERATION_EMBEDDING_MODEL`."""

    def __init__(
        self, settings: VerifierSettings, embed: EmbedFunction, model: SupportModel | None = None
    ) -> None:
        self._settings = settings
        self._embed = embed
        self._model = model or SupportModel.from_bundled_file()
        self._checker = StatementChecker(allow_translation=settings.allow_translation)

    def verify_draft(
        self,
        question: str,
        draft: str,
        evidence: Sequence[Evidence],
        history: Sequence[Turn] = (),
        *,
        require_markers: bool = True,
    ) -> Verification:
        """A sentence without a marker may rest on any source that `draft` cites elsewhere.

        Without `require_markers`, a draft that has no marker at all may rest on all `evidence`.
        """
        if len(draft) > MAX_DRAFT_CHARACTERS:
            problem = f"The answer is longer than {MAX_DRAFT_CHARACTERS:,} characters."
            return Verification(problems=(problem,))
        statements = parse_statements(draft)
        supplied = {item.number: item for item in evidence}
        cited = dict.fromkeys(number for statement in statements for number in statement.cites)
        if problem := _find_draft_problem(statements, cited.keys() - supplied.keys()):
            return Verification(problems=(problem,))
        sources = [supplied[number] for number in (cited if cited or require_markers else supplied)]
        lexicon = self._checker.lexicon
        asked = QuestionContext(question, history, lexicon)
        supplied_text = "\n".join(item.text for item in evidence)
        findings = self._checker.check_statements(statements, sources, asked, supplied_text)
        if not findings and (cited or not any(len(one.text) > 4 for one in statements)):
            problem = "The answer states nothing. Give the fact in a full sentence."
            return Verification(problems=(problem,))
        relevance = 1.0
        if findings and sources and not any(one.is_translated for one in findings):
            alignments = [one.alignment for one in findings]
            relevance = max(0.0, compute_relevance(asked, alignments, lexicon, self._embed))
        if relevance < MIN_RELEVANCE and not findings[0].doubt:
            findings[0] = replace(findings[0], doubt="the answer may not address the question")
        return Verification(
            sentences=tuple(build_verdicts(findings, self._model)),
            confidence=round(relevance, 2),
            unsure=relevance < self._settings.unsure_below,
        )


def _find_draft_problem(statements: Sequence[Statement], unknown_sources: Set[int]) -> str:
    if len(statements) > MAX_STATEMENTS:
        return f"The answer is longer than {MAX_STATEMENTS} sentences and rows."
    if any(len(one.text) > MAX_SENTENCE_CHARACTERS and one.role != "code" for one in statements):
        return f"A sentence is longer than {MAX_SENTENCE_CHARACTERS:,} characters."
    if unknown_sources:
        return f"No source [{min(unknown_sources)}] was supplied. Cite only those that were."
    return ""


def build_verdicts(findings: Sequence[Findings], model: SupportModel) -> Iterator[SentenceVerdict]:
    scores = iter(model.compute_scores([one.features for one in findings if one.features]))
    for one in findings:
        score = next(scores) if one.features else -math.inf
        verdict: Verdict
        if one.problem:
            verdict, problem = "unsupported", one.problem
        elif score > model.unsupported_threshold and one.is_score_conclusive:
            verdict, problem = "unsupported", "the cited text does not say this"
        elif one.doubt or score > model.doubtful_threshold:
            verdict, problem = "doubtful", one.doubt or "the cited text may not say all of this"
        else:
            verdict, problem = "supported", ""
        headings = {source.heading for source in one.alignment.sources}
        support = next((each.text for each in one.alignment.support if each not in headings), "")
        yield SentenceVerdict(
            start=one.statement.start,
            end=one.statement.end,
            text=one.statement.text,
            verdict=verdict,
            cites=one.cites,
            problem=problem,
            support=support[:_MAX_SUPPORT_CHARACTERS],
            role=one.statement.role,
            is_adapted_code=one.is_adapted_code,
            is_translated=one.is_translated,
        )
