"""Detects claims of a completed action, which only a tool's result can support."""

import re
from functools import cache
from pathlib import Path

from crew.moderation.phrases import PhraseMatcher, normalize_text
from crew.verifier.alignment import Alignment

_FAILURE = re.compile(r"\b(?:fail\w*|unable|cannot|(?:could|was|were|been)(?: not|n't))\b", re.I)


def has_action_claim(text: str) -> bool:
    """True for "I have created the ticket", "Your refund has been issued" or "I'll email them"."""
    lines = text.replace("\n", ". ")
    return _load_action_phrases().has_match(" ." + normalize_text(lines))


def is_confirmed_by_tool(alignment: Alignment) -> bool:
    """Whether a cited tool result contains the claim's verb and reports no failure."""
    tool_sentences = {
        sentence
        for source in alignment.sources
        for sentence in source.sentences
        if source.evidence.kind == "tool" and sentence is not source.heading
    }
    for term, occurrences in zip(alignment.claim.terms, alignment.positions, strict=True):
        if term.text.lower().endswith(("ed", "sent", "reset", "paid", "made")):
            sentences = {occurrence.sentence for occurrence in occurrences} & tool_sentences
            return any(not _FAILURE.search(sentence.text) for sentence in sentences)
    return False


@cache
def _load_action_phrases() -> PhraseMatcher:
    return PhraseMatcher.from_file(Path(__file__).with_name("actions.toml"))
