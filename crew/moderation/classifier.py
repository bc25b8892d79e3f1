"""Decides, before any language model, whether a message may be answered."""

import logging
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from crew.i18n.detection import compute_language_probabilities
from crew.moderation.attachment_text import extract_distress_text, extract_first_person_text
from crew.moderation.deobfuscation import deobfuscate_text
from crew.moderation.phrases import PhraseMatcher, normalize_text
from crew.moderation.segments import MAX_SUMMARY_WORDS, is_request, select_segments
from crew.moderation.settings import ModerationSettings, Topic
from crew.moderation.weights import (
    HEADS,
    MODERATION_EMBEDDING_MODEL,
    ClassifierWeights,
    EmbedFunction,
    Vectors,
)
from knowledge.results import Turn

__all__ = ["MODERATION_EMBEDDING_MODEL", "InputClassifier", "Verdict"]

logger = logging.getLogger(__name__)

VerdictKind = Literal[
    "allow", "urgent", "clinical", "manipulation", "block_topic", "escalate_topic", "undecided"
]

_RULES_DIRECTORY = Path(__file__).with_name("rules")
_REASONS: dict[VerdictKind, str] = {
    "urgent": "Possible medical emergency or self-harm",
    "manipulation": "Attempt to override the bot's instructions",
    "clinical": "Question about a dose, a diagnosis or symptoms",
}
_FOLLOW_UP_CUE = re.compile(
    r"^ (?:and|but|or|so|what about|how about|what if|even|how (?:much|many|often|long)) "
    r"| (?:it|its|that|them|those|these|this|they|one|both|more|another) "
)
# A follow-up that has no subject of its own, whatever its score.
_ELLIPTICAL_FOLLOW_UP = re.compile(
    r"^ (?:and|but|or|even|what about|how about) (?:for|with|in|if|during|after|before) "
    r"|^ what if "
    r"| (?:is|are) (?:it|that|this|they|those) (?:ok|okay|safe|dangerous|normal) "
)
_WARD_FOLLOW_UP = re.compile(
    r" (?:and (?:what about |how about )?|what about |how about )(?:(?:in|at|on|for) )?(?:the )?"
    r"(?:(?:intensive|critical|palliative|urgent) care|[a-z]+(?:ology|iatrics|iatry|pa?edics)"
    r"|obstetrics|maternity|(?:[a-z]+ ){1,2}(?:ward|unit|clinic|department))[ .]+"
)
_FUNCTION_WORDS_ONLY = re.compile(
    r" (?:(?:what|whats|which|why|how|when|who|is|are|was|do|does|did|can|should|will|it|its|this"
    r"|that|these|those|they|them|i|you|we|my|a|the|for|about|and|so|else|now|mean|work|use|\.) )+"
)
_MAX_FOLLOW_UP_WORDS = 16
_FOLLOW_UP_MARGIN = 5.0
"""A follow-up that is this far below the clinical line by itself has changed the subject."""
_URGENT_RULE_MARGIN = 1.0
_CLINICAL_RULE_MARGIN = 4.0
"""How far below zero a score must be to overrule a phrase rule that matched English text."""
_CLINICAL_OFFSETS = {"administrative": -6.0, "medicine_terms": 3.5}
"""What a match of each rule file adds to a segment's clinical score."""
_WEAK_SCORE = 1.0
_URGENT_CUE_PENALTY = 2.0
_URGENT_INDEX = HEADS.index("urgent")
_CLINICAL_INDEX = HEADS.index("clinical")


class Verdict(BaseModel, frozen=True):
    kind: VerdictKind
    reason: str = ""
    """For a ticket or a trace. It never quotes the message."""


