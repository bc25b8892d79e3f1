"""The generated pages, and other files that must match the settings."""

import re
from pathlib import Path
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel

from bot.cli.main import main
from bot.config.policy import Policy
from bot.reference.pages import PAGES

ROOT = Path(__file__).parents[3]
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


@pytest.mark.parametrize("name", PAGES)
def test_generated_page_is_current(name):
    is_current = (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name]()
    assert is_current, f"docs/{name} is stale: run `make docs`"


def iter_descriptions(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for field in annotation.model_fields.values():
            yield field.description
            yield from iter_descriptions(field.annotation)
    for argument in get_args(annotation):
        yield from iter_descriptions(argument)


def test_every_policy_key_is_documented():
    page = PAGES["settings.md"]().replace("\\|", "|")
    assert [text for text in iter_descriptions(Policy) if text not in page] == []
    assert "| `required` | integer ≥ 1, ≤ 10 | `1` | How many distinct people" in page


def test_examples_set_only_known_variables():
    names = re.findall(r"^(\w+)=", (ROOT / ".env.example").read_text(), re.MULTILINE)
    page = PAGES["settings.md"]()
    names += SERVICES["gateway"]["environment"]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("service", ["gateway", "desk", "worker"])
def test_compose_uses_valid_commands(service):
    for words in (SERVICES[service]["command"], SERVICES[service]["healthcheck"]["test"][1:]):
        _, name, *arguments = words
        main.get_command(None, name).make_context(name, arguments)


def test_compose_publishes_only_gateway_on_loopback():
    published = {name: each["ports"] for name, each in SERVICES.items() if "ports" in each}
    assert list(published) == ["gateway"]
    assert all(port.startswith("127.0.0.1:") for port in published["gateway"])
