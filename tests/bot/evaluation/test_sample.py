"""Regression thresholds for the sample handbook."""

import json

from bot.evaluation.questions import read_labeled_questions
from bot.sample import HANDBOOK_DIRECTORY

# About two questions below the values in docs/evaluation.md. `refusal_rate` has no margin.
THRESHOLDS = {
    "source_accuracy": 0.88,
    "context_recall": 0.95,
    "answer_match": 0.86,
    "refusal_rate": 0.8,
}


def test_sample_scores_meet_thresholds(deskcrew):
    minimums = [f"--min={name}={least}" for name, least in THRESHOLDS.items()]
    run = deskcrew("eval", "--json", *minimums)
    report = json.loads(run.stdout)
    assert (report["failures"], run.exit_code) == ([], 0)
    assert report["thresholds"] == THRESHOLDS


def test_every_labeled_span_occurs_in_its_source():
    questions = read_labeled_questions(HANDBOOK_DIRECTORY.parent / "questions.jsonl")
    assert (len(questions), sum(not each.answerable for each in questions)) == (50, 5)
    for each in filter(lambda each: each.answerable, questions):
        (source,) = each.sources
        text = (HANDBOOK_DIRECTORY / source).read_text(encoding="utf-8")
        assert each.answers
        assert all(answer in text for answer in each.answers), each.id
