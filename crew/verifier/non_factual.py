"""Detects sentences that state no fact, and so need no citation."""

import re

from crew.moderation.phrases import normalize_text
from crew.verifier.alignment import get_lookup_keys
from crew.verifier.question_context import QuestionContext
from crew.verifier.statement_parser import Statement
from crew.verifier.terms import Lexicon, Sentence

_DISCLAIMER = re.compile(
    r"\b(?:(?:documents?|documentation|sources?|passages?|handbook|pages?|results?|information)"
    r"(?: \w+){0,3} (?:do|does|did)(?: not|n't) (?:\w+ly )?(?:say|mention|specify|state|cover|list"
    r"|give|include|contain|explain|describe|provide|address)"
    r"|(?:do|does)(?: not|n't) (?:\w+ly )?(?:say|mention|address"
    r"|(?:provide|give) (?:\w+ ){0,2}(?:information|details|instructions))"
    r"|(?:\w+ ){1,4}(?:is|are)(?: not|n't) (?:listed|mentioned|specified)"
    r"|there(?: is|'s) no (?:\w+ )?(?:information|mention)"
    r"|I(?: (?:could|can|ca|do|did|was) ?(?:not|n't)|(?:'m| am| was) (?:unable|not))(?: able)?"
    r"(?: to)? (?:find|check|look|reach|access|confirm|tell|say|answer|help|know|have|read|open"
    r"|retrieve|verify|get|fetch|run|complete|sure|certain|see (?:any\w*|an?|the))"
    r"|I (?:have|found) no"
    r"|(?:(?:the )?(?:\w+ ){1,2})?(?:lookup|tool|search|service(?=.*\bI (?:could|can)))"
    r" (?:failed|timed out|(?:is|was)(?: unavailable| down|(?: not|n't) (?:responding|available)))"
    r")\b",
    re.IGNORECASE,
)
_OFFER = re.compile(
    r"(?:here(?: is| are|'s)|(?:please )?(?:let me know|feel free)|thanks|thank you|I hope"
    r"|if you(?:'d| would)? (?:like|want|need|have)|(?:I'm |I am )?sorry|I understand"
    r"|I can (?:also )?(?:help|look|ask|check|connect|open|create|pass|draft|explain))\b",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"(?=if you|(?:please )?feel free)"
    r"(?!.*\b(?:I|(?<!and let )(?:me|us)|(?:just|please|free to) (?:ask|contact|reach out))\b)",
    re.IGNORECASE,
)
_CLAUSE_BOUNDARY = re.compile(
    r"[;:] \w|\b(?:but|however|so|because|although|though)\b", re.IGNORECASE
)
_DECLARATIVE_CLAUSE = re.compile(
    r"^(?!.*\b(?:if|whether|what|how|that)\b).*\b(?:is|are|was|were|costs)\b"
)
_ASSERTION = re.compile(
    r"\b(?:is|are|was|were|has|have|can|must|will|not|no|never)\b", re.IGNORECASE
)
_COURTESY = re.compile(
    r"\b(?:hello|hi|hey|thanks?|welcome|hope|sorry|sure|certainly|course|questions?|help|luck|I|me"
    r"|yes|no|sources?|news|day|ok|okay|absolutely|correct|right|unfortunately"
    r"|depends|not quite|possibly|maybe|perhaps|feel|congratulations)\b",
    re.IGNORECASE,
)
_RHETORICAL_QUESTION = re.compile(
    r"did you know|are you aware|(?:(?!\b(?:wh\w+|how|if|do|does|did|[wc]ould|can|shall|is|are)\b)"
    r"[^,])++(?<=\w )(?:is|are|can)\b",
    re.IGNORECASE,
)
_MAX_LABEL_TERMS = 6


def strip_disclaimers(text: str, asked: QuestionContext, words: Lexicon) -> str:
    """Remove each clause that only states what is unknown or could not be done."""
    text = text.replace("’", "'")
    position = 0
    while admission := _DISCLAIMER.search(text, position):
        turn = _CLAUSE_BOUNDARY.search(text, admission.end())
        end = turn.start() if turn else len(text)
        terms = words.parse_sentence(text[admission.start() : end]).terms
        if any(
            term.value and not term.value.is_figurative and not get_lookup_keys(term) & asked.keys
            for term in terms
        ):
            position = end
        else:
            text, position = text[: admission.start()] + text[end:], admission.start()
    return text


def is_non_factual(
    statement: Statement, sentence: Sentence, asked: QuestionContext, words: Lexicon
) -> bool:
    text = statement.text.replace("’", "'")
    uncommon = [term for term in sentence.terms if term.key not in words.courtesy]
    new = [term for term in uncommon if not get_lookup_keys(term) & asked.keys]
    if statement.code or any(term.value and not term.value.is_figurative for term in new):
        return False
    if not sentence.terms or (not uncommon and _COURTESY.search(text)):
        return True
    if text.endswith(("?", "？")):
        return not _RHETORICAL_QUESTION.match(text)
    if not uncommon and _DISCLAIMER.search(text):
        return True
    is_label = statement.role == "heading"
    if offer := _OFFER.match(text):
        rest = text[offer.end() :]
        # "If you want, park on the roof" advises, even though it has only the user's words.
        own = uncommon if _ADVICE.match(text) else new
        return len(own) <= 1 + is_label and not (
            _CLAUSE_BOUNDARY.search(rest) or _DECLARATIVE_CLAUSE.search(rest)
        )
    if is_label and all(term.value and term.value.is_figurative for term in uncommon):
        return True
    if is_label and len(new) <= _MAX_LABEL_TERMS and not _ASSERTION.search(text):
        return not any(
            term.key in words.negative or term.text.lower() in words.promising_words for term in new
        )
    return words.foreign_courtesy.has_match(" ." + normalize_text(text))
