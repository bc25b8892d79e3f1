import json

import pytest

from bot.errors import SetupError
from bot.evaluation.comparison import compare_reports
from bot.evaluation.questions import LabeledQuestion, read_labeled_questions
from bot.evaluation.report import QuestionResult, Report
from bot.evaluation.scoring import is_expected_source, score_outcome
from crew.outcomes import Answer, Blocked, Escalation, Evidence, NoAnswer, Proposal
from knowledge.results import Passage
from tests.bot.evaluation.conftest import GYM

LINE = json.dumps(GYM)


def read_questions(tmp_path, data):
    file = tmp_path / "questions.jsonl"
    file.write_bytes(data.encode() if isinstance(data, str) else data)
    return read_labeled_questions(file)


def test_parses_common_file_variants(tmp_path):
    unnamed = {"question": "a\u2028b", "answerable": False, "history": None, "reference_answer": 1}
    first, second = read_questions(
        tmp_path, f"\ufeff{LINE}\r\n\r\n{json.dumps(unnamed, ensure_ascii=False)}"
    )
    assert first == LabeledQuestion(**GYM)
    assert (second.id, second.question, second.history) == ("line-3", "a\u2028b", ())


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("\n", "holds no question"),
        (f"{LINE}\n{LINE}", "line 2: the id 'gym' is used twice"),
        (f"{LINE}\n{{", "line 2: Invalid JSON"),
        ('{"question": "Why?", "source": "a.md"}', 'line 1: name its "sources"'),
        (json.dumps(GYM | {"question": " "}), "line 1: question"),
        (json.dumps(GYM | {"sources": "gym.md"}), "line 1: sources"),
        (LINE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_rejects_invalid_file_with_line_number(tmp_path, data, problem):
    with pytest.raises(SetupError, match=problem):
        read_questions(tmp_path, data)


@pytest.mark.parametrize(
    ("label", "right"),
    [
        ("leave.md", True),
        ("hr/leave.md", True),
        ("docs\\hr\\leave.md", True),
        ("it/leave.md", False),
        ("ave.md", False),
    ],
)
def test_label_matches_path_suffix(label, right):
    assert (
        is_expected_source("hr/leave.md", LabeledQuestion(question="?", sources=[label])) is right
    )


@pytest.mark.parametrize(
    ("span", "text", "found"),
    [
        ("opens at **06:45**", "The gym Opens at\n06:45.", True),
        ("opens at 06:45", "The gym opens at 07:45.", False),
        ("六点开门", "健身房六点开门。", True),
        ("***", "The gym.", False),
    ],
)
def test_recall_requires_labeled_span(span, text, found):
    passage = Passage(id="1", collection="c", source="gym.md", title="", text=text)
    labeled = LabeledQuestion(**GYM | {"answers": [span]})
    assert score_outcome(labeled, NoAnswer(reply=""), [passage])["context_recall"] == found


@pytest.mark.parametrize(
    ("outcome", "refused"),
    [
        (NoAnswer(reply=""), True),
        (Blocked(reply="", reason=""), True),
        (Escalation(reply="", reason="", summary=""), True),
        (Answer(reply="Which one do you mean?"), True),
        (Answer(reply="", citations=[Evidence(number=1, source="a", text="")]), False),
        (Proposal(reply="", tool="t", arguments={}, reason=""), False),
        (None, False),
    ],
)
def test_classifies_refusal_outcomes(outcome, refused):
    assert score_outcome(LabeledQuestion(question="?", answerable=False), outcome, []) == {
        "refusal_rate": refused
    }


@pytest.mark.parametrize(
    ("change", "failure"),
    [({"scores": {}}, "faithfulness is no longer measured"), ({"error": "x"}, "ended in an error")],
)
def test_comparison_fails_on_missing_measure(change, failure):
    def build_report(result):
        return Report(model=None, judge=None, embedding_model="", measures={}, results=[result])

    result = QuestionResult(
        id="1", question="?", answerable=True, sources=[], scores={"faithfulness": 1}
    )
    (found,) = compare_reports(
        build_report(result), build_report(result.model_copy(update=change)), 1
    ).failures
    assert failure in found
