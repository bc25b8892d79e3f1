import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.pipeline.specialist_tools import build_analyst_tools, build_researcher_tools
from crew.request import Upload
from crew.tables import sandbox
from crew.tools.builtin.calculator import evaluate_expression
from crew.tools.registry import ToolRegistry
from crew.tools.settings import ToolsSettings
from crew.tools.tool import ToolError
from knowledge.parsers.sandbox.pool import ParserPool
from tests.fakes.weather.server import run_weather_service
from tests.support.tool_calls import CONTEXT

SALES = """region,units,price,zip,note
,3,"$1,200.50",01234,
North,,$2.00,20001,a | b
South,-4,$3,20002,late
"""


async def run_tool(tool, uploads=(), tables=None, **arguments):
    registry = ToolRegistry(build_analyst_tools(ToolsSettings(**tables or {}), uploads))
    return await registry.run_read_only_tool(tool, arguments, CONTEXT)


@pytest.fixture(scope="module")
def sales():
    with ParserPool(workers=1) as parser_pool:
        return [
            Upload(
                name="sales.csv", document=parser_pool.parse_document("sales.csv", SALES.encode())
            )
        ]


def test_network_tools_are_disabled_by_default():
    assert [tool.name for tool in build_analyst_tools(ToolsSettings())] == [
        "calculate",
        "convert_time",
    ]
    assert build_researcher_tools(ToolsSettings()) == []


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("round(2.675, 2)", "2.68"),
        ("2 + 3^2 × 4", "38"),
        ("1 / 3 * 3", "1"),
        ("2 ** 64", "18446744073709551616"),
        ("10 ** 100", "1.00000000000000e+100"),
        ("mean(1, 2, 6) + sqrt(16)", "7"),
        ("-0 * 5", "0"),
    ],
)
async def test_calculator_uses_decimal_arithmetic(expression, result):
    assert await run_tool("calculate", expression=expression) == f"{expression} = {result}"


@pytest.mark.parametrize(
    "expression",
    ["9**9**9**9", "1/0", "sqrt(-1)", "ln(0)", "200 + 15% - 3", "1,000 + 1", "'a' * 9", "pi.real",
     "round(1, 10**9)", "(" * 249 + "1" + ")" * 249, "sqrt", "True", "1; 2", "1e999999"],
)  # fmt: skip
def test_calculator_rejects_unsupported_expression(expression):
    with pytest.raises(ToolError):
        evaluate_expression(expression)


@given(st.lists(st.sampled_from([*"0129.+-*/^(),e ", "round(", "mean(", "max", "**", "="])))
def test_calculator_returns_bounded_result_or_tool_error(pieces):
    try:
        result = evaluate_expression("".join(pieces))
    except ToolError:
        return
    assert len(result) < 60
    assert float(result) == float(result)


@pytest.mark.parametrize(
    ("time", "from_zone", "to_zone", "expected"),
    [
        ("2027-07-01 09:00", "new york", "Asia/Kolkata", "is 18:30 on Thursday 1 July 2027"),
        ("2027-01-01 23:00", "America/New_York", "UTC", "is 04:00 on Saturday 2 January 2027"),
        ("9:00", "UTC", "GMT+2", "is 11:00"),
        ("2027-10-31 02:30", "Europe/Berlin", "UTC", "occurs twice"),
        (None, "UTC", "Tokyo", "in Asia/Tokyo (UTC+09:00)"),
    ],
)
async def test_times_are_converted(time, from_zone, to_zone, expected):
    assert expected in await run_tool(
        "convert_time", time=time, from_zone=from_zone, to_zone=to_zone
    )


@pytest.mark.parametrize(
    ("time", "zone", "message"),
    [
        ("2027-03-28 02:30", "Europe/Berlin", "does not exist"),
        ("3:00 pm", "UTC", "`time` should"),
        ("12:00", "../zone", "`from_zone` should"),
        ("12:00", "EST", "`from_zone` should"),
    ],
)
async def test_rejects_invalid_time_or_zone(time, zone, message):
    with pytest.raises(ToolError, match=message):
        await run_tool("convert_time", time=time, from_zone=zone, to_zone="UTC")


async def test_weather_uses_requested_location():
    async with run_weather_service() as (_, table):
        tables = {"weather": table}
        assert (await run_tool("weather", tables=tables, place="paris")).splitlines() == [
            "Weather now in Paris, France: overcast, 4 °C (39 °F), wind 12.5 km/h.",
            "2027-01-04: rain, from -1.5 °C (29 °F) to 5 °C (41 °F).",
            "2027-01-05: clear, from 2 °C (36 °F) to 8.5 °C (47 °F).",
            "Weather data by Open-Meteo.com.",
        ]
        assert "Texas: overcast, 20 °C" in await run_tool(
            "weather", tables=tables, place="Paris, Texas"
        )
        for location in ("Nowhere", "Paris, Peru"):
            with pytest.raises(ToolError, match="No such place"):
                await run_tool("weather", tables=tables, place=location)


async def test_table_code_receives_typed_rows(sales):
    assert ast.literal_eval(await run_tool("analyse_table", sales, code="rows")) == [
        {"region": None, "units": 3, "price": 1200.5, "zip": "01234", "note": None},
        {"region": "North", "units": None, "price": 2.0, "zip": "20001", "note": "a | b"},
        {"region": "South", "units": -4, "price": 3, "zip": "20002", "note": "late"},
    ]
    code = "print('total', sum(row['price'] for row in tables['sales.csv']))"
    assert await run_tool("analyse_table", sales, code=code) == "total 1205.5"


async def test_code_error_includes_table_description(sales):
    with pytest.raises(ToolError, match=r"(?s)KeyError.*'sales.csv' has 3 rows.*'region'"):
        await run_tool("analyse_table", sales, code="rows[0]['Region']")


async def test_sandbox_has_no_files_environment_or_network(sales, tmp_path, monkeypatch, service):
    (tmp_path / "kept.txt").write_text("marker")
    monkeypatch.setenv("SANDBOX_PROBE", "marker")
    for code in (
        f"open({str(tmp_path / 'kept.txt')!r}).read()",
        f"open({str(tmp_path / 'new.txt')!r}, 'w').write('x')",
        "import os\nos.environ['SANDBOX_PROBE']",
        f"import urllib.request\nurllib.request.urlopen({service.url!r})",
        "import socket",
    ):
        with pytest.raises(ToolError, match="The code failed"):
            await run_tool("analyse_table", sales, code=code)
    assert not (tmp_path / "new.txt").exists()
    assert service.requests == []


@pytest.mark.parametrize(
    ("code", "timeout_seconds", "message"),
    [
        ("while True: pass", 0.2, "Timeout|too much time"),
        ("len('x' * 300_000_000)", 30, "Memory|or memory"),
        ("print('x' * 100_000)", 30, "Memory"),
    ],
)
async def test_sandbox_enforces_time_and_memory_limits(
    sales, monkeypatch, code, timeout_seconds, message
):
    monkeypatch.setattr(sandbox, "MAX_EXECUTION_SECONDS", timeout_seconds)
    with pytest.raises(ToolError, match=message):
        await run_tool("analyse_table", sales, code=code)
