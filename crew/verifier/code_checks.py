"""Checks code against the evidence. The requester's own values may replace those of an example."""

import builtins
import keyword
import re
from collections.abc import Iterable
from typing import NamedTuple

_TOKEN = re.compile(
    r"[a-z]{2,10}://[^\s\"'`<>()\[\],]*[\w/]|(?<![\w-])--?[A-Za-z][\w-]*|\d+(?:\.\d+)*(?!\w)|\w+"
)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//) (?!.*://).*", re.MULTILINE)
_LOCAL_VARIABLE = re.compile(
    r"^\s*([a-z_]\w*) = (?:await )?(?:[\w.]+\(|[a-z_]\w*\.\w)|\b(?:as|for) (\w+)", re.MULTILINE
)
_STRING = re.compile(r"\"[^\"\n]*\"|'[^'\n]*'")
_NAME = re.compile(r"\w+(?= ?[=(])|(?<=\.)[A-Za-z_]\w*|(?<![\w-])--?[A-Za-z][\w-]*")
_BARE_ARGUMENT = re.compile(r"[(,] ?([a-z_]\w*)(?=[,)])")
_EXAMPLE_URL = re.compile(r"https?://(?:[\w-]+\.)*example\.(?:com|org|net)(?:/.*)?")
_BUILTINS = frozenset(vars(builtins)) - {"eval", "exec"}
_KEYWORDS = frozenset([*keyword.kwlist, "true", "false", "null", "print"])


class CodeCheck(NamedTuple):
    problem: str = ""
    """An identifier, flag or value that has no source."""
    doubt: str = ""
    is_adapted: bool = False


def check_code(
    code: str, evidence_text: str, user_text: str, supplied_text: str, *, is_block: bool
) -> CodeCheck:
    """`evidence_text` is what the code cites, and `supplied_text` all that the model was given."""
    compact_evidence = _remove_spacing(evidence_text)
    known, given = set(_tokenize_code(evidence_text)), set(_tokenize_code(user_text))
    statements = _COMMENT.sub("", code) if is_block else code
    local_variables = {name for names in _LOCAL_VARIABLE.findall(statements) for name in names}
    new_tokens = [token for token in _tokenize_code(statements) if token not in known | _KEYWORDS]
    if unknown := [token for token in new_tokens if token not in given | local_variables]:
        reviewable = _find_reviewable_tokens(statements, supplied_text)
        invented = [t for t in unknown if t not in reviewable and not _EXAMPLE_URL.fullmatch(t)]
        token = (invented or unknown)[0]
        problem = f"`{token}` in the code is in neither the cited text nor the question"
        return CodeCheck(problem) if invented else CodeCheck("", problem, is_adapted=True)
    lines = [line for line in code.splitlines() if _remove_spacing(line) not in compact_evidence]
    if not lines or (not is_block and _remove_spacing(code) in _remove_spacing(user_text)):
        return CodeCheck()
    is_adapted = is_block or bool(new_tokens)
    if names := set(_NAME.findall(_STRING.sub("", statements))) & set(new_tokens) - local_variables:
        return CodeCheck("", f"the cited text does not have `{min(names)}`", is_adapted)
    examples = [_tokenize_code(line) for line in evidence_text.splitlines()]
    for line in lines if is_block else ():
        tokens = [token for token in _tokenize_code(line) if token not in given | local_variables]
        if not any(_is_subsequence(tokens, example) for example in examples):
            return CodeCheck("", f"the cited text has no line like `{line.strip()}`", is_adapted)
    return CodeCheck(is_adapted=is_adapted)


def _find_reviewable_tokens(code: str, supplied_text: str) -> set[str]:
    """Return the words that may be placeholders, literals, built-ins or from an uncited passage.

    Flags, numbers and URLs are never among them.
    """
    literals = " ".join(_STRING.findall(code))
    called_names = set(re.findall(r"(?<![\w.])\w+(?=\()", code))
    words = {
        *_tokenize_code(literals),
        *_tokenize_code(supplied_text),
        *_BARE_ARGUMENT.findall(code),
        *(called_names & _BUILTINS),
    }
    return {word for word in words if word.isidentifier()}


def _tokenize_code(text: str) -> list[str]:
    return [token.removesuffix(".0") for token in _TOKEN.findall(text.replace("\\", ""))]


def _remove_spacing(code: str) -> str:
    return "".join(code.replace("\\", "").replace("'", '"').split())


def _is_subsequence(tokens: Iterable[str], example: Iterable[str]) -> bool:
    remaining = iter(example)
    return all(token in remaining for token in tokens)
