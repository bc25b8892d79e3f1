"""Matches phrases against plain text, in linear time whatever the input.

A pattern is a regular expression over `plain` text, with two shorthands: `*` is any ending of a
word, and `~` is a gap of up to three words (eight characters, where words are not spaced).
"""

import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import re2
import regex

# Unicode tags show as nothing, but a model reads them as the ASCII that they mirror.
_TAGS = {code: code - 0xE0000 for code in range(0xE0020, 0xE007F)}
_MARKS = regex.compile(r"[\u0300-\u036f\u064b-\u065f\u0640\u093c\p{Cf}]")
_LETTERS = str.maketrans({"ı": "i", "ł": "l", "đ": "d", "ø": "o", "ँ": "ं", "ى": "ي"})
_APOSTROPHES = regex.compile(r"['’‘`ʼ]")
_SENTENCE_TERMINATORS = regex.compile(r"(?<![.!?])[.!?]++(?!\w)|[。؟।]")
_NON_WORD_CHARACTERS = regex.compile(r"[^\p{L}\p{M}\p{N}\0]+")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Arabic}\p{Hebrew}\p{Bengali}]"
)
_MAX_AUTOMATON_BYTES = 32 << 20


def normalize_text(text: str) -> str:
    """Lower-case words without accents, with a space on each side and ` . ` after each sentence."""
    words = _APOSTROPHES.sub("", _fold_case_and_accents(text.translate(_TAGS).replace("\0", " ")))
    stopped = _SENTENCE_TERMINATORS.sub(" \0 ", words)
    return _NON_WORD_CHARACTERS.sub(" ", f" {stopped} \0 ").replace("\0", ".")


def _fold_case_and_accents(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_LETTERS)


class PhraseMatcher:
    def __init__(self, patterns: Iterable[str], harmless: Iterable[str] = ()) -> None:
        """Whatever `harmless` matches is taken out of a text before `patterns` are looked for."""
        self._patterns = _compile_patterns(patterns)
        self._exclusions = _compile_patterns(harmless)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Reads a TOML file with a `harmless` list and a `[patterns]` table of lists."""
        rules = tomllib.loads(path.read_text(encoding="utf-8"))
        patterns = (pattern for group in rules["patterns"].values() for pattern in group)
        return cls(patterns, rules["harmless"])

    @classmethod
    def from_literals(cls, phrases: Iterable[str]) -> Self:
        return cls(
            normalize_text(phrase).strip(" .").replace(".", "[.]") + "*" * phrase.endswith("*")
            for phrase in phrases
        )

    def has_match(self, plain_text: str) -> bool:
        if not self._patterns.search(plain_text):
            return False
        # Twice, because neighbouring phrases share the space between them.
        rest = self._exclusions.sub(" . ", self._exclusions.sub(" . ", plain_text))
        return bool(self._patterns.search(rest))


def _compile_patterns(patterns: Iterable[str]) -> re2._Regexp:
    options = re2.Options()
    options.max_mem = _MAX_AUTOMATON_BYTES
    options.never_capture = True
    options.log_errors = False
    return re2.compile("|".join(map(_expand_pattern, patterns)) or r"\x00", options)


def _expand_pattern(pattern: str) -> str:
    expanded = _APOSTROPHES.sub("", _fold_case_and_accents(pattern)).replace("*", "[^ ]*")
    if _UNSPACED.search(pattern):
        return f"(?:{expanded.replace('~', '[^.]{0,8}')})"
    return f" (?:{expanded.replace(' ~ ', ' (?:[^ .]+ ){0,3}')}) "
