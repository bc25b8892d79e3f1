"""The deploy script's decisions, with a script that records its calls in place of `docker`."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / ".github" / "deploy.sh"
SECRETS = "DESKCREW_IMAGE=bot:v1\nREDIS_PASSWORD=secret"
DOCKER = """#!/bin/sh
echo "${DESKCREW_IMAGE:-unset}" $* >> calls
case "$*" in
  *"$FAILING"*) exit 1 ;;
  *" ps "*) echo container ;;
  *" backup "*) echo saved ;;
esac
"""
ROLLBACK = "unset compose -f compose.yaml up"


def run_deploy_script(directory, failing="nothing", *, first=False):
    (directory / "docker").write_text(DOCKER)
    (directory / "docker").chmod(0o755)
    (directory / ".env").write_text(SECRETS)
    (directory / "compose.next.yaml").write_text("new")
    if not first:
        (directory / "compose.yaml").write_text("old")
    environment = {"PATH": f"{directory}:{os.defpath}", "FAILING": failing}
    done = subprocess.run([SCRIPT, "bot:v2"], cwd=directory, env=environment, capture_output=True)
    return done.returncode, (directory / "calls").read_text()


def test_successful_deploy_runs_backup_and_smoke_test_and_records_release(tmp_path):
    status, calls = run_deploy_script(tmp_path)
    assert status == 0
    assert calls.index("backup") < calls.index("bot:v2 compose -f compose.next.yaml up")
    assert "deskcrew smoke" in calls
    assert (tmp_path / "compose.yaml").read_text() == "new"
    secrets, (backup,) = tmp_path / ".env", (tmp_path / "backups").iterdir()
    assert secrets.read_text().split() == ["REDIS_PASSWORD=secret", "DESKCREW_IMAGE=bot:v2"]
    assert backup.read_text() == "saved\n"
    assert {file.stat().st_mode & 0o777 for file in (secrets, backup)} == {0o600}


@pytest.mark.parametrize("failing", ["compose.next.yaml up", "deskcrew smoke"])
def test_a_bad_release_is_rolled_back(tmp_path, failing):
    status, calls = run_deploy_script(tmp_path, failing)
    assert status == 1
    assert calls.splitlines()[-1].startswith(ROLLBACK)
    assert (tmp_path / ".env").read_text() == SECRETS
    assert (tmp_path / "compose.yaml").read_text() == "old"


def test_nothing_is_replaced_without_a_backup(tmp_path):
    status, calls = run_deploy_script(tmp_path, "deskcrew backup")
    assert status == 1
    assert " up " not in calls
    assert not list(tmp_path.glob("backups/*.gz"))


def test_a_bad_first_release_is_stopped(tmp_path):
    status, calls = run_deploy_script(tmp_path, "deskcrew smoke", first=True)
    assert status == 1
    assert calls.endswith("compose.next.yaml stop\n")
