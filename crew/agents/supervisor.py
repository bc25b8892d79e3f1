"""Plans one complex request and runs the plan as a crew of specialists."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile
from typing import Any

from anthropic.types import ContentBlockParam

from crew.agents.proposal_tools import build_proposal_tools
from crew.agents.runner import CrewRunner
from crew.agents.specs import AgentSpec, AgentTool, MessageContent, TaskSpec
from crew.agents.task_definitions import (
    CORRECTION_TASK,
    DRAFT_TASK,
    GOALS,
    PLAN_TASK,
    REVIEW_TASK,
    STEP_TASKS,
    TRANSCRIPTION_TASK,
    HandOver,
    Review,
    TaskDefinition,
)
from crew.agents.toolsets import AgentToolsets
from crew.i18n.markup import truncate_to_line
from crew.llm.prompts import wrap_untrusted_text
from crew.masking import mask_text
from crew.outcomes import NoAnswer, Outcome, Proposal
from crew.pipeline.attachments import Attachments
from crew.pipeline.context import RequestContext
from crew.pipeline.draft_validation import ReviewResult, build_signal_outcome, parse_signal
from crew.pipeline.evidence import format_evidence
from crew.pipeline.input_checks import build_escalation, moderate_attachments
from crew.plans import Plan, Specialist, Step
from crew.request import ActionResult
from crew.stop_causes import RequestAbortedError
from crew.tools.tool import Tool
from crew.verifier.verifier import SentenceVerdict

# Their result is the request's outcome, so no later step runs in the same crew.
_TERMINAL_SPECIALISTS = ("action_taker", "escalation")
_REQUESTED_ACTION = Step(specialist="action_taker", task="The action that the request asks for.")


class Supervisor:
    def __init__(self, context: RequestContext, runner: CrewRunner) -> None:
        self._context = context
        self._runner = runner
        self.attachments = Attachments(context)
        self._toolsets = AgentToolsets(context, runner.client, self.attachments)
        self.table_analysis = self._toolsets.table_analysis
        self._notes: dict[int, str] = {}
        """The reply of each finished specialist, by step index."""

    def list_capabilities(self) -> list[str]:
        return self._toolsets.list_capabilities()

    async def create_plan(self) -> Plan:
        plan: Plan = await self._run_task(self._build_plan_task())
        return plan

    async def read_screenshots(self) -> str:
        """Add the images' text to the evidence and return it masked, or "" if none is readable."""
        images = self.attachments.select_image_blocks()
        if not images:
            return ""
        try:
            text = await self._run_task(self._build_task(TRANSCRIPTION_TASK, images=images))
        except RequestAbortedError as error:
            if error.cause not in ("rejected", "refusal", "too_long", "malformed"):
                raise
            text = ""
        return self.attachments.record_transcript(text)

    async def execute_request(self, *, is_single_action: bool = False) -> str | Outcome:
        """Return a draft to verify, or an outcome that needs no verification.

        With `is_single_action`, the action-taker starts without waiting for the plan.
        """
        context, request = self._context, self._context.request
        await context.report_progress("planning")
        transcript = await self.read_screenshots()
        if request.has_new_image and (
            outcome := await moderate_attachments(context, (), transcript)
        ):
            return outcome
        await context.services.run_in_thread(self.attachments.add_initial_evidence, transcript)
        if request.after:
            steps = await self._resume_after_action(request.after)
        elif is_single_action and self._toolsets.list_action_tools():
            tasks = self._build_plan_task(), self._build_step_task([_REQUESTED_ACTION], 0)
            plan, action_result = await self._runner.run_tasks(
                [replace(task, is_concurrent=True) for task in tasks], context.budget
            )
            steps = plan.steps
            # The routine call saw documents, so only the planner can confirm the action.
            if [step.specialist for step in steps] == ["action_taker"]:
                return await self._build_action_outcome(action_result)
        else:
            steps = (await self.create_plan()).steps
        # An upload from an earlier message is moderated only if the plan reads it.
        reads_old_uploads = not request.new_uploads and any(s.specialist == "reader" for s in steps)
        if reads_old_uploads and (
            outcome := await moderate_attachments(context, request.uploads, transcript)
        ):
            return outcome
        return await self._execute_steps(steps) if steps else await self._write_draft(DRAFT_TASK)

    async def review_sentences(
        self, draft: str, sentences: Sequence[SentenceVerdict]
    ) -> ReviewResult:
        """Have the reviewer judge all `sentences` in one call, outside `limits.steps`."""
        context = self._context
        cited_numbers = {number for sentence in sentences for number in sentence.cites}
        sentences_by_id = dict(enumerate(sentences, 1))
        blocks = (
            format_evidence(e for e in context.evidence.entries if e.number in cited_numbers),
            wrap_untrusted_text("draft", draft),
            *(
                wrap_untrusted_text(
                    "sentence", sentence.text, id=id_, cites=", ".join(map(str, sentence.cites))
                )
                for id_, sentence in sentences_by_id.items()
            ),
        )
        context.budget.exempt_next_step()
        review: Review
        [review] = await self._runner.run_tasks(
            [self._build_task(REVIEW_TASK, blocks)], context.budget, is_review=True
        )
        return ReviewResult(
            supported=[s for id_, s in sentences_by_id.items() if id_ in review.supported_ids],
            essential=[s for id_, s in sentences_by_id.items() if id_ in review.essential_ids],
        )

    async def correct_draft(self, draft: str, problems: tuple[str, ...]) -> str:
        return await self._write_draft(
            CORRECTION_TASK,
            wrap_untrusted_text("draft", draft),
            wrap_untrusted_text("problems", "\n".join(problems)),
        )

    def join_notes(self) -> str:
        """Return the finished specialists' answers in step order, without signal words."""
        notes = dict.fromkeys(self._notes[index] for index in sorted(self._notes))
        return "\n\n".join(note for note in notes if not parse_signal(note)[0])

    async def _execute_steps(self, steps: Sequence[Step]) -> str | Outcome:
        """Run `steps`, up to the first terminal one, as one crew with a task for each."""
        leading = list(takewhile(lambda step: step.specialist not in _TERMINAL_SPECIALISTS, steps))
        concurrent = leading[:1] + [step for step in leading[1:] if step.is_independent]
        dependent = [step for step in leading[1:] if not step.is_independent]
        steps = [*concurrent, *dependent, *steps[len(leading) :]]
        tasks = [
            replace(
                self._build_step_task(steps, index),
                is_concurrent=len(concurrent) > 1 and index < len(concurrent),
                on_result=partial(self._notes.__setitem__, index) if index < len(leading) else None,
            )
            for index in range(min(len(leading) + 1, len(steps)))
        ]
        results = await self._runner.run_tasks(tasks, self._context.budget)
        if leading and self._has_unresolved_ambiguity():
            # `add_table_notices` replaces this with a question about the ambiguous number.
            return NoAnswer(reply="")
        match steps[len(tasks) - 1].specialist:
            case "escalation":
                return await self._build_escalation_outcome(results[-1])
            case "action_taker":
                return await self._build_action_outcome(results[-1])
            case _:
                return self.join_notes() or str(results[-1])

    def _build_plan_task(self) -> TaskSpec:
        """The planner sees no evidence, so that a document cannot inject an action."""
        tools_by_specialist: dict[Specialist, Sequence[AgentTool | Tool]] = {
            **self._toolsets.tools_by_specialist
        }
        if action_tools := self._toolsets.list_action_tools():
            tools_by_specialist["action_taker"] = action_tools
        tools_by_specialist["escalation"] = ()

        def require_available_specialists(plan: Plan) -> None:
            if missing := {step.specialist for step in plan.steps} - tools_by_specialist.keys():
                raise ValueError(f"Not available here: {', '.join(sorted(missing))}.")

        listing = "\n".join(
            f"{specialist}:"
            + "".join(
                f"\n- {tool.name}: {truncate_to_line(tool.description, 160)}" for tool in tools
            )
            for specialist, tools in tools_by_specialist.items()
        )
        blocks = (wrap_untrusted_text("specialists", listing), self.attachments.format_file_list())
        return replace(
            self._build_task(PLAN_TASK, blocks), check_output=require_available_specialists
        )

    def _build_step_task(self, steps: Sequence[Step], index: int) -> TaskSpec:
        step = steps[index]
        if step.specialist == "action_taker":
            action_tools = self._toolsets.list_action_tools()
            tools = build_proposal_tools(self._context, action_tools, steps[index + 1 :])
        else:
            tools = self._toolsets.tools_by_specialist.get(step.specialist, [])
        definition = STEP_TASKS[step.specialist]
        return TaskSpec(
            self._build_agent_spec(definition, tools),
            f"{definition.description}\n{wrap_untrusted_text('task', step.task)}",
            definition.expected_output,
            partial(self._start_step, steps, index),
            definition.output_type,
        )

    async def _start_step(self, steps: Sequence[Step], index: int, task_prompt: str) -> str | None:
        """Report progress and return the step's message, or None to skip the step."""
        if index and self._has_unresolved_ambiguity():
            return None
        specialist = steps[index].specialist
        await self._context.report_progress(
            "working", step=index + 1, steps=len(steps), specialist=specialist.replace("_", "-")
        )
        blocks = () if specialist == "escalation" else self._build_evidence_blocks()
        return self._context.build_user_message(*blocks, task_prompt)

    def _has_unresolved_ambiguity(self) -> bool:
        return bool(self.table_analysis.ambiguity) and not self.table_analysis.has_result

    async def _write_draft(self, definition: TaskDefinition, *blocks: str) -> str:
        task = self._build_task(definition, (*self._build_evidence_blocks(), *blocks))
        return str(await self._run_task(task))

    async def _build_action_outcome(self, result: Proposal | str) -> Outcome:
        if isinstance(result, Proposal):
            return result
        # The agent's own text is never displayed: it could claim that the action has run.
        outcome = await build_signal_outcome(self._context, result)
        if outcome is None or isinstance(outcome, NoAnswer):
            raise RequestAbortedError("unverified")
        return outcome

    async def _build_escalation_outcome(self, hand_over: HandOver) -> Outcome:
        reply = await self._context.get_message("escalated")
        return build_escalation(
            self._context, reply, "The request needs a person", summary=mask_text(hand_over.summary)
        )

    async def _resume_after_action(self, action: ActionResult) -> Sequence[Step]:
        """Add the action's result to the evidence, and return the remaining steps, masked."""
        context = self._context
        context.personal = action.resume_state.personal or any(
            tool.personal
            for tool in context.services.tool_registry.tools
            if tool.name == action.tool
        )
        await self._toolsets.record_result(action.tool, action.result)
        return [
            step.model_copy(update={"task": context.masker.mask_text(step.task)})
            for step in action.resume_state.steps
        ]

    def _build_evidence_blocks(self) -> tuple[str, str]:
        today = wrap_untrusted_text("today", f"{datetime.now(UTC):%A %d %B %Y} (UTC)")
        return format_evidence(self._context.evidence.entries), today

    def _build_agent_spec(self, task: TaskDefinition, tools: Sequence[AgentTool]) -> AgentSpec:
        services = self._context.services
        return AgentSpec(
            role=task.role.replace("_", "-"),
            goal=GOALS[task.role],
            prompt=services.prompts.build_prompt("data", *task.prompt_names),
            model=services.model.crew_model_id,
            tools=tools,
        )

    async def _run_task(self, task: TaskSpec) -> Any:
        """Run a crew with only `task`, and return its result."""
        [result] = await self._runner.run_tasks([task], self._context.budget)
        return result

    def _build_task(
        self,
        definition: TaskDefinition,
        blocks: Sequence[str] = (),
        *,
        images: Sequence[ContentBlockParam] = (),
    ) -> TaskSpec:
        """Build a task without tools, whose message starts with `images` and `blocks`."""

        async def build_message(task_prompt: str) -> MessageContent:
            text = self._context.build_user_message(*blocks, task_prompt)
            return [*images, {"type": "text", "text": text}] if images else text

        return TaskSpec(
            self._build_agent_spec(definition, ()),
            definition.description,
            definition.expected_output,
            build_message,
            definition.output_type,
        )
