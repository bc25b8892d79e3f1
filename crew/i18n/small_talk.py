"""Recognizes messages that consist only of small talk, such as "thanks, that worked!"."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import regex

from knowledge.text import strip_accents

# In descending priority: a message with phrases of several kinds gets the first one's reply.
SmallTalkKind = Literal[
    "clarify", "capabilities", "thanks", "farewell", "greeting", "acknowledgement"
]
FILLER = "filler"
MAX_TOKENS = 40
_TOKEN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]|[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}]]+",
    regex.V1,
)
_EMOJI = regex.compile(r":[a-z_+][\w+-]*:|[\uFE0F\p{Extended_Pictographic}]")
_CLAUSE_END = re.compile(r"(?<=[,.!?;\n]\s)|(?<=[，。！？])")


class SmallTalk(NamedTuple):
    kind: SmallTalkKind
    language: str


class SmallTalkMatcher:
    """`phrases` maps a language and a kind to regular expressions, in which spaces are ignored.

    The first language takes precedence, and its phrases are accepted in every other language.
    """

    def __init__(self, phrases: Mapping[str, Mapping[str, Sequence[str]]], bot_name: str) -> None:
        shared_phrases = next(iter(phrases.values()))
        self._patterns: dict[str, re.Pattern[str]] = {}
        for language, own_phrases in phrases.items():
            groups = []
            for kind in (*get_args(SmallTalkKind), FILLER):
                alternatives = [*own_phrases.get(kind, ()), *shared_phrases.get(kind, ())]
                if kind == FILLER:
                    alternatives.append("".join(_split_tokens(bot_name)))
                groups.append(f"(?P<{kind}>{'|'.join(dict.fromkeys(alternatives))})")
            self._patterns[language] = re.compile(strip_accents("|".join(groups)).replace(" ", ""))

    def match_message(self, text: str) -> SmallTalk | None:
        """Return None unless `text` is a sequence of phrases, not all of them fillers."""
        tokens = _split_tokens(text)
        if len(tokens) > MAX_TOKENS:
            return None
        for language, pattern in self._patterns.items():
            kinds = _find_phrase_kinds(tokens, pattern)
            for kind in get_args(SmallTalkKind):
                if kind in kinds:
                    return SmallTalk(kind, language)
        return None

    def strip_small_talk(self, text: str) -> str:
        """Return `text` without the small talk in its first and last clauses."""
        clauses = _CLAUSE_END.split(text)
        for count in range(min(len(clauses) - 1, 4), 0, -1):
            if self.match_message("".join(clauses[:count])):
                clauses = clauses[count:]
                break
        if len(clauses) > 1 and self.match_message(clauses[-1]):
            clauses.pop()
        return "".join(clauses).strip() or text


def _split_tokens(text: str) -> list[str]:
    return _TOKEN.findall(strip_accents(_EMOJI.sub(" ", text[:2000].casefold())))


def _find_phrase_kinds(tokens: list[str], pattern: re.Pattern[str]) -> set[str | None]:
    """Return the kinds of the longest phrases that cover `tokens`, or an empty set."""
    kinds_by_end: dict[int, set[str | None]] = {0: set()}
    for start in range(len(tokens)):
        if start in kinds_by_end:
            for end in range(start + 1, len(tokens) + 1):
                if match := pattern.fullmatch("".join(tokens[start:end])):
                    kinds_by_end.setdefault(end, kinds_by_end[start] | {match.lastgroup})
    return kinds_by_end.get(len(tokens), set())
