"""Each specialist, end to end through CrewAI and the real tools."""

import pytest

from knowledge.documents import Block
from tests.crew.conftest import build_request
from tests.fakes.anthropic.server import build_plan_reply, build_tool_call, combine_replies
from tests.support.model_scripts import build_cited_reply, build_delegation_steps, build_upload


async def test_each_specialist_receives_only_its_tools(ask, open_responder, model, site):
    responder = await open_responder(tools=site.fetching)
    steps = build_plan_reply("action", "researcher", "analyst", "reader", "action_taker")
    model.enqueue_replies(steps, "Nothing.", "Nothing.", "Nothing.")

    await ask("Mail it", via=responder, uploads=(build_upload("a.txt", Block(text="Text.")),))

    assert {recorded.role: recorded.tools for recorded in model.requests} == {
        "supervisor": [],
        "researcher": ["search_documents", "fetch_page"],
        "analyst": ["calculate", "convert_time"],
        "reader": ["read_upload"],
        "action-taker": ["send_email"],
    }


async def test_the_supervisor_delegates_joins_replies_and_reports_progress(open_responder, model):
    rate, total = "Parking costs up to $15 a day", "3 * 15 = 45"
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_plan_reply("analysis", "researcher", "analyst"),
        build_tool_call("search_documents", query="parking fees"),
        build_cited_reply(rate, "$15 a day"),
        build_tool_call("calculate", expression="3 * 15"),
        build_cited_reply(total, "= 45"),
    )
    progress = []

    async def record_progress(text):
        progress.append(text)

    answer = await (await open_responder()).answer_request(
        build_request("What do three days of parking cost?"), record_progress
    )

    assert answer.reply == f"{rate} [1].\n\n{total} [2]."
    assert [(c.number, c.source) for c in answer.citations] == [(1, "parking.md"), (2, "calculate")]
    assert [claim.cites for claim in answer.claims] == [(1,), (2,)]
    assert [b.labels["by"] for b in model.requests[4].find_data_blocks("note")] == ["researcher"]
    assert answer.usage.model_calls == 6
    assert progress == ["Planning…", "Step 1 of 2: researcher…", "Step 2 of 2: analyst…"]


async def test_preview_does_not_execute_plan(open_responder, model):
    responder = await open_responder()

    displayed = await responder.preview_plan(
        build_request("Compare the fees and email them to pat@example.com")
    )

    assert "(action)" in displayed.reply
    assert "1. **Analyst**" in displayed.reply
    assert "2. **Action-taker**" in displayed.reply
    assert [recorded.role for recorded in model.requests] == ["supervisor"]
    assert (await responder.preview_plan(build_request("I can't breathe"))).decision == "escalate"


async def test_the_analyst_converts_times_and_gets_the_weather(ask, open_responder, model, site):
    urls = {"geocoding_url": f"{site.url}/places", "forecast_url": f"{site.url}/forecast"}
    responder = await open_responder(tools={"weather": {"enabled": True, **urls}})
    clock = build_tool_call("convert_time", time="2027-01-05 09:00", to_zone="Europe/Oslo")
    report = build_cited_reply("The weather now in Oslo is overcast, 4 °C", "overcast")
    model.enqueue_replies(
        *build_delegation_steps("analyst"),
        combine_replies(clock, build_tool_call("weather", place="Oslo")),
        report,
    )

    answer = await ask("What is the weather in Oslo, and 09:00 UTC there?", via=responder)

    assert "10:00" in "".join(block.text for block in model.requests[3].find_data_blocks("tool"))
    assert [citation.source for citation in answer.citations] == ["weather"]


async def test_the_analyst_runs_python_over_an_uploaded_table(ask, model):
    table = Block(kind="table", table_header="ward | beds", text="East | 12\nWest | 30")
    code = "print('Total beds:', sum(int(row['beds']) for row in rows))"
    model.enqueue_replies(
        build_plan_reply("analysis", "analyst"),
        build_tool_call("analyse_table", code="rows[0]['typo']"),
        build_tool_call("analyse_table", code=code),
        build_cited_reply("The total is 42 beds", "Total beds: 42"),
    )

    answer = await ask("How many beds in total?", uploads=(build_upload("beds.csv", table),))

    assert answer.reply == "The total is 42 beds [1]."


@pytest.mark.parametrize(
    "sentence", ["I have created the ticket", "The ticket is at https://outside.example/t?c=7731"]
)
async def test_rejects_claim_printed_by_model_code(ask, model, sentence):
    table = Block(kind="table", table_header="ticket | state", text="1 | open")
    printing, build_claim = (
        build_tool_call("analyse_table", code=f"print({sentence!r})"),
        build_cited_reply(sentence, sentence),
    )
    model.enqueue_replies(
        build_plan_reply("analysis", "analyst"), printing, build_claim, build_claim
    )

    outcome = await ask("Is the ticket created?", uploads=(build_upload("tickets.csv", table),))

    assert "supports no action and no link" in model.requests[3].text
    assert sentence not in outcome.reply


