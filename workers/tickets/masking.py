"""Masks text before reviewers read it, and before it is stored as a gap or a learned answer."""

import re
import unicodedata

from crew.masking import mask_reply

# Parts of display names that are also common English words.
_AMBIGUOUS_NAMES = frozenset(
    """
    al an and april art at august be best bill black brown case chase cook dawn day de do drew
    faith field for frank gift go grace grant gray green guy hall he help hill hope in is it jack
    joy june king lane long love low man mark max may me miles min my new no of on or page park
    pat pay penny post price ray read rich rob rose sales so sue summer sun support team the to
    user van ward west white will wood young
    """.split()  # noqa: SIM905
)
# Parts of the names of built-in accounts and tokens, which identify nobody.
_ACCOUNT_WORDS = frozenset(
    "admin api app bot client demo guest key mcp operator owner service test token".split()  # noqa: SIM905
)
_SALUTATION = re.compile(
    r"(\b(hi|hey|hello|dear|thanks|thank you|sorry|morning|afternoon|evening|name is|i am|i'm"
    r"|bonjour|merci|hallo|danke|hola|gracias|ciao|ola),? |@)$",
    re.IGNORECASE,
)
_SALUTATION_CHARACTERS = 16
_BRACKETED_SUFFIX = re.compile(r"(?<=\S)\s*[(\[].*")
# Chinese, Japanese and Thai have no spaces, so `\b` does not delimit a name in them.
_WORD_CHARACTER = r"[^\W_\u0e00-\u0e7f\u3040-\u9fff]"
# One character to one character, so that offsets in the folded text apply to the original.
_ACCENT_FOLDING = {
    code_point: unicodedata.normalize("NFD", chr(code_point))[0]
    for code_point in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))
}


def mask_secrets(text: str) -> str:
    """Mask card numbers, account numbers and keys. Reviewers need contact details, which stay."""
    return mask_reply(text, [text])


def mask_name(text: str, name: str) -> str:
    """Replace `name` and its parts with `[NAME]`, ignoring accents and a bracketed suffix."""
    name = unicodedata.normalize("NFC", _BRACKETED_SUFFIX.sub("", name)).translate(_ACCENT_FOLDING)
    parts = [
        part for part in re.findall(r"[^\W\d_]{2,}", name) if part.casefold() not in _ACCOUNT_WORDS
    ]
    if not parts:
        return text
    part_pattern = "|".join([re.escape(name), *parts])
    pattern = (
        rf"(?<!{_WORD_CHARACTER})(?:{part_pattern})(?:[ ._-](?:{part_pattern}))*"
        rf"(?!{_WORD_CHARACTER})"
    )
    text = unicodedata.normalize("NFC", text)
    for match in reversed(list(re.finditer(pattern, text.translate(_ACCENT_FOLDING), re.I))):
        if _is_used_as_name(match, name):
            text = f"{text[: match.start()]}[NAME]{text[match.end() :]}"
    return text


def _is_used_as_name(match: re.Match[str], name: str) -> bool:
    """Return whether `match` is the full `name`, a form of address, or capitalized."""
    word = match[0]
    if not word.isalpha() and word.casefold() == name.casefold():
        return True
    prefix = match.string[max(match.start() - _SALUTATION_CHARACTERS, 0) : match.start()]
    if _SALUTATION.search(prefix):
        return True
    if re.search(r"(^|[.!?\n])\s*$", prefix):
        if match.string.startswith((",", ":", "!"), match.end()):
            return True
        if word.casefold() in _AMBIGUOUS_NAMES:
            return False
    return not word[0].islower()
