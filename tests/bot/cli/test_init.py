import os
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from adapters.slack.checks import read_manifest
from bot.cli.main import main
from bot.config.settings import load_settings

BOT_TOKEN, APP_TOKEN, TELEGRAM_TOKEN = "xoxb-1-secret", "xapp-1-secret", "4242:secret-part"
NO_TOKENS = ("n", "", "", "")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("handbook").mkdir()
    with mock.patch.dict(os.environ):
        yield


def run_init(*answers, options=(), status=0):
    result = CliRunner().invoke(main, ["init", *options], input="\n".join(answers) + "\n")
    assert result.exit_code == status, result.output
    return result.output


def test_writes_loadable_settings():
    ids = ("slack:UADMIN", "slack:UONE, telegram:7", "slack:CREVIEW", "telegram:-100")
    output = run_init("handbook", "y", "y", BOT_TOKEN, APP_TOKEN, "", TELEGRAM_TOKEN, "", *ids)
    assert read_manifest() in output
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    assert "secret" not in Path("deskcrew.toml").read_text().replace("Secrets", "")
    settings = load_settings()
    assert settings.platforms == ["slack", "telegram"]
    assert settings.by_platform["slack"].app_token.get_secret_value() == APP_TOKEN
    assert settings.policy.collections["default"].path == Path("handbook").absolute()
    assert settings.policy.approvals.channel == "slack:CREVIEW"
    assert settings.policy.approvals.reviewers[:2] == ("slack:UONE", "telegram:7")
    assert list(settings.policy.access) == ["web:reviewers", "telegram:-100"]
    assert not settings.policy.approvals.self_approval


@pytest.mark.parametrize("name", ['say "hi"', "back\\slash", "Büro 📁", "it's #1\x7f"])
def test_directory_name_round_trips(name):
    Path(name).mkdir()
    run_init(name, *NO_TOKENS)
    assert load_settings().policy.collections["default"].path == Path(name).absolute()


@pytest.mark.parametrize(
    ("answers", "expected"), [(["y"], True), (["n"], False), ([""], True), ([], True)]
)
def test_writes_health_answer_and_defaults_at_end_of_input(answers, expected):
    assert "health questions?" in run_init("handbook", *NO_TOKENS, *answers)
    assert f"clinical = {str(expected).lower()}" in Path("deskcrew.toml").read_text()
    assert load_settings().policy.gate.clinical is expected


def test_prompts_again_after_invalid_answer():
    tokens = (APP_TOKEN, BOT_TOKEN, f'"{APP_TOKEN}"', APP_TOKEN, "", "", "")
    output = run_init("missing", "handbook", "y", "n", *tokens, "UADMIN", "slack:UADMIN", "", "")
    assert output.count("Error: ") == 4
    assert load_settings().by_platform["slack"].bot_token.get_secret_value() == BOT_TOKEN


def test_abort_writes_no_file():
    run_init("handbook", "y", "n", BOT_TOKEN, status=1)
    assert [path.name for path in Path().iterdir()] == ["handbook"]


def test_replaces_no_file_without_confirmation():
    Path("deskcrew.toml").write_text("admins = []")
    Path(".env").write_text("# mine\nANTHROPIC_API_KEY=\nTELEGRAM_TOKEN=1:earlier")
    run_init("", "n", "", "sk-ant-secret")
    assert Path("deskcrew.toml").read_text() == "admins = []"
    assert Path(".env").read_text().startswith("# mine\n")
    assert Path(".env").stat().st_mode & 0o777 == 0o600
    settings = load_settings()
    assert settings.by_platform["telegram"].token.get_secret_value() == "1:earlier"
    assert settings.anthropic.api_key.get_secret_value() == "sk-ant-secret"

    run_init("y", "handbook", "n", "", "", "", "", "")
    assert Path("deskcrew.toml.1.old").read_text() == "admins = []"
    assert "handbook" in Path("deskcrew.toml").read_text()


def test_compose_generates_passwords_once_and_requires_subdirectory():
    output = run_init("..", "handbook", *NO_TOKENS, options=["--compose"])
    assert "Name one inside it" in output
    written = Path(".env").read_text()
    passwords = dict(line.split("=") for line in written.splitlines())
    assert list(passwords) == ["REDIS_PASSWORD", "WEAVIATE_API_KEY"]
    assert len(set(passwords.values())) == 2
    assert not any(password in output for password in passwords.values())
    run_init("n", *NO_TOKENS, options=["--compose"])
    assert Path(".env").read_text() == written
