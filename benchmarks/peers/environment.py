"""Installs the peers apart from Deskcrew, for benchmarks only."""

import subprocess
import sys
from pathlib import Path

_HERE = Path(__file__).resolve().parent


def ensure_peer_python(name="peers"):
    """The interpreter of `.venv-NAME`, which is given the packages in NAME.txt on first use."""
    directory, expected = _HERE.parents[1] / f".venv-{name}", _HERE / f"{name}.txt"
    python, installed = directory / "bin" / "python", directory / "installed.txt"
    if not installed.exists() or installed.read_text() != expected.read_text():
        print(f"Installing {expected.name} into {directory.name} (once)…", file=sys.stderr)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run(
            [*uv, "venv", "--allow-existing", "-p", sys.executable, directory], check=True
        )
        install = ["pip", "install", "--compile-bytecode", "-p", python, "-r", expected]
        subprocess.run([*uv, *install], check=True)
        installed.write_text(expected.read_text())
    return python


def build_peer_environment():
    """Nothing is reported to the peers' makers."""
    return {
        "ANONYMIZED_TELEMETRY": "false",
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "CREWAI_TESTING": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "HAYSTACK_TELEMETRY_ENABLED": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        # See knowledge/embedding/model_files.py: a mirror's own value can overflow.
        "HF_HUB_ETAG_TIMEOUT": "600",
        "ORT_DISABLE_TELEMETRY": "1",
        "OTEL_SDK_DISABLED": "true",
        "PYTHON_DOTENV_DISABLED": "true",
    }
