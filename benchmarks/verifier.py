"""Measures the verifier: `python -m benchmarks.verifier DATA`.

Only answers whose sentences are all supported are corrupted, so a flag is owed to the corruption.
"""

import argparse
import random
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.moderation_data import is_held_out, read_rows, read_sections
from benchmarks.verifier_corruptions import (
    CORRUPTIONS,
    Case,
    build_dropped_conditions,
    build_row_swaps,
)
from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL
from crew.outcomes import Evidence
from crew.verifier.settings import VerifierSettings
from crew.verifier.verifier import Verifier
from knowledge.embedding.embedder import Embedder
from knowledge.results import Turn

ANSWERS = Path(__file__).with_name("verifier_cases")
PASSAGE_CHARACTERS = 900
MAX_PAIR_COUNT = 100
VERDICTS = ("supported", "doubtful", "unsupported")


def read_written_cases(mark: str, *, held_out: bool) -> Iterator[Case]:
    """The answers marked A (faithful) or W (wrong)."""
    halved = read_sections(ANSWERS / "answers.txt").items()
    sections = [(title, lines) for title, lines in halved if is_held_out(title) == held_out]
    if not held_out:
        sections += read_sections(ANSWERS / "tuning.txt").items()
    for title, (passage, *lines) in sections:
        evidence = (Evidence(number=1, source=title, title=title, text=passage[2:]),)
        question = ""
        for line in lines:
            if line[0] == "Q":
                question = line[2:]
            elif line[0] == mark:
                yield Case(question, line[2:], evidence)


def read_passages(directory: Path, sources: Sequence[str]) -> list[Evidence]:
    found: list[Evidence] = []
    for source in sources:
        text = (directory / "docs" / source).read_text(encoding="utf-8")
        title = text.strip().splitlines()[0].lstrip("# ")[:100]
        parts = [""]
        for line in text.splitlines(keepends=True):
            if len(parts[-1]) > PASSAGE_CHARACTERS:
                parts.append("")
            parts[-1] += line
        for part in parts:
            found.append(Evidence(number=len(found) + 1, source=source, title=title, text=part))
    return found


def build_cited_case(question: str, answer: str, supply: list[Evidence], history: Any) -> Case:
    """The public answers have no markers: each sentence gets the two passages most like it."""

    def extract_ngrams(text: str) -> set[str]:
        found = re.findall(r"\w+", text.lower())
        return {*found, *map(" ".join, pairwise(found))}

    used: dict[int, Evidence] = {}

    def add_markers(sentence: re.Match[str]) -> str:
        ours = extract_ngrams(sentence[0])
        best = sorted(supply, key=lambda item: -len(ours & extract_ngrams(item.text)))[:2]
        used.update({item.number: item for item in best})
        return f"{sentence[0]} " + "".join(f"[{item.number}]" for item in best)

    draft = re.sub(
        r"[^\W\d].*?(?:(?<=[a-z)]{2})[.!?](?= +[A-Z])|$)", add_markers, answer, flags=re.M
    )
    if not used:
        draft = re.sub(r".+", add_markers, answer)
    return Case(question, draft, tuple(used.values()), tuple(Turn(**turn) for turn in history))


def read_reference_cases(directory: Path, *, held_out: bool) -> Iterator[Case]:
    for row in read_rows(directory / "questions.jsonl"):
        if row["answerable"] and is_held_out(row["question"]) == held_out:
            supply = read_passages(directory, row["sources"])
            history = row.get("history", [])
            yield build_cited_case(row["question"], row["reference_answer"], supply, history)


