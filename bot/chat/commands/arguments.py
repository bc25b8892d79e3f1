"""Parses the `key=value` arguments of the `do` command."""

import re

_MAX_PAIRS = 100
_KEY_PATTERN = r"[A-Za-z_][\w-]*"
# Phones and Slack turn straight quotes into curly ones, and not always in matching pairs.
_QUOTES = '"“”„«»'
_VALUE_END_PATTERN = rf"(?=\s+{_KEY_PATTERN}=|\s*\Z)"
_PAIR_PATTERN = re.compile(
    rf"""\s*(?P<key>{_KEY_PATTERN})=(?:
        [{_QUOTES}](?P<double>(?:\\.|[^\\])*?)[{_QUOTES}]{_VALUE_END_PATTERN}
      | ['‘’](?P<single>.*?)['‘’]{_VALUE_END_PATTERN}
      | (?![{_QUOTES}])(?P<bare>.*?)(?<!\s){_VALUE_END_PATTERN}
    )""",
    re.VERBOSE | re.DOTALL,
)


class ArgumentsError(ValueError):
    """The message quotes no user text except an argument's name."""


def parse_pairs(text: str) -> dict[str, str]:
    """Parse `text`. An unquoted value extends to the next `key=`."""
    pairs: dict[str, str] = {}
    offset, text = 0, text.rstrip()
    while offset < len(text):
        if len(pairs) == _MAX_PAIRS:  # Each may search the rest of the text for its closing quote.
            raise ArgumentsError(f"Give at most {_MAX_PAIRS} arguments.")
        match = _PAIR_PATTERN.match(text, offset)
        if match is None:
            raise ArgumentsError('Write each argument as key=value or key="several words".')
        if match["key"] in pairs:
            raise ArgumentsError(f"{match['key']} is given twice.")
        if match["double"] is not None:
            value = re.sub(rf"\\([\\{_QUOTES}])", r"\1", match["double"])
        else:
            value = match["single"] if match["single"] is not None else match["bare"]
        pairs[match["key"]] = value
        offset = match.end()
    return pairs
