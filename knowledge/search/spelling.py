"""Corrects typos against the collection's vocabulary."""

import re
from collections.abc import Callable
from string import ascii_lowercase

from knowledge.search.stopwords import STOP_WORDS
from knowledge.stores.vocabulary import Vocabulary
from knowledge.text import extract_terms, stem_words, strip_accents

MAX_CORRECTED_WORDS = 8
# Never part of an identifier, where one character more or less means something else.
_WORD = re.compile(r"(?<![\w./:-])[^\W\d_]{4,24}(?![./:-]?\w)")


def correct_spelling(text: str, vocabulary: Vocabulary, is_common: Callable[[str], bool]) -> str:
    """Replace each unknown word by a word of `vocabulary` at edit distance 1.

    A common word is never corrected: "cancer" must not become "cancel".
    """
    unknown_words = [
        word
        for word in dict.fromkeys(_WORD.findall(text))
        if not (
            word.isupper()
            or any(map(vocabulary.document_frequencies.get, extract_terms(word)))
            or is_common(word)
        )
    ]
    corrections = {
        word: _find_best_correction(word, vocabulary, is_common)
        for word in unknown_words[:MAX_CORRECTED_WORDS]
    }
    return _WORD.sub(lambda match: corrections.get(match[0], match[0]), text)


def _find_best_correction(
    word: str, vocabulary: Vocabulary, is_common: Callable[[str], bool]
) -> str:
    candidates = _generate_single_edits(strip_accents(word.casefold()))
    known = [
        (is_common(candidate), vocabulary.document_frequencies[stem], candidate)
        for candidate, stem in zip(candidates, stem_words(candidates), strict=True)
        if vocabulary.document_frequencies[stem] or candidate in STOP_WORDS
    ]
    return max(known)[2] if known else word


def _generate_single_edits(word: str) -> list[str]:
    letters = set(ascii_lowercase + word)
    edits: set[str] = set()
    for index in range(len(word) + 1):
        prefix, suffix = word[:index], word[index:]
        edits.update((prefix + suffix[1:], prefix + suffix[1:2] + suffix[:1] + suffix[2:]))
        edits.update(prefix + letter + rest for letter in letters for rest in (suffix, suffix[1:]))
    return list(edits)
