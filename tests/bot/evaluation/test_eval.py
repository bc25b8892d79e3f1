import asyncio
import json
import socket

import pytest

from tests.bot.evaluation.conftest import GYM, OFF_TOPIC, PARKING
from tests.fakes.anthropic.server import (
    FakeAnthropic,
    ScriptedFailure,
    build_output_reply,
    generate_extractive_reply,
)
from workers.cases.store import RecordStore
from workers.learned_answers.models import LearnedAnswer


def get_measure_values(report):
    return {name: average["value"] for name, average in report["measures"].items()}


@pytest.fixture
def model(monkeypatch):
    def generate_reply(recorded):
        if recorded.output_name != "Verdict":
            return generate_extractive_reply(recorded)
        statements = [{"text": "It is so.", "supported": True}]
        if "gym" in recorded.find_data_blocks("reply")[0].text:
            statements.append({"text": "It has a pool.", "supported": False})
        return build_output_reply(statements=statements)

    with FakeAnthropic() as server:
        server.default_responder = generate_reply
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
        assert not server.rejections


def test_each_measure_counts_its_own_questions(deskcrew, write_suite, tmp_path):
    mislabelled = GYM | {"id": "mislabelled", "sources": ["parking.md"]}
    answered_anyway = {"id": "leak", "question": GYM["question"], "answerable": False}
    directory = write_suite(GYM, PARKING, mislabelled, OFF_TOPIC, answered_anyway)
    run = deskcrew("eval", directory, "--report", "report.json", "--min", "refusal_rate=0.5")
    report = json.loads((tmp_path / "report.json").read_text())
    assert run.exit_code == 0
    assert get_measure_values(report) == {
        "source_accuracy": 2 / 3,
        "context_recall": 2 / 3,
        "answer_rate": 1,
        "answer_match": 1,
        "refusal_rate": 0.5,
        "faithfulness": None,
    }
    assert [r["id"] for r in report["results"]] == ["gym", "7", "mislabelled", "off", "leak"]
    assert report["results"][1]["cited"] == ["site/parking.md"]
    rows = [line.split() for line in run.stdout.splitlines()]
    assert ["faithfulness", "not", "measured", "0"] in rows
    assert ["mislabelled", "answer", "MISS", "MISS", "ok", "ok"] in [row[:6] for row in rows]


@pytest.mark.parametrize(
    ("question", "options", "failure"),
    [
        (GYM | {"sources": ["parking.md"]}, ["--min", "source_accuracy=0.1"], "below 0.1"),
        (GYM, ["--min", "faithfulness=0"], "was not measured"),
        (GYM | {"sources": ["gone.md"]}, [], "1 of 1 questions ended in an error"),
    ],
)
def test_run_fails_on_missed_threshold_or_error(deskcrew, write_suite, question, options, failure):
    run = deskcrew("eval", write_suite(question), *options)
    assert run.exit_code == 1
    assert failure in run.stdout.splitlines()[-1]


@pytest.mark.parametrize("wrong", ["accuracy=0.8", "refusal_rate=80", "refusal_rate=nan", "0.8"])
def test_rejects_invalid_threshold(deskcrew, wrong):
    assert deskcrew("eval", "--min", wrong).exit_code == 2


def test_the_model_answers_and_judges(deskcrew, write_suite, model):
    run = deskcrew("eval", write_suite(GYM, PARKING, OFF_TOPIC), "--json")
    report = json.loads(run.stdout)
    assert (run.exit_code, get_measure_values(report)["source_accuracy"]) == (0, 1)
    assert report["measures"]["faithfulness"] == {"value": 0.75, "questions": 2}
    assert report["results"][0]["unsupported"] == ["It has a pool."]
    judged = [recorded for recorded in model.requests if recorded.output_name == "Verdict"]
    evidence = {
        block.text.strip() for recorded in judged for block in recorded.find_data_blocks("document")
    }
    assert evidence == {
        "The gym opens at 06:45 on weekdays.",
        "A parking permit costs $40 a month.",
    }


