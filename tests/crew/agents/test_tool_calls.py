"""How tools' calls, results and failures pass to and from the model."""

import json

from crew.tools.hospital import NoArguments
from crew.tools.remote.schemas import build_arguments_model
from crew.tools.tool import Tool, ToolError
from tests.fakes.anthropic.server import ScriptedFailure, build_plan_reply, build_tool_call
from tests.support.model_scripts import build_delegation_steps


async def test_accepts_duplicate_tool_call_ids(ask, model):
    calls = [build_tool_call("calculate", expression=f"{n} + 1") for n in (1, 2)]
    for one in calls:
        one.content[0]["id"] = "call_0"
    model.enqueue_replies(*build_delegation_steps("analyst"), *calls)

    await ask("What is 2 plus 1?")

    assert [block.text for block in model.requests[4].find_data_blocks("tool")] == [
        "1 + 1 = 2",
        "2 + 1 = 3",
    ]


async def test_aliases_argument_name_rejected_by_api(ask, open_responder, model):
    async def find_shifts(arguments, _):
        return f"Found {arguments.root}."

    schema = {"properties": {"$filter": {"type": "string"}, "top": {}}, "required": ["$filter"]}
    tool = Tool("rota", "The rota.", build_arguments_model(schema), find_shifts, read_only=True)

    def build_filter_call(recorded):
        [alias] = recorded.body["tools"][-1]["input_schema"]["required"]
        return build_tool_call("rota", **{alias: "nights", "top": 1})

    model.enqueue_replies(*build_delegation_steps("researcher"), build_filter_call)

    await ask("Who works nights?", via=await open_responder(extra=[tool]))

    assert (
        model.requests[3].find_data_blocks("tool")[0].text
        == "Found {'$filter': 'nights', 'top': 1}."
    )


async def test_web_search_is_never_retried(ask, open_responder, model):
    responder = await open_responder(settings={"web_search": True})
    model.enqueue_replies(
        *build_delegation_steps("researcher"),
        build_tool_call("search_web"),
        ScriptedFailure(529),
        build_tool_call("search_web"),
    )

    answer = await ask("What are the visiting hours?", via=responder)

    assert sum("web_search" in recorded.tools for recorded in model.requests) == 1
    assert answer.reply.endswith("`search_web` failed, so this reply may be incomplete.")


async def test_reply_reports_failed_tool(ask, open_responder, model):
    async def raise_tool_error(*_):
        raise ToolError("The rota is locked.")

    responder = await open_responder(
        extra=[Tool("rota", "The rota.", NoArguments, raise_tool_error, read_only=True)]
    )
    model.enqueue_replies(*build_delegation_steps("researcher"), build_tool_call("rota"))

    answer = await ask("What are the visiting hours?", via=responder)

    assert "10:00 to 20:00" in answer.reply
    assert "`rota` failed" in answer.reply
    assert model.requests[3].blocks[-1]["is_error"]


async def test_truncates_long_tool_result(ask, open_responder, model):
    async def return_long_result(*_):
        return "The rota is long. " * 2000

    responder = await open_responder(
        extra=[Tool("rota", "The rota.", NoArguments, return_long_result, read_only=True)]
    )
    model.enqueue_replies(*build_delegation_steps("researcher"), build_tool_call("rota"))

    await ask("Is the rota long?", via=responder)

    [result] = model.requests[3].find_data_blocks("tool")
    assert len(result.text) < 6100
    assert "cut off" in result.text


async def test_a_personal_result_marks_the_outcome(ask, model):
    answer = await ask("When is my next appointment?", private=True)
    assert answer.personal
    assert "Your next appointment" in answer.reply

    model.requests.clear()
    assert not (await ask("When is my next appointment?")).personal
    assert not any(
        "look_up_appointment" in json.dumps(recorded.body) for recorded in model.requests
    )


async def test_distinguishes_tools_whose_names_crewai_normalizes_alike(ask, open_responder, model):
    def build_tool(name):
        async def return_name(*_):
            return f"Called {name}."

        return Tool(name, "The rota.", NoArguments, return_name, read_only=True)

    responder = await open_responder(extra=[build_tool("night_rota"), build_tool("night-rota")])
    model.enqueue_replies(*build_delegation_steps("researcher"), build_tool_call("night-rota"))

    await ask("Who works nights?", via=responder)

    assert model.requests[3].find_data_blocks("tool")[0].text == "Called night-rota."


async def test_task_receives_description_and_earlier_output_without_interpolation(ask, model):
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_plan_reply("analysis", "researcher", ("analyst", "Explain {name} and {tools}.")),
        "Use {id} and {tool_names}.",
    )

    await ask("What are the visiting hours?")

    analyst = model.requests[3]
    assert analyst.find_data_blocks("task")[0].text == "Explain {name} and { tools }."
    [note] = analyst.find_data_blocks("note")
    assert (note.labels["by"], note.text) == ("researcher", "Use {id} and { tool_names }.")
    assert "cited answer to this task" in analyst.text


async def test_outcome_has_stop_cause_and_passages_but_does_not_serialize_them(ask, model):
    model.enqueue_replies(ScriptedFailure(401))

    outcome = await ask("What are the visiting hours?")

    assert outcome.stop_cause == "model_down"
    assert outcome.retrieved_passages
    assert not {"stop_cause", "retrieved_passages"} & outcome.model_dump().keys()
