"""Fits the verifier's support score: `python -m benchmarks.verifier_fit DATA`.

Fits on `grounding/ragtruth.jsonl` alone, prints cross-validated figures, and writes the weights.
"""

import argparse
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from Stemmer import Stemmer

from benchmarks.moderation_data import read_rows
from crew.outcomes import Evidence
from crew.verifier.question_context import QuestionContext
from crew.verifier.statement_checks import Findings, StatementChecker
from crew.verifier.statement_parser import parse_statements
from crew.verifier.support import (
    WEIGHTS_FILE,
    WORD_VECTORS_FILE,
    SupportModel,
    add_context_features,
    normalize_rows,
)
from crew.verifier.verifier import build_verdicts
from knowledge.embedding.model_files import fetch_model_file

STATIC_MODEL = "minishlab/potion-retrieval-32M"
STEM_COUNT, DIMENSION_COUNT, QUANTIZATION_LEVELS = 24_000, 96, 7
FULL_WEIGHT_NORM = 110
"""The static model gives specific words longer vectors. From this norm on, a word weighs 1."""
FOLD_COUNT = 5
FLAGGED_SHARES = {"doubtful": 0.26, "unsupported": 0.057}
"""Each threshold is set so that this share of the faithful characters is flagged."""

Example = tuple[dict[str, Any], list[Findings]]


def write_word_vectors() -> None:
    tokenizer = json.loads(fetch_model_file(STATIC_MODEL, "tokenizer.json").read_bytes())
    embeddings = load_file(fetch_model_file(STATIC_MODEL, "model.safetensors"))["embeddings"]
    rows_by_stem = defaultdict(list)
    stemmer = Stemmer("english")
    for word, row in sorted(tokenizer["model"]["vocab"].items(), key=lambda item: item[1]):
        if word.isascii() and word.isalpha():
            rows_by_stem[stemmer.stemWord(word)].append(row)
    stems = list(rows_by_stem)[:STEM_COUNT]
    groups = [embeddings[rows_by_stem[stem]] for stem in stems]
    # The static model's dimensions are principal components, so a prefix of them is usable.
    vectors = np.stack([normalize_rows(group[:, :DIMENSION_COUNT]).mean(0) for group in groups])
    vectors *= QUANTIZATION_LEVELS / np.abs(vectors).max(axis=1, keepdims=True)
    weights = [min(1, np.linalg.norm(group[0]) / FULL_WEIGHT_NORM) for group in groups]
    np.savez_compressed(
        WORD_VECTORS_FILE,
        stems=" ".join(["<unknown>", *stems]).encode(),
        vectors=np.vstack([np.zeros(DIMENSION_COUNT), vectors.round()]).astype(np.int8),
        weights=np.array([1, *weights], np.float16),
    )


def check_examples(rows: Iterable[dict[str, Any]]) -> list[Example]:
    checker = StatementChecker(allow_translation=True)
    examples = []
    for row in rows:
        evidence = [Evidence(number=n, source="", text=t) for n, t in enumerate(row["passages"], 1)]
        asked = QuestionContext(row["question"], (), checker.lexicon)
        statements = [one for one in parse_statements(row["answer"]) if not one.cites]
        supplied_text = "\n".join(item.text for item in evidence)
        findings = checker.check_statements(statements, evidence, asked, supplied_text)
        examples.append((row, findings))
    return examples


def count_characters(row: dict[str, Any], start: int, end: int) -> int:
    """Count the non-space characters of the range that are labelled, or all if it is faithful."""
    answer = row["answer"]
    if row["faithful"]:
        return len("".join(answer[start:end].split()))
    offsets = {
        one for first, last in row["spans"] for one in range(max(first, start), min(last, end))
    }
    return sum(not answer[offset].isspace() for offset in offsets)


def count_flagged(examples: Sequence[Example], model: SupportModel, level: str) -> tuple[int, int]:
    """Return the counts of flagged and of all characters, at `level` or worse."""
    flagged_count = sum(
        count_characters(row, sentence.start, sentence.end)
        for row, findings in examples
        for sentence in build_verdicts(findings, model)
        if sentence.verdict in (level, "unsupported")
    )
    return flagged_count, sum(count_characters(row, 0, len(row["answer"])) for row, _ in examples)


def fit_model(examples: Sequence[Example]) -> SupportModel:
    features, labels, lengths = [], [], []
    for row, findings in examples:
        scored = [(one.features, one.statement) for one in findings if one.features]
        rows = add_context_features([one for one, _ in scored]) if scored else ()
        for feature_row, (_, statement) in zip(rows, scored, strict=True):
            length = statement.end - statement.start
            # The unlabelled sentences of an unfaithful answer are too often wrong to learn from.
            if (
                row["faithful"]
                or count_characters(row, statement.start, statement.end) > length / 4
            ):
                features.append(feature_row)
                labels.append(not row["faithful"])
                lengths.append(length)
    regression = LogisticRegression(alpha=3, max_iter=1000)
    regression.fit(np.vstack(features), labels, np.array(lengths) / np.mean(lengths))
    coefficients = regression.coef_[0].astype(np.float32)
    faithful = [example for example in examples if example[0]["faithful"]]
    thresholds = []
    for level, share in FLAGGED_SHARES.items():
        low, high = -4.0, 12.0
        while high - low > 0.04:
            middle = (low + high) / 2
            bounds = (middle, np.inf) if level == "doubtful" else (-np.inf, middle)
            model = SupportModel(coefficients, *bounds)
            flagged_count, total_count = count_flagged(faithful, model, level)
            low, high = (middle, high) if flagged_count > share * total_count else (low, middle)
        thresholds.append(high)
    return SupportModel(coefficients, *thresholds)


def cross_validate(examples: Sequence[Example]) -> None:
    counts: dict[tuple[str, bool], Any] = defaultdict(lambda: np.zeros(2))
    folds = [crc32(row["question"].encode()) % FOLD_COUNT for row, _ in examples]
    for fold in range(FOLD_COUNT):
        model = fit_model([one for one, own in zip(examples, folds, strict=True) if own != fold])
        held_out = [one for one, own in zip(examples, folds, strict=True) if own == fold]
        for level in FLAGGED_SHARES:
            for faithful in (True, False):
                subset = [one for one in held_out if one[0]["faithful"] == faithful]
                counts[level, faithful] += count_flagged(subset, model, level)
    for (level, faithful), (flagged_count, total_count) in counts.items():
        print(f"{level} or worse, {faithful=}: {flagged_count / total_count:.3f}")


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds grounding/")
    parser.add_argument("--vectors", action="store_true", help="rebuild the word vectors first")
    arguments = parser.parse_args(argv)
    if arguments.vectors:
        write_word_vectors()
    examples = check_examples(read_rows(arguments.data / "grounding" / "ragtruth.jsonl"))
    model = fit_model(examples)
    thresholds = [model.doubtful_threshold, model.unsupported_threshold]
    np.savez(WEIGHTS_FILE, coefficients=model.coefficients, thresholds=thresholds)
    cross_validate(examples)


if __name__ == "__main__":
    main(sys.argv[1:])