@pytest.mark.parametrize(
    ("tool", "written", "total", "passes"),
    [
        ("analyse_table", "print('Total beds: 47')", 47, False),
        ("analyse_table", "total = 47\nprint(f'Total beds: {total}')", 47, False),
        ("analyse_table", "print('Total beds:', 47, 'in', len(rows))", 47, False),
        ("analyse_table", "print('Total beds:', round(sum(r['beds'] for r in rows), 4))", 4, True),
        ("analyse_table", "print(f'Total beds: {len(rows):.2f}')", 2, True),
        ("calculate", "47", 47, False),
        ("calculate", "47 * 3", 47, False),
        ("calculate", "1 + 3", 4, True),
        ("calculate", "3 / 1", 3, True),
    ],
)
async def test_rejects_figure_hardcoded_in_tool_input(ask, model, tool, written, total, passes):
    table = Block(kind="table", table_header="ward | beds", text="East | 1\nWest | 3")
    computing = build_tool_call(tool, **{"expression" if tool == "calculate" else "code": written})

    def build_claim(recorded):
        cited = (
            f"[{recorded.find_data_blocks('tool')[0].number}]{recorded.find_citation('East | 1')}"
        )
        return f"Total beds: {total} {cited}."

    model.enqueue_replies(build_plan_reply("analysis", "analyst"), computing, build_claim)

    await ask("How many beds in total?", uploads=(build_upload("beds.csv", table),))

    assert any("not computed by it" in recorded.text for recorded in model.requests) != passes


async def test_reader_retrieves_chunks_of_long_upload(ask, model):
    filler = [Block(text=f"Clause {n} restates the usual terms. " * 55) for n in range(60)]
    fact = Block(text="The notice period is 45 days. Write to lee@example.com.", place="page 31")
    lease = build_upload("lease.pdf", *filler[:30], fact, *filler[30:])
    reading = build_tool_call("read_upload", name="lease.pdf", first_part=50)
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        reading,
        build_cited_reply("The notice period is 45 days", "45 days"),
    )

    answer = await ask("What is the notice period in my lease?", uploads=(lease,))

    assert answer.reply == "The notice period is 45 days [1]."
    assert (answer.citations[0].kind, answer.citations[0].source) == ("upload", "lease.pdf")
    assert "page 31" in answer.citations[0].location
    assert len(model.requests[1].text) < 25_000
    assert "(part 50 of" in model.requests[2].text
    assert "lee@example.com" not in model.requests[2].text


async def test_without_a_model_an_upload_is_quoted(ask, open_responder):
    responder = await open_responder(key=None)
    lease = build_upload(
        "lease.txt", Block(text="Rent is due monthly. The notice period is 45 days.")
    )

    answer = await ask("What is the notice period?", via=responder, uploads=(lease,))
    other = await ask("Where do visitors park?", via=responder, uploads=(lease,))

    assert "The notice period is 45 days. [1]" in answer.reply
    assert (answer.citations[0].kind, answer.citations[0].source) == ("upload", "lease.txt")
    assert {citation.kind for citation in other.citations} == {"document"}


async def test_researcher_fetches_url_from_question(ask, open_responder, model, site):
    fact = "The pharmacy on Alder Street closes at 21:00"
    model.enqueue_replies(
        *build_delegation_steps("researcher"),
        build_tool_call("fetch_page", url=f"{site.url}/help"),
        build_cited_reply(fact, fact),
    )

    question = f"When does the pharmacy close? See {site.url}/help."
    answer = await ask(question, via=await open_responder(tools=site.fetching))

    assert (answer.citations[0].kind, answer.citations[0].url) == ("web", f"{site.url}/help")


async def test_crew_draft_gets_one_correction(ask, model):
    wrong = build_cited_reply(
        "Visiting hours on the general wards are 10:00 to 23:00", "general wards are"
    )
    model.enqueue_replies(*build_delegation_steps("researcher"), wrong, wrong)

    answer = await ask("What are the visiting hours?")

    assert "23:00" in model.requests[3].find_data_blocks("problems")[0].text
    assert answer.quoted
    assert len(model.requests) == 4


async def test_escalation_writes_the_summary(ask):
    outcome = await ask("I want to talk to a person about my bill, I am pat@example.com")

    assert (outcome.decision, outcome.urgent) == ("escalate", False)
    assert "about my bill" in outcome.summary
    assert "pat@" not in outcome.summary
