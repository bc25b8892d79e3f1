"""`analyse_table`: runs a model's Python over uploaded tables, in Monty.

Monty is a separate interpreter in a child process. It has no access to files, the environment or
the network, and its only inputs are the rows.
"""

import asyncio
import re
from functools import partial

from pydantic import BaseModel, Field
from pydantic_monty import AsyncMonty, CollectString, MontyCrashedError, MontyError

from crew.tables.analysis import TableAnalysis
from crew.tables.code_usage import CodeUsage
from crew.tables.number_formats import DecimalSeparator
from crew.tools.tool import Tool, ToolContext, ToolError

MAX_EXECUTION_SECONDS = 5.0
MAX_MEMORY_BYTES = 256 * 2**20
MAX_OUTPUT_CHARACTERS = 20_000
# More than 15 significant digits are rounding error, as in 61.199999999999996.
_LONG_FLOAT = re.compile(r"(?<![\w.])(?=[0-9.]{17})[0-9]{1,14}\.[0-9]+(?![\w.])")
_PRELUDE = "rows = list(tables.values())[0]\n"
# Like a spreadsheet's SUM. Code that divides gets the built-in, whose TypeError keeps a mean from
# counting a missing value as zero.
_SUM_WITHOUT_NONE = """
_builtin_sum = sum
def sum(values, start=0):
    return _builtin_sum([value for value in values if value is not None], start)
"""


class Analysis(BaseModel, frozen=True, extra="forbid"):
    code: str = Field(
        min_length=1,
        max_length=10_000,
        description="Plain Python, without pandas. `rows` is the newest file's main table, as a "
        "list of dicts by column name; `tables` has every table by name. Total and subtotal rows "
        "are already removed, and are in `total_rows` by table name. Numeric columns hold parsed, "
        "unrounded numbers (15% is 0.15), and None for a cell that is empty, struck out or no "
        "number; its text is then under the key `NAME (text)`. Print the result with a label.",
    )
    decimal_separator: DecimalSeparator | None = Field(
        default=None,
        description="Only if the person has said how to read an ambiguous number: "
        '"," if 1.234 means 1234, "." if 1,234 means 1234.',
    )


def build_table_tool(analysis: TableAnalysis) -> Tool:
    # Names and columns come from the upload, so they stay out of the description and the prompt.
    return Tool(
        name="analyse_table",
        description="Run Python over the tables that were uploaded to this conversation.",
        arguments=Analysis,
        run=partial(_analyse_tables, analysis),
        read_only=True,
        timeout_seconds=4 * MAX_EXECUTION_SECONDS,
    )


async def _analyse_tables(analysis: TableAnalysis, arguments: Analysis, _: ToolContext) -> str:
    tables = await asyncio.to_thread(lambda: analysis.tables)
    usage = CodeUsage(arguments.code)
    if arguments.decimal_separator:
        analysis.confirm_separator(arguments.decimal_separator)
    used = [(table, usage.find_numeric_columns(table)) for table in usage.find_tables(tables)]
    if not used:
        await asyncio.to_thread(
            analysis.check_operands, usage.find_listed_numbers(), arguments.code
        )
    prelude = _PRELUDE if usage.has_division else _PRELUDE + _SUM_WITHOUT_NONE
    run_code = partial(_run_code, analysis, prelude, arguments.code)
    output = await run_code(analysis.confirmed_separator or ".")
    columns = [(table, column) for table, columns in used for column in columns]
    columns += [(table, column) for table in tables for column in table.columns]
    # The user is asked only if the other reading of an ambiguous number changes the output.
    if (ambiguity := next(analysis.find_ambiguities(columns), None)) and (
        output != await run_code(",")
    ):
        raise analysis.reject_ambiguous_result(ambiguity)
    if not output:
        return f"The code printed nothing.\n{await asyncio.to_thread(analysis.describe_tables)}"
    analysis.has_result = True
    for table, used_columns in used:
        await asyncio.to_thread(analysis.record_usage, table, used_columns)
    if len(output) > MAX_OUTPUT_CHARACTERS:
        return f"{output[:MAX_OUTPUT_CHARACTERS]}\n[The rest of the output is left out.]"
    return output


async def _run_code(
    analysis: TableAnalysis, prelude: str, code: str, separator: DecimalSeparator
) -> str:
    """Return what `code` prints, with ambiguous columns read by `separator`."""
    inputs = await asyncio.to_thread(_build_inputs, analysis, separator)
    printed = CollectString(max_bytes=4 * MAX_OUTPUT_CHARACTERS)
    try:
        async with (
            AsyncMonty(max_processes=1, request_timeout=3 * MAX_EXECUTION_SECONDS) as pool,
            pool.checkout(
                limits={
                    "max_feed_duration_secs": MAX_EXECUTION_SECONDS,
                    "max_memory": MAX_MEMORY_BYTES,
                },
                os_policy={"sleep": "zero"},
            ) as session,
        ):
            await session.feed_run(prelude, inputs=inputs)
            value = await session.feed_run(code, print_callback=printed)
    except MontyCrashedError:
        raise ToolError("The code was stopped for using too much time or memory.") from None
    except MontyError as error:
        description = await asyncio.to_thread(analysis.describe_tables)
        raise ToolError(f"The code failed: {str(error)[:300]}\n{description}") from None
    output = (printed.output + ("" if value is None else str(value))).strip()
    return _LONG_FLOAT.sub(lambda match: f"{float(match[0]):.15g}", output)


def _build_inputs(analysis: TableAnalysis, separator: DecimalSeparator) -> dict[str, object]:
    tables = analysis.tables
    return {
        "tables": {table.name: table.build_records(table.rows, separator) for table in tables},
        "total_rows": {
            table.name: table.build_records(table.total_rows, separator) for table in tables
        },
    }
