import asyncio
import json
import subprocess
import sys
from dataclasses import replace
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from crew.errors import CrewSetupError
from crew.tools.registry import ToolRegistry
from crew.tools.settings import ToolsSettings
from crew.tools.tool import Tool, ToolArgumentsError, ToolContext, ToolError, ToolUnavailableError
from tests.support.tool_calls import CONTEXT, REQUESTER, build_requester, open_test_registry


class Order(BaseModel):
    count: int = Field(ge=1)
    price: float = 1.0
    gift: bool = False
    sizes: list[int] = []
    tags: list[str] | None = None
    code: str = ""
    speed: Literal["slow", "fast"] = "slow"
    floor: Literal[1, 2] = 1


async def _describe_order(order, context):
    return f"{order.count} for {context.asker.id}"


ORDER = Tool("order", "Orders.", Order, _describe_order, read_only=True)
ONE = {"count": 1}


def build_scripted_registry(*steps, **settings):
    """A registry whose tool raises or returns each step in turn, and the steps that remain."""
    remaining = list(steps)

    async def run(arguments, context):
        if isinstance(step := remaining.pop(0), Exception):
            raise step
        return step

    return ToolRegistry([replace(ORDER, run=run)], ToolsSettings(**settings)), remaining


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("count", " 3 ", 3),
        ("price", "2.50", 2.5),
        ("gift", "Yes", True),
        ("gift", "false", False),
        ("sizes", "1, 2", [1, 2]),
        ("sizes", "[1,2]", [1, 2]),
        ("sizes", "", []),
        ("tags", "007,b", ["007", "b"]),
        ("code", "007", "007"),
        ("code", "true", "true"),
        ("floor", "2", 2),
    ],
)
def test_coerces_text_to_declared_type(key, typed, value):
    found = ToolRegistry([ORDER]).validate_arguments("order", ONE | {key: typed}, REQUESTER)[key]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        ({}, "`count` is required."),
        ({"count": "many"}, "`count` should be a valid integer."),
        ({"count": "0"}, "`count` should be greater than or equal to 1."),
        (ONE | {"speed": "warp"}, "`speed` should be 'slow' or 'fast'."),
        (ONE | {"sizes": "1,x"}, "`sizes` should be a valid integer."),
        (ONE | {"price": "nan"}, "`price` is not valid text or a finite number."),
        (ONE | {"code": "\ud800"}, "`code` is not valid text or a finite number."),
        (ONE | {"code": "x" * 100_001}, "The arguments are over 100,000 characters."),
        (ONE | {"colour": "red"}, "`order` has no argument `colour`. It takes `count`, `price`"),
    ],
)
def test_argument_error_names_invalid_argument(arguments, sentence):
    with pytest.raises(ToolArgumentsError) as rejection:
        ToolRegistry([ORDER]).validate_arguments("order", arguments, REQUESTER)
    assert str(rejection.value).startswith(sentence)


@given(
    st.dictionaries(
        st.sampled_from(list(Order.model_fields)),
        st.text() | st.sampled_from(["1", "inf", "1e999", "[", "null", "[[1]]"]) | st.floats(),
        max_size=2,
    )
)
def test_validated_arguments_round_trip_unchanged(arguments):
    registry = ToolRegistry([ORDER])
    try:
        validated = registry.validate_arguments("order", ONE | arguments, REQUESTER)
    except ToolArgumentsError:
        return
    stored = json.loads(json.dumps(validated, allow_nan=False))
    assert registry.validate_arguments("order", stored, REQUESTER) == validated


SHARED = {"private": False, "chat": "slack:C1"}


@pytest.mark.parametrize(
    ("access", "requester_fields", "is_open"),
    [
        ({}, {}, True),
        ({}, {"collections": ()}, False),
        ({"order": []}, {}, False),
        ({"order": ["slack:U1"]}, {"collections": ()}, True),
        ({"order": ["slack:U2"]}, {}, False),
        ({"order": ["slack:U1"]}, SHARED, False),
        ({"order": ["slack:S1"]}, {"groups": ("slack:S1",)}, True),
        ({"order": ["slack:C1"]}, SHARED, True),
        ({"order": ["collection:hr"]}, {}, False),
        ({"order": ["collection:default"]}, SHARED, True),
        ({"ord*": ["slack:U2"]}, {}, False),
        ({"ord*": ["slack:U1"], "order": ["slack:U2"]}, {}, False),
    ],
)
async def test_every_registry_method_enforces_access_lists(access, requester_fields, is_open):
    registry = ToolRegistry([ORDER], ToolsSettings(access=access))
    context = ToolContext(build_requester(**requester_fields), "k")
    assert bool(registry.list_available_tools(context.asker)) is is_open
    for call in (registry.run_read_only_tool, registry.run_approved_tool):
        if is_open:
            assert await call("order", ONE, context) == "1 for slack:U1"
        else:
            with pytest.raises(ToolArgumentsError):
                await call("order", ONE, context)


def test_personal_tool_requires_private_conversation():
    registry = ToolRegistry([replace(ORDER, personal=True)])
    assert registry.list_available_tools(REQUESTER)
    assert not registry.list_available_tools(build_requester(**SHARED))
    with pytest.raises(ToolArgumentsError, match="direct message"):
        registry.validate_arguments("order", ONE, build_requester(**SHARED))


