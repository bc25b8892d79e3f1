"""Reduces a sentence to the terms that carry its facts."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import regex
from Stemmer import Stemmer

from crew.moderation.phrases import PhraseMatcher
from crew.verifier.values import Value, convert_number_words, extract_values
from knowledge.text import replace_surrogates

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー"
_TOKEN = regex.compile(
    rf"(?P<run>[{_UNSPACED}]+)|(?P<word>[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+)"
    r"|[,;:()|—，；、]|[.!?](?= |[A-Z][a-z]+ )| [–-] ",
    regex.VERSION1,
)
_UNSPACED_NEGATION = re.compile(r"[不没沒无無未]|ない|ません|ไม่")
_CONTRACTION = re.compile(r"\b(?:wo|ca|(\w+?))n ?['’ ]t\b|\b(do|does)nt\b", re.IGNORECASE)
_NOT_NEGATING = re.compile(
    r"(?:^\W*|: )no\s*[,.:;!—–-]|\b(?:not only(?=.{0,200}\b(?:but|also|as well)\b)|or not"
    r"|no matter|no\. ?(?=\d)|(?:do not|never) "
    r"(?:forget|hesitate|worry)|(?<=can )always|(?<=feel )free)",
    re.IGNORECASE,
)
_BOUNDS = {
    "maximum": r"as (?:many|much) as(?= [$€£]?\d)|up to(?= [$€£]?\d)|at most"
    r"|(?:no|not) (?:more|longer|larger) than",
    "minimum": r"(?:no|not) (?:less|fewer) than|at least",
    "more": r"(?:over|above|exceeds?|exceeding|(?:longer|larger|older) than)(?= [$€£]?\d)",
    "less": r"(?:under|below|(?:shorter|smaller|younger) than)(?= [$€£]?\d)",
    "by": r"(?:no|not) later than",
}
_BOUND = re.compile("|".join(rf"\b({pattern})" for pattern in _BOUNDS.values()), re.IGNORECASE)
_PROHIBITING_LEAD_IN = re.compile(
    r"(?:(?:\bnot|n['’]ts?|\bnever|\bcannot)(?P<verb>(?: \w+){0,2})"
    r"|\b(?:prohibited|forbidden|banned|exclu\w+|ineligible|avoid)(?: \w+)?)"
    r"(?: (?:any of )?the following(?: \w+)?| includes?| are)?:?$",
    re.IGNORECASE,
)
_FRACTION = re.compile(r"(?<=\d)(?=[¼½¾])")
_SUBSECTION = re.compile(r"(?<=\d)\(([a-z])\)s?", re.IGNORECASE)  # "401(k)" is "401k".
_CONTRAST = re.compile(r" and (?=not |(?:\w+ ){0,2}(?:is|are|do|does|can|will|must) ?not )")
_OTHER_DIGITS = re.compile(r"[^\D0-9]")
_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_CONDITION = re.compile(
    r"\b(?:(?:as|so) long as|provid(?:ed|ing) that|(?<=, )provided|on condition|subject to"
    r"|only (?:if|when|after|with)|except|(?:after|once)(?= (?:\w+ ){0,3}\d)"
    r"|with(?= (?:[\w'’]+ ){0,3}(?:approval|consent|permission)))\b",
    re.IGNORECASE,
)
_SOURCE_REFERENCE = re.compile(
    r"\b(?:passage|step|option|method)s? \d\d?(?:(?:, |,? and | & |-)\d\b)*(?![\d.]\d)",
    re.IGNORECASE,
)
_CONDITIONAL_WORDS = ("if", "unless")
_NARROW_NEGATIONS = ("without", "non", "ohne", "без")
_MODAL_WORDS = ("can", "may", "must", "will", "should", "ll", "also", "then", "do", "does")
_CAPITALISED_NAMES = ("IT", "WHO")


@dataclass(frozen=True, slots=True)
class Term:
    key: str
    """A word's stem, or one reading of a value."""
    text: str
    clause: int
    value: Value | None = None
    is_name: bool = False
    previous_word: str = ""
    """The lowercase word before it, skipping modal verbs. For a verb, usually its subject."""
    is_negated: bool = False
    """Whether it is the first term after a negation."""
    is_condition: bool = False
    """Whether it is in an "if" or "unless" clause."""


@dataclass(frozen=True, slots=True, eq=False)
class Sentence:
    text: str
    terms: tuple[Term, ...]
    negated_clauses: frozenset[int] = frozenset()


