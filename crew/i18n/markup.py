"""Escapes and truncates untrusted text for the bot's Markdown."""

import re

# An underscore inside a word, as in an identifier, is never emphasis.
_MARKUP = re.compile(r"[\\`*~\[\]<]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^#", re.MULTILINE)


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def truncate_to_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
