"""Detects the language of a text."""

from functools import cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

_MAX_SAMPLE_CHARACTERS = 1000
# Their bytes would count for one language or another.
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\uFE0F]")


def compute_language_probabilities(text: str) -> dict[str, float]:
    """Return the probability of each ISO 639 code, highest first. Short texts give low values."""
    return dict(_load_language_identifier().rank(_EMOJI.sub("", text[:_MAX_SAMPLE_CHARACTERS])))


@cache
def _load_language_identifier() -> LanguageIdentifier:
    # It takes 80 MB, so it is loaded only when a text's language would change a decision.
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
