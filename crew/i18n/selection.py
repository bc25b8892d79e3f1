"""Chooses the language of the fixed messages."""

import re
from collections.abc import Sequence

from crew.i18n.catalog import DEFAULT_LANGUAGE
from crew.i18n.detection import compute_language_probabilities

# Short English questions can look twenty or thirty times more like Italian or Spanish.
_MIN_LIKELIHOOD_RATIO = 50
# English-only words. With them, an English deployment never loads the 80 MB identifier.
_ENGLISH = re.compile(
    r"\b(?:the|what|how|when|where|which|who|why|does|can|my|you|your|and|with|this|that|please"
    r"|should|have|from|about|need|want|are|get|not|there)\b",
    re.IGNORECASE,
)


def select_language(texts: Sequence[str], *, guess: bool = False) -> str:
    """Return the language of the first of `texts` in which one is detected.

    With `guess`, any language likelier than English is accepted. Blocking; call it in a worker
    thread.
    """
    min_ratio = 1 if guess else _MIN_LIKELIHOOD_RATIO
    for text in texts:
        if text.isascii() and _ENGLISH.search(text):
            break
        if guess or not text.isascii() or len(text.split()) > 2:
            probabilities = compute_language_probabilities(text)
            # Longer codes are dialects and close relatives, such as Wu beside Mandarin.
            best_code = next(code for code in probabilities if len(code) == 2)
            if probabilities[best_code] >= min_ratio * probabilities[DEFAULT_LANGUAGE]:
                return best_code
    return DEFAULT_LANGUAGE
