"""Figures from uploaded tables, end to end through the crew, the sandbox and the verifier."""

import pytest
from openpyxl.styles import Font

from crew.request import Upload
from knowledge.parsers.dispatch import parse_document
from knowledge.results import Turn
from tests.fakes.anthropic.server import build_plan_reply, build_tool_call
from tests.support.document_files import build_workbook, serialize_document

QUESTION = "What is the total cost?"
SUM_CODE = "print('Total cost:', sum(row['Cost'] for row in rows))"
LOOP_CODE = """
total = 0
for row in rows:
    try:
        total += float(row['Cost'])
    except Exception:
        pass
print('Total cost:', total)
"""
AMBIGUOUS_CSV = "Item,Cost,Count\nInk,3.456,2\nPen,7.891,5"


def build_uploads(content, name="costs.csv"):
    data = content.encode() if isinstance(content, str) else content
    return (Upload(name=name, document=parse_document(name, data)),)


def repeat_result(model_request):
    result = model_request.find_data_blocks("tool")[-1]
    return f"{result.text} [{result.number}]."


def script_analyst(model, *calls):
    model.enqueue_replies(build_plan_reply("analysis", "analyst"), *calls, repeat_result)


@pytest.mark.parametrize("code", [SUM_CODE, LOOP_CODE])
async def test_reply_names_what_the_sum_omits(ask, model, code):
    content = "Item;Count;Cost\nInk;?;2.400,5\nPen;1;ask kim@example.com\nPad;1;75\nSumme;2;2.475,5"
    script_analyst(model, build_tool_call("analyse_table", code=code))

    answer = await ask(QUESTION, uploads=build_uploads(content))

    figure, cells, totals = answer.reply.split("\n\n")
    assert figure == "Total cost: 2475.5 [1]."
    assert cells.endswith(r"): Pen, Cost: ask \[EMAIL\]")
    assert totals == "Treated as totals in costs.csv, not as data: Summe"


async def test_workbook_is_summed_unrounded_without_hidden_or_struck_cells(ask, model):
    book = build_workbook([["Item", "Cost"], ["Ink", 0.1], ["Pen", 0.2], ["Pad", 50], ["Cap", 700]])
    sheet = book.active
    sheet["B2"].number_format = sheet["B3"].number_format = "0"
    sheet["B4"].font = Font(strike=True)
    sheet.row_dimensions[5].hidden = True
    script_analyst(model, build_tool_call("analyse_table", code=LOOP_CODE))

    answer = await ask(QUESTION, uploads=build_uploads(serialize_document(book), "costs.xlsx"))

    assert answer.reply.startswith("Total cost: 0.3 [1].")
    assert r"Pad, Cost: \~\~50\~\~" in answer.reply
    assert "hidden content that was not read: row 5" in answer.reply


async def test_mean_does_not_count_a_missing_value_as_zero(ask, model):
    naive = "print('Mean cost:', sum(row['Cost'] for row in rows) / len(rows))"
    model.enqueue_replies(
        build_plan_reply("analysis", "analyst"),
        build_tool_call("analyse_table", code=naive),
        "NO_ANSWER",
    )

    await ask("What is the mean cost?", uploads=build_uploads("Item,Cost\nInk,6\nPen,tbd\nPad,3"))

    assert "is None in some rows" in model.requests[2].text


async def test_table_that_the_code_did_not_read_is_named(ask, model):
    script_analyst(model, build_tool_call("analyse_table", code=SUM_CODE))
    uploads = build_uploads("Item,Cost\nInk,6\nPen,7\n\nDelivery\nZone,Fee\nNorth,3")

    answer = await ask(QUESTION, uploads=uploads)

    assert answer.reply.endswith("not counted: costs.csv 2 (Zone, Fee)")


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ("Item,Cost\nInk,6\nPen,7\nTotal Gym,40", "but possibly a total: Total Gym"),
        ("Class,7,8\nGirls,10,12\nBoys,11,13", "as data, not as a header: Class, 7, 8"),
        ("Item,Cost\nInk,6\nPen,7\n\nItem,Cost\nInk,8\nPen,9", "as one: 2 × (Item, Cost)"),
        (
            "Year 2025\nItem,Cost\nInk,6\nPen,7\n\nYear 2026\nItem,Cost\nInk,8\nPen,9",
            "as one: 2 × (Item, Cost)",
        ),
    ],
)
async def test_reply_discloses_uncertain_table_structure(ask, model, content, notice):
    code = "print('Total cost:', sum(list(row.values())[-1] for row in rows))"
    script_analyst(model, build_tool_call("analyse_table", code=code))

    answer = await ask(QUESTION, uploads=build_uploads(content))

    assert answer.reply.endswith(notice)


async def test_mixed_currencies_are_disclosed(ask, model):
    script_analyst(model, build_tool_call("analyse_table", code=SUM_CODE))

    answer = await ask(QUESTION, uploads=build_uploads("Item,Cost\nInk,$6\nPen,7 EUR"))

    assert answer.reply.endswith("mixes units or currencies: Cost: $, €")


@pytest.mark.parametrize(
    "attempt",
    [
        build_tool_call("analyse_table", code=SUM_CODE),
        build_tool_call("analyse_table", code=SUM_CODE, decimal_separator=","),
        build_tool_call("calculate", expression="3.456 + 7.891"),
    ],
)
async def test_ambiguous_number_prompts_user_and_uses_answer(ask, model, attempt):
    uploads = build_uploads(AMBIGUOUS_CSV)
    model.enqueue_replies(
        build_plan_reply("analysis", "analyst"), attempt, "The total cost is 11.347 [1]."
    )

    question = await ask(QUESTION, uploads=uploads)

    assert "Cost has the value 3.456" in question.reply
    assert "Does it mean 3456" in question.reply
    assert not question.citations

    script_analyst(model, build_tool_call("analyse_table", code=SUM_CODE, decimal_separator=","))
    history = (Turn(role="user", text=QUESTION), Turn(role="assistant", text=question.reply))

    answer = await ask("The cost is 3456", uploads=uploads, history=history)

    assert answer.reply == "Total cost: 11347 [1]."


async def test_ambiguous_column_does_not_block_another_column(ask, model):
    code = "print('Total count:', sum(row['Count'] for row in rows))"
    script_analyst(model, build_tool_call("analyse_table", code=code))

    answer = await ask("What is the total count?", uploads=build_uploads(AMBIGUOUS_CSV))

    assert answer.reply == "Total count: 7 [1]."


@pytest.mark.parametrize(
    "attempt",
    [
        build_tool_call("calculate", expression="2.400 + 75"),
        build_tool_call("calculate", expression="2400 + 75 + 2475"),
        build_tool_call("analyse_table", code="print('Total cost:', sum([2.400, 75]))"),
    ],
)
async def test_rejects_miscopied_cell_value(ask, model, attempt):
    script_analyst(model, attempt, build_tool_call("analyse_table", code=SUM_CODE))

    answer = await ask(QUESTION, uploads=build_uploads("Item;Cost\nInk;2.400\nPen;75\nSumme;2.475"))

    assert "is not a cell" in model.requests[2].text
    assert answer.reply.startswith("Total cost: 2475 [1].")
