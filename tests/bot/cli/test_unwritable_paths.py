"""Commands that cannot write to the data directory or to their output path."""

import os
import subprocess
from pathlib import Path

import pytest
from redis import Redis

from bot.storage.schema_version import SCHEMA_VERSION, SCHEMA_VERSION_KEY
from tests.support.deployment import DESKCREW_EXECUTABLE, Deployment
from tests.support.servers import run_redis_server

BACKUP = str(Path(__file__).parents[2] / "compatibility" / "fixtures" / "backup.jsonl.gz")
# Without this capability, file modes apply to root too.
UNPRIVILEGED = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def deployment(tmp_path):
    deployment = Deployment(tmp_path)
    with run_redis_server(deployment.data_directory / "redis") as url, Redis.from_url(url) as redis:
        redis.set(SCHEMA_VERSION_KEY, SCHEMA_VERSION)
    return deployment


def run_failing_command(deployment, *arguments, stdout=subprocess.DEVNULL):
    """Return the single line of standard error."""
    result = subprocess.run(
        [*UNPRIVILEGED, DESKCREW_EXECUTABLE, *arguments],
        cwd=deployment.directory, env=deployment.environment,
        stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120,
    )  # fmt: skip
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("read_only_path", "arguments"),
    [
        (".", ("backup", "out.gz")),
        (".", ("index",)),
        (".", ("search", "parking")),
        ("redis", ("restore", BACKUP)),
        ("redis", ("serve",)),
    ],
)
def test_reports_read_only_data_directory(deployment, read_only_path, arguments):
    directory = deployment.data_directory / read_only_path
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o500)
    assert "DESKCREW_DATA_DIR" in run_failing_command(deployment, *arguments)


def test_reports_read_only_output_directory(deployment):
    (deployment.directory / "backups").mkdir(mode=0o500)
    assert "backups/out.gz" in run_failing_command(deployment, "backup", "backups/out.gz")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_reports_full_disk_on_standard_output(deployment):
    with Path("/dev/full").open("wb") as stdout:
        assert "No space left" in run_failing_command(deployment, "backup", "-", stdout=stdout)