async def test_run_read_only_tool_rejects_risky_tool():
    with pytest.raises(ToolArgumentsError, match="approval"):
        await ToolRegistry([replace(ORDER, read_only=False)]).run_read_only_tool(
            "order", ONE, CONTEXT
        )


async def test_retries_outages_but_not_rejections():
    registry, remaining_steps = build_scripted_registry(
        OSError(), ToolUnavailableError(), "found", ToolError("no"), "unused"
    )
    assert await registry.run_read_only_tool("order", ONE, CONTEXT) == "found"
    with pytest.raises(ToolError, match="no"):
        await registry.run_read_only_tool("order", ONE, CONTEXT)
    assert remaining_steps == ["unused"]


async def test_approved_tool_runs_once_and_propagates_errors():
    registry, remaining_steps = build_scripted_registry(OSError(), "unused")
    with pytest.raises(OSError):
        await registry.run_approved_tool("order", ONE, CONTEXT)
    assert remaining_steps == ["unused"]


async def test_circuit_breaker_opens_and_allows_trial_after_cooldown(monkeypatch, caplog):
    failure = KeyError("private words")
    registry, remaining_steps = build_scripted_registry(
        failure, failure, "back", "again", retries=0, breaker_failures=2
    )
    for message in ("`order` failed.$", "`order` failed.$", "keeps failing"):
        with pytest.raises(ToolUnavailableError, match=message):
            await registry.copy_with_tools([]).run_read_only_tool("order", ONE, CONTEXT)
    assert remaining_steps == ["back", "again"]
    assert "private words" not in caplog.text
    monkeypatch.setattr("crew.tools.circuit_breaker.monotonic", lambda: 1e12)
    assert [await registry.run_read_only_tool("order", ONE, CONTEXT) for _ in range(2)] == [
        "back",
        "again",
    ]


async def test_timeout_fails_read_only_call_and_leaves_action_unknown():
    hung = replace(ORDER, run=lambda *_: asyncio.Event().wait(), timeout_seconds=0.01)
    with pytest.raises(ToolError, match="did not answer"):
        await ToolRegistry([hung]).run_read_only_tool("order", ONE, CONTEXT)
    with pytest.raises(TimeoutError):
        await ToolRegistry([hung]).run_approved_tool("order", ONE, CONTEXT)


def test_copy_with_tools_does_not_modify_shared_registry():
    shared = ToolRegistry([])
    assert shared.copy_with_tools([ORDER]).tools == [ORDER]
    assert shared.tools == []


async def test_python_tools_load_by_reference_and_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "shop-1.dist-info").mkdir()
    (tmp_path / "shop-1.dist-info/METADATA").write_text("Name: shop\nVersion: 1\n")
    (tmp_path / "shop-1.dist-info/entry_points.txt").write_text(
        f"[deskcrew.tools]\nshop = {__name__}:ORDER\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for reference in ("shop", f"{__name__}:ORDER"):
        async with open_test_registry(tmp_path, python=[reference]) as registry:
            assert (
                await registry.run_read_only_tool("order", {"count": "2"}, CONTEXT)
                == "2 for slack:U1"
            )


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"python": ["absent"]}, "no entry point"),
        ({"python": ["absent:tools"]}, "cannot be loaded"),
        ({"python": [f"{__name__}:ONE"]}, "should be a Tool"),
        ({"python": [f"{__name__}:ORDER"] * 2}, "Two tools are named order"),
        ({"access": {"send_mail": []}}, "names send_mail"),
        ({"weather": {"enabled": True, "api_key_env": "UNSET_KEY"}}, "UNSET_KEY"),
    ],
)
async def test_rejects_invalid_settings_at_startup(tmp_path, tables, message):
    with pytest.raises(CrewSetupError, match=message):
        async with open_test_registry(tmp_path, **tables):
            pass


async def test_hospital_tools_use_authenticated_requester(tmp_path):
    async with open_test_registry(tmp_path) as registry:
        assert [tool.name for tool in registry.tools] == ["send_email"]
    async with open_test_registry(tmp_path, sample=True) as registry:
        own = await registry.run_read_only_tool("look_up_appointment", {}, CONTEXT)
        other = ToolContext(build_requester(id="slack:U2"), "k")
        assert own != await registry.run_read_only_tool("look_up_appointment", {}, other)
        with pytest.raises(ToolArgumentsError, match="no argument `patient`"):
            await registry.run_read_only_tool(
                "look_up_appointment", {"patient": "slack:U2"}, CONTEXT
            )
        for _ in range(2):
            await registry.run_approved_tool("stage_refill", {"prescription": "RX-1"}, CONTEXT)
    [staged] = (tmp_path / "refills").iterdir()
    assert json.loads(staged.read_text()) == {"patient": "slack:U1", "prescription": "RX-1"}


def test_registry_does_not_import_optional_libraries():
    code = "import sys, crew.tools.factory; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"crewai", "mcp", "a2a", "aiohttp", "numpy", "pydantic_monty"}.intersection(loaded)