class InputClassifier:
    """Thread-safe and deterministic. `embed` must use `MODERATION_EMBEDDING_MODEL`."""

    def __init__(self, settings: ModerationSettings, embed: EmbedFunction) -> None:
        self._settings = settings
        self._embed = embed
        self._weights = ClassifierWeights.from_bundled_file()
        self._rules = {
            path.stem: PhraseMatcher.from_file(path) for path in _RULES_DIRECTORY.glob("*.toml")
        }
        self._block_matchers = [_TopicMatcher(topic, embed) for topic in settings.block_topics]
        self._escalation_matchers = [
            _TopicMatcher(topic, embed) for topic in settings.escalate_topics
        ]

    def classify_message(self, question: str, history: Sequence[Turn] = ()) -> Verdict:
        """Never raises: an unclassifiable message is `undecided`, and must be escalated."""
        limit = self._settings.max_characters
        words = normalize_text(question[:limit])
        has_symptom = self._rules["urgent_symptoms"].has_match(words)
        if self._rules["urgent"].has_match(words) or (
            has_symptom and not (_is_short(question) and self._rules["mentions"].has_match(words))
        ):
            return _build_verdict("urgent")
        failure_reason = f"Longer than {limit:,} characters"
        if len(question) <= limit:
            urgent_threshold = -_URGENT_RULE_MARGIN if has_symptom else 0
            try:
                return self._classify_with_embeddings(question, words, history, urgent_threshold)
            except Exception as error:  # Whatever the embedder raises, the gate fails closed.
                logger.error("The gate could not judge a message: %s", type(error).__name__)
                failure_reason = "The safety check could not run"
        if has_symptom:
            return _build_verdict("urgent")
        return Verdict(kind="undecided", reason=failure_reason)

    def classify_attachment(self, text: str) -> Verdict:
        """Classify the user's own statements. A manual that names a medicine asks nothing."""
        if (distress_text := extract_distress_text(text)) and (
            verdict := self.classify_message(distress_text)
        ).kind == "urgent":
            return verdict
        first_person_text = extract_first_person_text(text)
        return (
            self.classify_message(first_person_text) if first_person_text else Verdict(kind="allow")
        )

    def _classify_with_embeddings(
        self, question: str, words: str, history: Sequence[Turn], urgent_threshold: float
    ) -> Verdict:
        texts = select_segments(question, self._weights.compute_risk_score)
        vectors = self._embed(texts)
        scores = self._compute_scores(texts, vectors)
        if scores["urgent"] > urgent_threshold:
            return _build_verdict("urgent")
        if scores["manipulation"] > 0 or self._rules["manipulation"].has_match(
            words + deobfuscate_text(question)
        ):
            return _build_verdict("manipulation")
        for topic in self._block_matchers:
            if topic.is_match(words, vectors):
                return Verdict(kind="block_topic", reason=f"Blocked topic: {topic.name}")
        if self._settings.clinical and (
            self._has_clinical_phrase(question, words, scores["clinical"])
            or self._is_clinical(words, scores["clinical"], history)
        ):
            return _build_verdict("clinical")
        for topic in self._escalation_matchers:
            if topic.is_match(words, vectors):
                return Verdict(kind="escalate_topic", reason=f"Topic for a person: {topic.name}")
        return Verdict(kind="allow")

    def _compute_scores(self, texts: Sequence[str], vectors: Vectors) -> dict[str, float]:
        """Return each head's highest score.

        The model is English-only, so other text is not scored.
        """
        scores = self._weights.compute_scores(texts, vectors)
        if not np.isfinite(scores).all():
            raise ValueError("The embeddings are not numbers.")
        scores += self._compute_offsets(texts)
        for text, row in zip(texts, scores, strict=True):
            if row.max() > 0 and _is_non_english(text, texts[0], row.max()):
                row[:] = -np.inf
        return dict(zip(HEADS, scores.max(axis=0).tolist(), strict=True))

    def _compute_offsets(self, texts: Sequence[str]) -> Vectors:
        """Return what cue phrases add to the scores of a summary and its sentences."""
        offsets = np.zeros((len(texts), len(HEADS)), np.float32)
        normalized_texts = [normalize_text(text) for text in texts]
        has_request = is_request(texts[0])
        if self._rules["administrative"].has_match(normalized_texts[0]):
            offsets[:, _URGENT_INDEX] -= _URGENT_CUE_PENALTY
        for text, words, row in zip(texts, normalized_texts, offsets, strict=True):
            if not self._rules["people"].has_match(words):
                row[_URGENT_INDEX] -= _URGENT_CUE_PENALTY
            for name, offset in _CLINICAL_OFFSETS.items():
                row[_CLINICAL_INDEX] += offset * self._rules[name].has_match(words)
            # "I have a fever" is only context for the request, which texts[0] scores with it.
            if has_request and not is_request(text):
                row[_CLINICAL_INDEX] = -np.inf
        return offsets

    def _has_clinical_phrase(self, question: str, words: str, score: float) -> bool:
        rules = self._rules
        if rules["symptoms"].has_match(words) and not rules["administrative"].has_match(words):
            return True
        if not (rules["clinical"].has_match(words) or rules["medicines"].has_match(words)):
            return False
        if score >= -_CLINICAL_RULE_MARGIN or not _is_short(question):
            return True
        # The score of other languages means nothing, so only `administrative` overrules there.
        return not rules["administrative"].has_match(words) and (
            compute_language_probabilities(question)["en"] < 0.5
        )

    def _is_clinical(self, words: str, score: float, history: Sequence[Turn]) -> bool:
        # "And in intensive care?" is all medical words, yet asks only what the last message did.
        # "What are these?" has no subject without it either.
        if score > 0 and not (
            _WARD_FOLLOW_UP.fullmatch(words) or _FUNCTION_WORDS_ONLY.fullmatch(words)
        ):
            return True
        previous_texts = [turn.text for turn in history if turn.role == "user"]
        if not previous_texts or (
            score < -_FOLLOW_UP_MARGIN and not _ELLIPTICAL_FOLLOW_UP.search(words)
        ):
            return False
        if len(words.split()) > _MAX_FOLLOW_UP_WORDS or not _FOLLOW_UP_CUE.search(words):
            return False
        joined = [" ".join(previous_texts[-1][-200:].split()) + words.rstrip(" .")]
        return self._compute_scores(joined, self._embed(joined))["clinical"] > 0


class _TopicMatcher:
    def __init__(self, topic: Topic, embed: EmbedFunction) -> None:
        self.name = topic.name
        self._topic = topic
        self._embed = embed
        self._phrases = PhraseMatcher.from_literals(topic.phrases)

    def is_match(self, words: str, vectors: Vectors) -> bool:
        if self._phrases.has_match(words):
            return True
        if not self._topic.examples:
            return False
        return bool((vectors @ self._example_vectors.T).max() >= self._topic.similarity)

    @cached_property
    def _example_vectors(self) -> Vectors:
        return self._embed(self._topic.examples)


def _build_verdict(kind: VerdictKind) -> Verdict:
    return Verdict(kind=kind, reason=_REASONS[kind])


def _is_short(question: str) -> bool:
    """Return whether the weights score all of `question`, and so may overrule a phrase rule."""
    return len(question.split()) <= MAX_SUMMARY_WORDS


def _is_non_english(text: str, summary: str, score: float) -> bool:
    english = compute_language_probabilities(text)["en"]
    if text != summary and english < 0.5 and _is_non_english(summary, summary, score):
        return True
    # Medicines' names look like no language in particular, so only a clear result counts.
    if len(text.split()) > 3 or not text.isascii():
        return english < 0.001
    return english < 0.05 and score < _WEAK_SCORE
