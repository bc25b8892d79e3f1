"""Text helpers: sentence splitting, search terms, truncation and surrogate handling."""

import re
import unicodedata
from functools import lru_cache

import regex
import Stemmer

MAX_TERM_CHARACTERS = 60

# These scripts put no spaces between words (Korean joins particles to them).
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_TOKEN = regex.compile(rf"([{_UNSPACED}]+)|({_LETTERS}(?:[-_./:]{_LETTERS})*)", regex.V1)
_JOINER = re.compile(r"[-_./:]")
_ACCENT = re.compile("[\u0300-\u036f]")
_SENTENCE_END = regex.compile(
    r"""(?<!\b(?:\p{L}|\d\d?(?<=^\d+)|Dr|Mr|Mrs|Ms|Prof|St|No|Nr|vs))\.["'”’)]*\s+(?!\p{Ll})"""
    r"""|[!?؟।]["'”’)]*\s+|[。！？]+[”’」）]*\s*|\n\s*""",
    regex.MULTILINE,
)


def truncate_middle[T: (str, bytes)](text: T, max_length: int, separator: T | None = None) -> T:
    """Keep the first and last `max_length // 2` items of a `text` longer than `max_length`.

    They are joined by `separator`, a space by default. The question about a pasted log is
    before or after the log, so the middle matters least.
    """
    if len(text) <= max_length:
        return text
    if separator is None:
        separator = " " if isinstance(text, str) else b" "
    half_length = max(0, max_length // 2)
    return text[:half_length] + separator + text[len(text) - half_length :]


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON input can contain and UTF-8 cannot encode, by `?`."""
    return text.encode(errors="replace").decode()


def escape_surrogates(text: str) -> str:
    """Escape the lone surrogates of a non-UTF-8 file name, so that distinct names stay distinct."""
    return text.encode(errors="backslashreplace").decode()


def split_sentences(text: str) -> list[str]:
    """Split `text` into sentences and lines, keeping whitespace so that they concatenate to it."""
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    spans = zip([0, *ends], [*ends, len(text)], strict=True)
    return [text[start:end] for start, end in spans if start < end]


def extract_terms(text: str) -> list[str]:
    """Return the stemmed words of `text`.

    An identifier such as `ERR-1042` is also returned whole. Scripts without spaces yield character
    unigrams and bigrams.
    """
    terms: list[str] = []
    for unspaced, word in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            terms += _extract_word_terms(word[: 4 * MAX_TERM_CHARACTERS])
        else:
            terms += unspaced
            terms += [unspaced[index : index + 2] for index in range(len(unspaced) - 1)]
    return terms


def build_term_lines(label: str, text: str) -> str:
    """Return `PassageRow.terms`: one line of terms for `label`, then one for each sentence."""
    return "\n".join(" ".join(extract_terms(part)) for part in (label, *split_sentences(text)))


def stem_words(words: list[str]) -> list[str]:
    # A stemmer is not thread-safe, and is cheap to construct.
    return list(Stemmer.Stemmer("english", 0).stemWords(words))


def strip_accents(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", word)))


@lru_cache(maxsize=20_000)
def _extract_word_terms(word: str) -> tuple[str, ...]:
    parts = _JOINER.split(strip_accents(word))
    whole = ["".join(parts)] if len(parts) > 1 else []
    return tuple(stem[:MAX_TERM_CHARACTERS] for stem in stem_words(parts + whole) if stem)
