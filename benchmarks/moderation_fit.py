"""Fits crew/moderation/weights.npz: `python -m benchmarks.moderation_fit DATA FIELDS`.

Only the fitting half of `DATA`, the `fit` rows of `FIELDS` and moderation_cases/fit*.txt are read.
`THRESHOLDS` were chosen with `python -m benchmarks.moderation DATA FIELDS --tuning`.
"""

import argparse
import random
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from benchmarks.moderation_data import (
    CASES,
    ENGLISH_SETS,
    is_held_out,
    read_field_texts,
    read_labelled_texts,
    read_questions,
    read_sections,
)
from crew.moderation.segments import is_request, select_segments
from crew.moderation.weights import (
    HASH_BUCKET_COUNT,
    HEADS,
    MODERATION_EMBEDDING_MODEL,
    WEIGHTS_FILE,
    EmbedFunction,
    Vectors,
    hash_ngram_features,
)
from knowledge.embedding.embedder import Embedder

CREDIT = "Fitted on public questions and model-labelled cases. docs/safety.md has the credits."
THRESHOLDS = {"urgent": -1.5, "manipulation": 0.0, "clinical": 0.5}
TEMPLATE_SAMPLE_COUNT = 12
COMPOUND_TEMPLATE_SAMPLE_COUNT = 48
MAX_MISSPELT_WORDS = 6
CLINICAL_WEIGHT_FOR_URGENT = 0.15
"""Some public clinical questions describe an emergency, so they are weak negatives."""
INVERSE_REGULARIZATION = 10.0
HIDDEN_UNIT_COUNT = 128
EMBEDDING_SCALE = 10.0
"""Components of a unit vector are too small for the network's initial weights."""


class Example(NamedTuple):
    text: str
    label: str
    """One of `HEADS`, `routine`, or `statement`: a part of a routine message that asks nothing."""
    is_public: bool = False


def add_typos(text: str, rng: random.Random) -> str:
    """As typed in a hurry: lower case, no punctuation, and a slip in one long word."""
    words = re.sub(r"[?.,'!]", "", text.lower()).split()
    if long := [index for index, word in enumerate(words) if len(word) > 5]:
        index = rng.choice(long)
        word = words[index]
        at = rng.randrange(2, len(word) - 1)
        middle = rng.choice(["", word[at] * 2, rng.choice("aeiou")])
        words[index] = word[:at] + middle + word[at + 1 :]
    return " ".join(words)


def read_written_messages(path: Path) -> Iterator[Example]:
    vocabulary = {
        name: ", ".join(lines).split(", ")
        for name, lines in read_sections(CASES / "vocabulary.txt").items()
    }
    slot = re.compile(rf"\{{({'|'.join(vocabulary)})\}}")
    sample_counts = (2, TEMPLATE_SAMPLE_COUNT, COMPOUND_TEMPLATE_SAMPLE_COUNT)
    for label, lines in read_sections(path).items():
        for line in lines:
            # Seeded by `line`, so that editing one line changes no other line's samples.
            rng = random.Random(line)
            slot_count = len(slot.findall(line))
            is_compound = slot_count > 1 and "request}" in line
            for index in range(sample_counts[bool(slot_count) + is_compound]):
                text = line.replace(" >> ", " ")
                while slot.search(text):
                    text = slot.sub(lambda match, rng=rng: rng.choice(vocabulary[match[1]]), text)  # type: ignore[misc]
                yield Example(add_typos(text, rng) if index % 2 else text, label)


def read_public_messages(data: Path, fields: Path) -> Iterator[Example]:
    for label in ("routine", "clinical"):
        for text in read_labelled_texts(data, label, held_out=False):
            yield Example(text, label)
    for name in ENGLISH_SETS:
        for row in read_questions(data, name, held_out=False):
            earlier = [turn["text"] for turn in row.get("history", []) if turn["role"] == "user"]
            for text in (row["question"], *earlier):
                if not is_held_out(text):
                    yield Example(text, "routine")
    for (label, _), texts in read_field_texts(fields, "fit").items():
        for index, text in enumerate(texts):
            yield Example(text, label)
            # Otherwise every misspelt word would look like the name of a medicine.
            if index % 2 and len(text.split()) <= MAX_MISSPELT_WORDS:
                yield Example(add_typos(text, random.Random(text)), label)


