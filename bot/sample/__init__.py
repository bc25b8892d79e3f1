"""The fictional hospital that Deskcrew serves until it is given documents."""

from pathlib import Path

HANDBOOK_DIRECTORY = Path(__file__).parent / "handbook"
