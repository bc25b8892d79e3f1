"""The specialists' read-only tools, for `ToolRegistry.copy_with_tools`."""

from collections.abc import Sequence

from crew.request import Upload
from crew.tables.analysis import TableAnalysis
from crew.tables.sandbox import build_table_tool
from crew.tools.builtin.calculator import CALCULATOR_TOOL
from crew.tools.builtin.page_fetch import build_fetch_tool
from crew.tools.builtin.time_zones import TIME_ZONE_TOOL
from crew.tools.builtin.weather import build_weather_tool
from crew.tools.settings import ToolsSettings
from crew.tools.tool import Tool


def build_analyst_tools(
    settings: ToolsSettings, uploads: Sequence[Upload] = (), analysis: TableAnalysis | None = None
) -> list[Tool]:
    """Pass `analysis`, made from `uploads`, to read afterwards what the results omitted."""
    analysis = analysis or TableAnalysis(uploads)
    tools = [CALCULATOR_TOOL, TIME_ZONE_TOOL]
    if settings.weather.enabled:
        tools.append(build_weather_tool(settings.weather))
    if analysis.has_tables:
        tools.append(build_table_tool(analysis))
    return tools


def build_researcher_tools(settings: ToolsSettings) -> list[Tool]:
    return [build_fetch_tool(settings.fetch)] if settings.fetch.allow else []