class Lexicon:
    def __init__(self) -> None:
        path = Path(__file__).with_name("vocabulary.toml")
        lists = tomllib.loads(path.read_text(encoding="utf-8"))
        self._function_words = frozenset(lists["function"].split())
        self._conjunctions = frozenset(lists["joining"].split())
        self._negation_words = frozenset(lists["negating"].split())
        self._synonyms: dict[str, str] = {}
        for line in lists["synonyms"]:
            keys = self._stem_words(line)
            self._synonyms |= {key: keys[0] for key in keys if key not in self._synonyms}
        self._denying_words = frozenset(lists["denying"].split())
        self.promising_words = frozenset(lists["promising"].split())
        self.negative = frozenset(self._stem_words(f"{lists['denying']} {lists['negative']}"))
        self.parties = frozenset(lists["parties"].split())
        self.readers = frozenset(lists["readers"].split())
        self.framing = frozenset(self._stem_words(lists["framing"]))
        self.courtesy = self.framing | frozenset(self._stem_words(lists["courtesy"]))
        self.foreign_courtesy = PhraseMatcher(lists["foreign_courtesy"])
        self.opposites: dict[str, set[str]] = defaultdict(set)
        for line in lists["opposites"]:
            one, other = map(self._stem_words, line.split("/"))
            for side, opposite in ((one, other), (other, one)):
                for key in side:
                    self.opposites[key].update(opposite)

    def _stem_words(self, words: str) -> list[str]:
        stems = Stemmer("english", 0).stemWords(words.split())
        return [self._synonyms.get(stem, stem) for stem in stems]

    def parse_sentence(self, text: str, lead_in: str = "") -> Sentence:
        """Parse `text`. A table row takes its headers from `lead_in`, a list item its negation."""
        stem = Stemmer("english", 0).stemWord  # A stemmer cannot be shared between threads.
        terms: list[Term] = []
        negated_clauses = set()
        clause, previous_word, is_negated, is_condition = 0, "", False, False
        is_initial = True
        for token in _tokenize_text(_normalize_sentence(_merge_lead_in(text, lead_in))):
            value, written = (token, token.text) if isinstance(token, Value) else (None, token)
            word = written.casefold()
            if not value and (word in self._conjunctions or not word[0].isalnum()):
                clause, is_negated, is_condition = clause + 1, False, word in _CONDITIONAL_WORDS
            elif word in self._negation_words and (is_initial or written != "None"):
                is_negated = True
                if word not in _NARROW_NEGATIONS:
                    negated_clauses.add(clause)
                continue
            elif value or word not in self._function_words or written in _CAPITALISED_NAMES:
                key = word if word.startswith("disabilit") else stem(word)  # Not "disabled".
                key = min(value.readings) if value else self._synonyms.get(key, key)
                is_name = (
                    not value and written[0].isupper() and (not is_initial or written.isupper())
                )
                terms.append(
                    Term(
                        key,
                        written,
                        clause,
                        value,
                        is_name,
                        previous_word,
                        is_negated,
                        is_condition,
                    )
                )
                is_negated = False
                if word in self._denying_words:
                    negated_clauses ^= {clause}
            previous_word = previous_word if word in _MODAL_WORDS else word
            is_initial = word in (":", "|", ".")
        return Sentence(text, tuple(terms), frozenset(negated_clauses))


def _merge_lead_in(text: str, lead_in: str) -> str:
    if " | " in lead_in:
        cells = zip_longest(lead_in.split(" | "), text.split(" | "), fillvalue="")
        return " | ".join(
            f"{cell.strip('|')} {header.strip('|').lower()}" for header, cell in cells
        )
    if prohibition := _PROHIBITING_LEAD_IN.search(lead_in):
        item = text.lstrip("-*•0123456789. ")
        return f"not{prohibition['verb'] or ''} {item[:1].lower()}{item[1:]}"
    return text


def _normalize_sentence(text: str) -> str:
    """Normalise contractions, bounds and numbers, and remove Markdown escapes."""
    text = _FRACTION.sub(" ", text)
    text = unicodedata.normalize("NFKC", replace_surrogates(text))
    text = text.replace("\\n", " ").replace("\\", "").replace("\u2011", "-").replace("\u2010", "-")
    text = _OTHER_DIGITS.sub(lambda found: str(unicodedata.digit(found[0])), text.replace("−", "-"))
    text = _CONTRACTION.sub(lambda found: f"{found[1] or found[2] or 'can'} not", text)
    text = convert_number_words(_NOT_NEGATING.sub(" ", text))
    text = _CONTRAST.sub(", ", _SUBSECTION.sub(r"\1", text))
    text = _CONDITION.sub("if", _SOURCE_REFERENCE.sub("", text))
    return _BOUND.sub(lambda found: list(_BOUNDS)[(found.lastindex or 1) - 1], text)


def _tokenize_text(text: str) -> list[str | Value]:
    """Split into words, values and clause delimiters."""
    tokens: list[str | Value] = []
    position = 0
    for start, end, value in extract_values(text):
        tokens += [*_split_words(text[position:start]), value]
        position = end
    return [*tokens, *_split_words(text[position:])]


def _split_words(text: str) -> list[str]:
    words = []
    for found in _TOKEN.finditer(_CAMEL_CASE.sub(" ", text)):
        if run := found["run"]:
            for index, part in enumerate(_UNSPACED_NEGATION.split(run)):
                words += ["not"] * bool(index)
                words += [
                    part[token_index : token_index + 2]
                    for token_index in range(max(len(part) - 1, bool(part)))
                ]
        else:
            words.append(found[0])
    return words
