import re
import sys
import tomllib
from pathlib import Path

from bot.config.settings import load_settings
from crew.memory.settings import MemorySettings
from crew.tools.settings import ToolsSettings
from tests.support.tool_calls import CONTEXT, open_test_registry

DOCS = Path(__file__).parents[3] / "docs"


def extract_examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


async def test_documented_tool_examples_run(tmp_path, monkeypatch, service):
    documented = "\n".join(extract_examples("tools.md", "toml"))
    tables = tomllib.loads(documented.replace("https://shop.example.com", service.url))["tools"]
    ToolsSettings(**tables)
    (tmp_path / "offices.py").write_text(extract_examples("tools.md", "python")[0])
    (tmp_path / "deskcrew.toml").write_text(extract_examples("tools.md", "toml")[-1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DESKCREW_CONFIG", str(tmp_path / "deskcrew.toml"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    python = load_settings().policy.tools.python
    monkeypatch.setenv("SHOP_TOKEN", "very-secret")
    async with open_test_registry(tmp_path, http=tables["http"], python=python) as registry:
        assert "4 desks" in await registry.run_read_only_tool(
            "count_desks", {"city": "Lisbon"}, CONTEXT
        )
        await registry.run_approved_tool("refund", {"number": "7", "amount": "9.5"}, CONTEXT)
    assert service.bodies == [{"refund": {"amount": 9.5}, "note": "Requested by slack:U1"}]


def test_documented_memory_settings_match_defaults():
    [example] = extract_examples("memory.md", "toml")
    assert tomllib.loads(example)["memory"] == MemorySettings().model_dump()
