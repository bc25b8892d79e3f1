"""Extracts a user's stated preferences by rule, favouring precision over recall."""

import re
from typing import Literal, NamedTuple

from knowledge.text import replace_surrogates

MAX_PREFERENCE_CHARACTERS = 300
_MAX_MESSAGE_CHARACTERS = 4000

PreferenceTopic = Literal["name", "language", "length", "style", "other"]


class PreferenceStatement(NamedTuple):
    text: str
    topic: PreferenceTopic


def _compile_word_pattern(alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{alternatives})\b", re.IGNORECASE)


_QUOTED_TEXT = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
# Not `knowledge.text.split_sentences`: chat messages often start a sentence in lowercase.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bDr\.)(?<!\bM[rsx]\.)(?<!\bMrs\.)\s+|\n+")
_COURTESY = re.compile(
    r"(?:(?:hi|hello|hey|ok|okay|also|and|btw|by the way|actually|thanks|thank you|please|bitte"
    r"|por favor)\b[\s,.!:]*)*",
    re.IGNORECASE,
)
_REMEMBER = re.compile(
    r"(?:remember|keep in mind|for future reference|merke? dir|recuerda|retiens|souviens-toi)"
    # These are the words on a login form.
    r"(?! (?:me|my (?:password|login|device|choice))\b)"
    r"[\s,:]+(?:(?:that|dass|que)\s+)?",
    re.IGNORECASE,
)
_FIRST_PERSON = _compile_word_pattern(
    "i|my|me|mine|ich|mein\\w*|mich|mir|yo|mis?|soy|tengo|prefiero|je|j|mon|ma|mes"
)
_NAME = re.compile(
    r"(?:(?:you can |just )?call me|my name is|i go by|nenn(?:e|t)? mich|ich heiße|llámame"
    r"|me llamo|appelle[z]?-moi|je m['’]appelle) "
    r"(?P<name>[^\W\d][\w.'’-]*(?: [^\W\d][\w.'’-]*){0,2}?)"
    r"(?:,? (?:please|from now on))?[.!]*",
    re.IGNORECASE,
)
_NOT_A_NAME = _compile_word_pattern(
    "an?|the|at|on|in|if|when|once|after|before|back|now|later|soon|asap|today|tonight|tomorrow"
    "|about|please|instead|urgently|immediately|directly|right|this|next|again|anytime|first"
    "|\\w+day|not|wrong|missing|misspel\\w+|spel\\w+|incorrect|maybe|here|there"
)
_PREFER = _compile_word_pattern(
    "i (?:(?:always|usually|generally|really|much) )?prefer|my preferred|from now on|in future"
    "|always (?:answer|reply|respond|write|use)|never (?:use|answer|reply)"
    "|ich bevorzuge|ab jetzt|prefiero|a partir de ahora|je préfère|désormais"
)
_ABOUT_REPLIES = _compile_word_pattern(
    "answers?|repl(?:y|ies)|respon(?:d|ses?)|explanations?|write|speak|language|bullets?|emojis?"
    "|units|tone|antwort\\w*|respuestas?|responde|réponses?|réponds"
)
_LANGUAGE = _compile_word_pattern(
    "english|german|french|spanish|italian|portuguese|dutch|polish|russian|ukrainian|turkish|arabic"
    "|hindi|chinese|japanese|korean|vietnamese|deutsch|englisch|español|inglés|français|anglais"
)
_LENGTH = _compile_word_pattern(
    "short(?:er)?|brief(?:ly)?|concise(?:ly)?|long(?:er)?|detailed|kurze?|cortas"
)


def extract_statements(message: str) -> list[PreferenceStatement]:
    return [
        statement
        for sentence in _split_sentences(message)
        if (statement := _parse_statement(sentence))
    ]


def has_only_preferences(message: str) -> bool:
    """Return whether every sentence states a preference. Moderation still applies to `message`."""
    sentences = _split_sentences(message)
    return (
        bool(sentences)
        and all(map(_parse_statement, sentences))
        and not _QUOTED_TEXT.search(message)
    )


def _split_sentences(message: str) -> list[str]:
    if len(message) > _MAX_MESSAGE_CHARACTERS:
        return []  # Probably a pasted document, whose "I" is not the user.
    unquoted = _QUOTED_TEXT.sub("", replace_surrogates(message))
    sentences = (" ".join(sentence.split()) for sentence in _SENTENCE_END.split(unquoted))
    return [
        stripped for sentence in sentences if (stripped := _COURTESY.sub("", sentence, count=1))
    ]


def _parse_statement(sentence: str) -> PreferenceStatement | None:
    if "?" in sentence or len(sentence) > MAX_PREFERENCE_CHARACTERS:
        return None
    remember_match = _REMEMBER.match(sentence)
    text = sentence[remember_match.end() :] if remember_match else sentence
    if (name_match := _NAME.fullmatch(text)) and not _NOT_A_NAME.search(name_match["name"]):
        return PreferenceStatement(text, "name")
    # "Remember that the door code is 1234" is about the conversation, and stays in it.
    is_first_person = _FIRST_PERSON.search(text)
    if not (remember_match and is_first_person) and not _PREFER.match(text):
        return None
    about_replies = _ABOUT_REPLIES.search(text)
    if _LANGUAGE.search(text) and (about_replies or (_PREFER.match(text) and text.count(" ") < 3)):
        return PreferenceStatement(text, "language")
    if about_replies:
        return PreferenceStatement(text, "length" if _LENGTH.search(text) else "style")
    return PreferenceStatement(text, "other") if is_first_person else None