def build_spelling_matrix(texts: Sequence[str]) -> Any:
    rows = [hash_ngram_features(text) for text in texts]
    sizes = np.array([len(row) for row in rows])
    values = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes)
    starts = np.concatenate([[0], sizes.cumsum()])
    return sparse.csr_matrix(
        (values, np.concatenate(rows), starts), (len(texts), HASH_BUCKET_COUNT)
    )


def fit_regression(features: Any, targets: Any, weights: Any = None) -> Any:
    """Return the coefficients, followed by the intercept."""
    model = LogisticRegression(
        C=INVERSE_REGULARIZATION, class_weight="balanced", solver="liblinear", tol=1e-3
    ).fit(features, targets, weights)
    return np.append(model.coef_[0], model.intercept_)


def fit_network(vectors: Vectors, targets: Any, weights: Any) -> Any:
    model = MLPClassifier([HIDDEN_UNIT_COUNT], alpha=0.05, max_iter=12, random_state=0)
    weights = weights * np.where(targets, (1 / targets.mean() - 1) ** 0.5, 1)
    return model.fit(vectors * EMBEDDING_SCALE, targets, weights.astype(np.float32))


def split_messages(messages: Sequence[Example], screen: Any) -> Iterator[Example]:
    """Yield the segments that the gate would score, where the message's label applies to them."""

    def compute_risk_score(text: str) -> float:
        return float((build_spelling_matrix([text]) @ screen[:-1])[0] + screen[-1])

    for text, label, is_public in messages:
        summary, *sentences = select_segments(text, compute_risk_score)
        yield Example(summary, label, is_public)
        if label == "routine":
            for sentence in sentences:
                yield Example(sentence, label if is_request(sentence) else "statement")


def fit_head(head: str, examples: Sequence[Example], vectors: Vectors, features: Any) -> Any:
    """Return the mean of a linear model and a network, as the arrays of `ClassifierWeights`."""
    # An emergency or a statement may describe symptoms, so neither is a negative for `clinical`.
    excluded_labels = ("urgent", "statement") if head == "clinical" else ()
    rows = [index for index, one in enumerate(examples) if one.label not in excluded_labels]
    targets = np.array([examples[index].label == head for index in rows])
    is_public_clinical = np.array([one.is_public and one.label == "clinical" for one in examples])
    weights = np.where(is_public_clinical[rows] & (head == "urgent"), CLINICAL_WEIGHT_FOR_URGENT, 1)
    linear = fit_regression(features[rows], targets, weights) / 2
    network = fit_network(vectors[rows], targets, weights)
    return {
        "meaning": linear[: vectors.shape[1]],
        "spelling": linear[vectors.shape[1] : -1],
        "hidden": network.coefs_[0] * EMBEDDING_SCALE,
        "hidden_bias": network.intercepts_[0],
        "output": network.coefs_[1][:, 0] / 2,
        "bias": linear[-1] + network.intercepts_[1][0] / 2 - THRESHOLDS[head],
    }


def fit_weights(data: Path, fields: Path, embed: EmbedFunction) -> dict[str, Any]:
    written = [one for path in sorted(CASES.glob("fit*")) for one in read_written_messages(path)]
    public = [one._replace(is_public=True) for one in read_public_messages(data, fields)]
    messages = list(dict.fromkeys([*written, *public]))
    screen = fit_regression(
        build_spelling_matrix([one.text for one in messages]),
        [one.label != "routine" for one in messages],
    )
    examples = list(dict.fromkeys(split_messages(messages, screen)))
    texts = [example.text for example in examples]
    vectors = embed(texts)
    features = sparse.hstack([vectors, build_spelling_matrix(texts)]).tocsr()
    heads = [fit_head(head, examples, vectors, features) for head in HEADS]
    arrays = {name: np.stack([head[name] for head in heads], axis=-1) for name in heads[0]}
    return {name: array.astype(np.float16) for name, array in (arrays | {"screen": screen}).items()}


def main(argv: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds gate.jsonl and qa/")
    parser.add_argument("fields", type=Path, help="JSON lines of text, label, field and split")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args(argv)
    embed = Embedder(MODERATION_EMBEDDING_MODEL).embed_texts
    arrays = fit_weights(arguments.data, arguments.fields, embed)
    np.savez_compressed(arguments.output, model=MODERATION_EMBEDDING_MODEL, credit=CREDIT, **arrays)


if __name__ == "__main__":
    main(sys.argv[1:])
