"""The numbered evidence of one request, which is all that a draft may cite."""

import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from crew.llm.prompts import wrap_untrusted_text
from crew.masking import strip_placeholder_numbers
from crew.outcomes import Evidence

# Built-in tools that compute locally on the model's input. All others call a service.
LOCAL_TOOLS = {"calculate", "convert_time", "analyse_table"}
# Code matches first, so that `items[1]` is skipped.
_CODE_OR_CITATION = re.compile(r"(`++|~~~++)[\s\S]*?\1|\[(\d{1,4}(?: ?[,;–-] ?\d{1,4}){0,20})\]")


class EvidenceList:
    def __init__(self) -> None:
        self.entries: list[Evidence] = []
        self._lock = threading.Lock()

    def add_entry(self, **fields: Any) -> Evidence:
        """Append an entry with the next number, or return an existing duplicate."""
        with self._lock:
            new_entry = Evidence(number=len(self.entries) + 1, **fields)
            for entry in self.entries:
                if (entry.text, entry.source, entry.kind) == (
                    new_entry.text,
                    new_entry.source,
                    new_entry.kind,
                ):
                    return entry
            self.entries.append(new_entry)
            return new_entry


def build_citation(entry: Evidence, number: int) -> Evidence:
    """Return `entry` as it is displayed in an answer's sources, under `number`."""
    masked_fields = ("source", "location", "text") if entry.kind in ("upload", "tool") else ()
    display_values = {
        name: strip_placeholder_numbers(getattr(entry, name)) for name in masked_fields
    }
    return entry.model_copy(update={"number": number, **display_values})


def format_evidence(entries: Iterable[Evidence]) -> str:
    return "\n".join(
        wrap_untrusted_text(
            e.kind,
            e.text,
            n=e.number,
            of=" / ".join(filter(None, (e.title or e.source, e.location))),
        )
        for e in entries
    )


def renumber_citations(text: str, numbers: Mapping[int, int]) -> str:
    """Map each citation through `numbers`, and remove those that are not in it."""

    def rewrite_citation(match: re.Match[str]) -> str:
        if match[2] is None:
            return match[0]
        ranges = [re.findall(r"\d+", part) for part in re.split("[,;]", match[2])]
        cited = (old for old in numbers for r in ranges if int(r[0]) <= old <= int(r[-1]))
        return "".join(f"[{numbers[old]}]" for old in cited)

    return _CODE_OR_CITATION.sub(rewrite_citation, text)
