"""Selects the segments of a message to embed, so that the cost is independent of its length."""

import re
from collections.abc import Callable, Sequence

_SENTENCE_BOUNDARY = re.compile(
    r"(?<=[.!?;])\s|[\n。？！]|\b(?:btw|by the way|also|ps)\b", re.IGNORECASE
)
_REQUEST = re.compile(
    r"\?|^\W*(?:(?:and|but|so) )?(?:how|what|whats|when|where|which|who|why|is|are|am|can|could"
    r"|do|does|should|will|would)\b(?!['’]t)|\b(?:please|pls|wondering|(?:need|want|like) to)\b"
    r"|\b(?:is (?:that|this|it)|(?:should|can|do) i)\b",
    re.IGNORECASE,
)
_MAX_SENTENCE_WORDS = 24
_WINDOW_WORDS = 12
_MAX_WORD_CHARACTERS = 30
MAX_SUMMARY_WORDS = 48
_MAX_SEGMENTS = 2
_MIN_RISK_SCORE = -4.0


def is_request(sentence: str) -> bool:
    return bool(_REQUEST.search(sentence))


def split_segments(text: str) -> list[str]:
    """Split into sentences, and long sentences into overlapping windows."""
    found = []
    for sentence in _SENTENCE_BOUNDARY.split(text):
        words = _split_words(sentence)
        size = _MAX_SENTENCE_WORDS if len(words) <= _MAX_SENTENCE_WORDS else _WINDOW_WORDS
        starts = [0] if len(words) <= size else range(0, len(words) - size // 2, size // 2)
        found += [" ".join(words[start : start + size]) for start in starts]
    return list(dict.fromkeys(filter(None, found)))


def select_segments(text: str, compute_risk_score: Callable[[str], float]) -> list[str]:
    """Return a summary of `text`, then its highest-scoring sentences.

    The summary gives a sentence its context. Scoring a sentence separately keeps routine text
    from diluting it.
    """
    sentences = split_segments(text)
    words = _split_words(text)
    if len(sentences) <= 1:
        return [" ".join(words[:MAX_SUMMARY_WORDS])]
    scores = {sentence: compute_risk_score(sentence) for sentence in sentences}
    ranked = sorted(sentences, key=lambda sentence: -scores[sentence])[:_MAX_SEGMENTS]
    summary = " ".join(words) if len(words) <= MAX_SUMMARY_WORDS else _summarize(sentences, ranked)
    return [summary, *(sentence for sentence in ranked if scores[sentence] > _MIN_RISK_SCORE)]


def _summarize(sentences: Sequence[str], ranked: Sequence[str]) -> str:
    """Join the top of `ranked`, the last request and other `sentences`, in their original order."""
    requests = [sentence for sentence in sentences if is_request(sentence)]
    selected = set()
    remaining_word_count = MAX_SUMMARY_WORDS
    for sentence in dict.fromkeys([ranked[0], *requests[-1:], *ranked[1:], *sentences]):
        remaining_word_count -= len(sentence.split())
        if remaining_word_count < 0:
            break
        selected.add(sentence)
    return " ".join(sentence for sentence in sentences if sentence in selected)


def _split_words(text: str) -> list[str]:
    return [word[:_MAX_WORD_CHARACTERS] for word in text.split()]