@pytest.mark.parametrize(
    ("output_name", "fault", "step"),
    [
        ("", ScriptedFailure(400), "answer"),
        ("Verdict", build_output_reply(statements="fine"), "judge"),
    ],
)
def test_a_failing_model_is_an_error_and_no_score(
    deskcrew, write_suite, model, output_name, fault, step
):
    model.default_responder = lambda recorded: (
        fault
        if recorded.output_name == output_name and recorded.find_data_blocks("request")
        else generate_extractive_reply(recorded)
    )
    run = deskcrew("eval", write_suite(GYM), "--json")
    (result,) = json.loads(run.stdout)["results"]
    assert run.exit_code == 1
    assert result["error"].startswith(f"Could not {step}")
    assert "faithfulness" not in result["scores"]


async def test_includes_learned_answers_without_modifying_live_data(
    deskcrew, write_suite, model, redis, redis_url, tmp_path, monkeypatch
):
    learned_answer = LearnedAnswer(
        id="L-1",
        created_at=1,
        state="approved",
        collection="default",
        question="Where can I borrow a wheelchair?",
        answer="You can borrow a wheelchair at the porters' lodge.",
    )
    await RecordStore(redis, LearnedAnswer.action_prefix, LearnedAnswer).compare_and_swap(
        learned_answer.id, None, learned_answer
    )
    before = {key: await redis.dump(key) for key in await redis.keys()}
    mailing = OFF_TOPIC | {"question": "Please email the gym's hours to a@example.com"}
    directory = write_suite(GYM, mailing)
    with socket.create_server(("127.0.0.1", 0)) as live:
        address = f"http://127.0.0.1:{live.getsockname()[1]}"
        (tmp_path / "deskcrew.toml").write_text(
            f"[collections.default]\n[tools.mcp.shop]\nurl = '{address}/mcp'"
        )
        monkeypatch.setenv("WEAVIATE_URL", address)
        monkeypatch.setenv("REDIS_URL", redis_url)
        run = await asyncio.to_thread(deskcrew, "eval", directory, "--json")
        live.setblocking(False)
        with pytest.raises(BlockingIOError):
            live.accept()
    learned = json.loads(run.stdout)["results"][-1]
    assert (learned["id"], learned["cited"]) == ("learned/L-1.md", ["learned/L-1.md"])
    assert learned["scores"]["source_accuracy"] == 1
    assert {key: await redis.dump(key) for key in await redis.keys()} == before
    assert not (tmp_path / "data").exists()


def test_reports_unavailable_learned_answers(deskcrew, write_suite, tmp_path):
    (tmp_path / "deskcrew.toml").write_text("[collections.default]")
    directory = write_suite(GYM)
    assert "Learned answers were left out" in deskcrew("eval", directory).stdout
    run = deskcrew("eval", directory, "--collection", "default")
    assert (run.exit_code, "not running" in run.stderr) == (1, True)


def test_two_reports_are_compared_on_the_questions_they_share(deskcrew, write_suite):
    deskcrew("eval", write_suite(GYM, PARKING, OFF_TOPIC), "--report", "before.json")
    changed = {"gym.md": "# Gym\n\nThe gym opens at 07:30 on weekdays."}
    deskcrew("eval", write_suite(GYM, PARKING, documents=changed), "--report", "after.json")
    worse = deskcrew("compare", "before.json", "after.json")
    rows = [line.split() for line in worse.stdout.splitlines()]
    assert worse.exit_code == 1
    assert ["context_recall", "gym", "1.000", "0.000", "-1.000"] in rows
    assert ["context_recall", "2", "questions", "1.000", "0.500", "-0.500"] in rows
    assert "2 questions are in both reports; 1 are not." in worse.stdout
    assert deskcrew("compare", "after.json", "before.json").exit_code == 0
    assert deskcrew("compare", "before.json", "after.json", "--tolerance", "1").exit_code == 0
    assert "is no report" in deskcrew("compare", "before.json", "suite/questions.jsonl").stderr