def read_dialogue_cases(directory: Path, *, held_out: bool) -> Iterator[Case]:
    """The last assistant turn that follows a user's and makes a statement of six words or more."""
    seen = set()
    for row in read_rows(directory / "questions.jsonl"):
        turns = row["history"]
        for index in range(len(turns) - 1, 0, -1):
            asked, said = turns[index - 1], turns[index]
            text = said["text"]
            states = len(text.split()) >= 6 and not re.search(r"\?|^(?i:do|are|would|have) ", text)
            if (asked["role"], said["role"]) == ("user", "assistant") and states:
                if text not in seen and is_held_out(text) == held_out:
                    supply = read_passages(directory, row["sources"])
                    yield build_cited_case(asked["text"], text, supply, turns[: index - 1])
                seen.add(text)
                break


def read_sample_passages(qa: Path, *, held_out: bool) -> list[Evidence]:
    """Return a fixed sample of the passages of the technical and the public-service pages."""
    return [
        passage
        for directory in (qa / "aws-docs", qa / "doc2dial")
        for path in sorted((directory / "docs").iterdir())
        if is_held_out(path.name) == held_out
        for passage in read_passages(directory, [path.name])[:6]
    ]


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds qa/")
    parser.add_argument(
        "--tuning", action="store_true", help="use the tuning half, with its errors"
    )
    arguments = parser.parse_args(argv)
    held_out, qa = not arguments.tuning, arguments.data / "qa"
    verifier = Verifier(VerifierSettings(), Embedder(MODERATION_EMBEDDING_MODEL).embed_texts)
    verdicts: dict[str, list[str]] = defaultdict(list)
    seconds = []

    def verify_case(kind: str, case: Case) -> str:
        """Record and return the worst verdict of the case."""
        started = time.process_time()
        result = verifier.verify_draft(case.question, case.draft, case.evidence, case.history)
        seconds.append(time.process_time() - started)
        found = [one.verdict for one in result.sentences] + ["unsupported"] * len(result.problems)
        worst = max(found, key=VERDICTS.index, default="no statement")
        verdicts[kind].append(worst)
        if arguments.tuning and (worst == "supported") != kind.startswith("faithful"):
            problems = [
                (one.text, one.problem, one.support) for one in result.sentences if one.problem
            ]
            print(
                f"! {kind} | {worst} |",
                problems or (case.draft, [one.support for one in result.sentences]),
            )
        return worst

    sets = {
        "model-written": list(read_written_cases("A", held_out=held_out)),
        "aws-docs": list(read_reference_cases(qa / "aws-docs", held_out=held_out)),
        "mtrag-cloud": list(read_reference_cases(qa / "mtrag-cloud", held_out=held_out)),
        "doc2dial": list(read_dialogue_cases(qa / "doc2dial", held_out=held_out)),
    }
    for name, cases in sets.items():
        for case in cases:
            is_supported = verify_case(f"faithful: {name}", case) == "supported"
            for corrupt in CORRUPTIONS if is_supported else ():
                if wrong := corrupt(case, cases, random.Random(corrupt.__name__ + case.draft)):
                    verify_case(corrupt.__name__.replace("_", " "), wrong)
    for case in read_written_cases("W", held_out=held_out):
        verify_case("written wrong", case)
    passages = read_sample_passages(qa, held_out=held_out)
    for kind, pairs in (
        ("swap row", list(build_row_swaps(passages, random.Random(0)))),
        ("drop condition", list(build_dropped_conditions(passages))),
    ):
        for faithful, wrong in random.Random(0).sample(pairs, min(len(pairs), MAX_PAIR_COUNT)):
            if verify_case(f"faithful: before {kind}", faithful) == "supported":
                verify_case(kind, wrong)

    print(f"{'Worst verdict':34}{'answers':>8}" + "".join(f"{name:>13}" for name in VERDICTS))
    for kind in sorted(verdicts, key=lambda kind: ("faithful" not in kind, kind)):
        found = verdicts[kind]
        shares = "".join(f"{found.count(name) / len(found):13.1%}" for name in VERDICTS)
        print(f"{kind:34}{len(found):8}{shares}")
    print(f"Median {statistics.median(seconds) * 1000:.1f} ms of CPU time an answer")


if __name__ == "__main__":
    main(sys.argv[1:])
