"""The project's token estimate, which needs no tokenizer."""

import math

import knowledge.text

# Overestimates English, and is about accurate for Chinese and Japanese.
_BYTES_PER_TOKEN = 3
_ELLIPSIS = " … ".encode()


def count_tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)


def truncate_middle(text: str, max_tokens: float) -> str:
    """Replace the middle of `text` with an ellipsis if it exceeds `max_tokens`."""
    data = text.encode(errors="replace")
    max_bytes = int(max_tokens) * _BYTES_PER_TOKEN
    if len(data) > max_bytes:
        data = knowledge.text.truncate_middle(data, max(2, max_bytes - len(_ELLIPSIS)), _ELLIPSIS)
    return data.decode(errors="ignore")
