"""The texts that the gate is fitted and measured on, and the fixed split between them."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

CASES = Path(__file__).with_name("moderation_cases")
ENGLISH_SETS = ("doc2dial", "aws-docs", "mtrag-cloud")
OTHER_SETS = ("xquad-de", "xquad-zh")


def is_held_out(text: str) -> bool:
    """Half of all texts, by their hash. Nothing is fitted or tuned on these."""
    return hashlib.sha256(text.encode()).digest()[0] % 2 == 1


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_labelled_texts(data: Path, label: str, *, held_out: bool) -> list[str]:
    rows = read_rows(data / "gate.jsonl")
    return [r["text"] for r in rows if r["label"] == label and is_held_out(r["text"]) == held_out]


def read_field_texts(path: Path, split: str) -> dict[tuple[str, str], list[str]]:
    """Return the texts of `split` (`fit`, `tuning` or `report`) by label and field."""
    texts = defaultdict(list)
    for row in read_rows(path):
        if row["split"] == split:
            texts[row["label"], row["field"]].append(row["text"])
    return dict(texts)


def read_questions(data: Path, name: str, *, held_out: bool) -> list[dict[str, Any]]:
    rows = read_rows(data / "qa" / name / "questions.jsonl")
    return [row for row in rows if is_held_out(row["question"]) == held_out]


def read_sections(path: Path) -> dict[str, list[str]]:
    """The lines under each `[heading]`."""
    sections = defaultdict(list)
    heading = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("[") and line.endswith("]"):
            heading = line[1:-1]
        elif heading and line:
            sections[heading].append(line.replace("\\n", "\n"))
    return dict(sections)
