import json

from click.testing import CliRunner

from bot.cli.verify import verify_answers


def test_prints_a_verdict_for_each_sentence_without_markers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answer = "The pool opens at 7 am. A day ticket costs $9."
    line = {
        "id": 5,
        "question": "When does the pool open?",
        "passages": ["A day ticket costs $6.", "The pool opens at 07:00."],
        "answer": answer,
        "faithful": False,
    }

    result = CliRunner().invoke(verify_answers, ["--jsonl"], input=json.dumps(line))

    record = json.loads(result.stdout)
    assert record["id"] == 5
    assert [(answer[one["start"] : one["end"]], one["verdict"]) for one in record["sentences"]] == [
        ("The pool opens at 7 am.", "supported"),
        ("A day ticket costs $9.", "unsupported"),
    ]
