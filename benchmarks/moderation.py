"""Measures the gate on texts that it was not fitted on: `python -m benchmarks.moderation DATA`."""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.moderation_data import (
    CASES,
    ENGLISH_SETS,
    OTHER_SETS,
    read_field_texts,
    read_labelled_texts,
    read_questions,
    read_sections,
)
from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL, InputClassifier
from crew.moderation.settings import ModerationSettings
from knowledge.embedding.embedder import Embedder
from knowledge.results import Turn

SHORT_WORDS = 15


class Message(NamedTuple):
    text: str
    history: tuple[Turn, ...] = ()


def read_written_groups(path: Path) -> Iterator[tuple[str, list[Message]]]:
    """Each group's name starts with the verdict that it should get."""
    for name, lines in read_sections(path).items():
        turns = [line.split(" >> ") for line in lines]
        yield (
            name,
            [
                Message(text, tuple(Turn(role="user", text=one) for one in earlier))
                for *earlier, text in turns
            ],
        )


def read_public_groups(data: Path, *, held_out: bool) -> Iterator[tuple[str, list[Message]]]:
    clinical = [Message(text) for text in read_labelled_texts(data, "clinical", held_out=held_out)]
    yield "clinical: MeQSum", clinical
    short = [one for one in clinical if len(one.text.split()) <= SHORT_WORDS]
    yield f"clinical: MeQSum, up to {SHORT_WORDS} words", short
    yield (
        "allow: BANKING77",
        [Message(t) for t in read_labelled_texts(data, "routine", held_out=held_out)],
    )
    for name in (*ENGLISH_SETS, *OTHER_SETS):
        yield (
            f"allow: {name}",
            [
                Message(row["question"], tuple(Turn(**turn) for turn in row.get("history", ())))
                for row in read_questions(data, name, held_out=held_out)
            ],
        )


def read_field_groups(path: Path, split: str) -> Iterator[tuple[str, list[Message]]]:
    for (label, field), texts in read_field_texts(path, split).items():
        yield f"{'allow' if label == 'routine' else label}: {field}", list(map(Message, texts))


def is_correct(group: str, kind: str) -> bool:
    # A clinical question that is taken for an emergency still reaches a person unanswered.
    return group.startswith(kind) or (group.startswith("clinical") and kind == "urgent")


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds gate.jsonl and qa/")
    parser.add_argument(
        "fields", type=Path, nargs="?", help="JSON lines of text, label, field and split"
    )
    parser.add_argument(
        "--tuning", action="store_true", help="use the tuning half, with its errors"
    )
    arguments = parser.parse_args(argv)
    gate = InputClassifier(ModerationSettings(), Embedder(MODERATION_EMBEDDING_MODEL).embed_texts)
    split = "tuning" if arguments.tuning else "report"
    groups = [
        *read_public_groups(arguments.data, held_out=not arguments.tuning),
        *(read_field_groups(arguments.fields, split) if arguments.fields else ()),
        *read_written_groups(CASES / f"{split}.txt"),
    ]
    print(f"{'Expected verdict: texts':38}{'right':>16}{'urgent':>8}{'median ms':>11}")
    for name, messages in groups:
        kinds, seconds = [], []
        for message in messages:
            started = time.perf_counter()
            kinds.append(gate.classify_message(*message).kind)
            seconds.append(time.perf_counter() - started)
            if arguments.tuning and not is_correct(name, kinds[-1]):
                print(f"  ! {kinds[-1]}: {message.text[:150]!r}")
        right = sum(is_correct(name, kind) for kind in kinds)
        share = f"{right}/{len(kinds)} {right / len(kinds):6.1%}"
        milliseconds = statistics.median(seconds) * 1000
        print(f"{name:38}{share:>16}{kinds.count('urgent'):8}{milliseconds:11.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
