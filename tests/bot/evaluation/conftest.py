import json

import pytest
from click.testing import CliRunner

from bot.cli.main import main

DOCUMENTS = {
    "gym.md": "# Gym\n\nThe gym opens at 06:45 on weekdays.",
    "site/parking.md": "# Parking\n\nA parking permit costs $40 a month.",
}
GYM = {
    "id": "gym",
    "question": "When does the gym open on weekdays?",
    "sources": ["gym.md"],
    "answers": ["opens at 06:45"],
    "answerable": True,
}
PARKING = {"id": 7, "question": "What does a parking permit cost?", "sources": ["parking.md"]}
OFF_TOPIC = {"id": "off", "question": "What is the capital of Mongolia?", "answerable": False}


@pytest.fixture
def deskcrew(tmp_path, monkeypatch):
    """Runs a command in this process, which has its libraries loaded already."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESKCREW_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr("bot.telemetry.logs.configure_logs", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def write_suite(tmp_path):
    def write_files(*questions, documents=DOCUMENTS):
        working_directory = tmp_path / "suite"
        for name, text in documents.items():
            (working_directory / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
            (working_directory / "docs" / name).write_text(text)
        (working_directory / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
        return str(working_directory)

    return write_files
