"""Splits spans into messages, at the strongest text boundary within the platform's limit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

import regex

from adapters.markdown.spans import Span, to_plain_text

FitPredicate = Callable[[Sequence[Span]], bool]
"""Whether the platform accepts these spans as one message, measured in its own unit."""

# The highest message limit of any platform that has one.
_MAX_MESSAGE_CHARACTERS = 4096
_BREAK_PATTERNS = (r"(?r)\n\n", r"(?r)\n", r"(?r)[.!?] |[。！？]", r"(?r)[ \t，、；]")


def split_spans(spans: Sequence[Span], fits: FitPredicate) -> list[list[Span]]:
    """Drop only the whitespace at the start and end of each message."""
    text = _SpanText(spans)
    all_spans = text.slice_spans(0, len(text.plain_text))
    if all_spans and fits(all_spans):
        return [all_spans]
    messages = []
    start = 0
    while start < len(text.plain_text):
        end = text.find_message_end(start, fits)
        if message := text.slice_spans(start, end):
            messages.append(message)
        start = end
    return messages


class _SpanText:
    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._offsets = [0, *accumulate(len(span.text) for span in spans)]
        self.plain_text = to_plain_text(spans)

    def slice_spans(self, start: int, end: int) -> list[Span]:
        substring = self.plain_text[start:end]
        if not substring.strip():
            return []
        # Preserve indentation, and the whitespace of `keep` spans.
        while self.plain_text[start] == "\n" and not self._spans[self._find_span_index(start)].keep:
            start += 1
        while (
            self.plain_text[end - 1].isspace()
            and not self._spans[self._find_span_index(end - 1)].keep
        ):
            end -= 1
        sliced_spans = []
        for index in range(self._find_span_index(start), self._find_span_index(end - 1) + 1):
            span, offset = self._spans[index], self._offsets[index]
            text = span.text[max(start - offset, 0) : end - offset]
            sliced_spans.append(span if text == span.text else replace(span, text=text))
        return sliced_spans

    def find_message_end(self, start: int, fits: FitPredicate) -> int:
        def is_too_long(end: int) -> bool:
            message = self.slice_spans(start, end)
            return bool(message) and not fits(message)

        limit = min(len(self.plain_text), start + _MAX_MESSAGE_CHARACTERS)
        if limit == len(self.plain_text) and not is_too_long(limit):
            return limit
        limit = start + bisect_left(range(start + 1, limit + 1), True, key=is_too_long)
        # Less text can need more markup, so the chosen break position is checked too.
        while limit > start + 1:
            end = self._find_break_position(start, limit)
            if not is_too_long(end):
                return end
            limit = end - 1
        return start + 1

    def _find_break_position(self, start: int, limit: int) -> int:
        for pattern in _BREAK_PATTERNS:
            if match := regex.search(
                pattern, self.plain_text, pos=(start + limit) // 2, endpos=limit
            ):
                end = match.end()
                break
        else:
            # Break between grapheme clusters: one emoji can be several code points.
            end = start + len(self.plain_text[start : limit + 1])
            end -= len(regex.findall(r"\X", self.plain_text[start:end])[-1])
        end = self._move_before_atomic_span(end, start)
        return end if end > start else limit

    def _move_before_atomic_span(self, position: int, start: int) -> int:
        """Move `position` before a link or `keep` spans, unless they begin the message."""
        index = self._find_span_index(position)
        if self._spans[index].keep:
            while index and self._spans[index - 1].keep:
                index -= 1
        elif not self._spans[index].link:
            return position
        return self._offsets[index] if self._offsets[index] > start else position

    def _find_span_index(self, position: int) -> int:
        return min(bisect_right(self._offsets, position), len(self._spans)) - 1
