"""The CrewAI Flow: route the request, draft an answer directly or with a crew, and verify it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from crewai.flow.flow import Flow, FlowState, listen, router, start
from opentelemetry import trace
from pydantic import PrivateAttr

from crew.agents.crewai_setup import NoFlowMemoryMixin
from crew.agents.supervisor import Supervisor
from crew.llm.client import ModelClient
from crew.outcomes import Answer, Outcome
from crew.pipeline.context import RequestContext
from crew.pipeline.direct_answer import DirectAnswerer
from crew.pipeline.draft_validation import Rejection, ReviewResult, append_notice, validate_draft
from crew.pipeline.fallback import format_stop_message
from crew.stop_causes import RequestAbortedError, StopCause
from crew.verifier.verifier import SentenceVerdict

tracer = trace.get_tracer(__name__)

Route = Literal["routine", "complex"]
_LIMIT_CAUSES: tuple[StopCause, ...] = ("steps", "dollars", "seconds", "cap_reached")


class AnswerState(FlowState):
    """When the flow ends, `outcome` or `stop_cause` is set. Both are for a partial answer."""

    route: Route = "routine"
    draft: str = ""
    outcome: Outcome | None = None
    stop_cause: StopCause | None = None


class AnswerFlow(NoFlowMemoryMixin, Flow[AnswerState]):
    """Answers one request. Its collaborators are not in the state, which CrewAI deep-copies."""

    _request_context: RequestContext = PrivateAttr()
    _supervisor: Supervisor = PrivateAttr()
    _direct_answerer: DirectAnswerer = PrivateAttr()

    @start()
    async def classify_request(self) -> None:
        with tracer.start_as_current_span("route") as span:
            self.state.route = "complex" if await self._is_crew_required() else "routine"
            span.set_attribute("deskcrew.route", self.state.route)

    @router(classify_request)
    async def route_request(self) -> Literal["routine", "complex"]:
        route: Route = self.state.route
        return route

    @router("routine")
    async def draft_direct_answer(self) -> Literal["drafted", "complex", "finished"]:
        async with self._capture_stop_cause():
            draft = await self._direct_answerer.write_draft(
                self._supervisor.list_capabilities(),
                self._supervisor.attachments.format_file_list(),
            )
            if draft is None:
                self.state.route = "complex"
                return "complex"
            self.state.draft = draft
            return "drafted"
        return "finished"

    @router("complex")
    async def run_crew(self) -> Literal["drafted", "finished"]:
        async with self._capture_stop_cause():
            result = await self._supervisor.execute_request(
                is_single_action=self._direct_answerer.is_single_action
            )
            if isinstance(result, str):
                self.state.draft = result
                return "drafted"
            self.state.outcome = result
        if self.state.stop_cause in _LIMIT_CAUSES:
            self.state.draft = self._supervisor.join_notes()
        return "drafted" if self.state.draft else "finished"

    @listen("drafted")
    async def verify_draft(self) -> None:
        """A rejected draft gets one correction. The checks in code run even after a limit."""
        state = self.state
        results = [await self._validate_draft()]
        if isinstance(rejection := results[0], Rejection) and not state.stop_cause:
            async with self._capture_stop_cause():
                state.draft = await self._correct_draft(rejection.problems)
            if not state.stop_cause:
                results.append(await self._validate_draft())
        if state.stop_cause:
            await self._set_partial_outcome(results[0], state.stop_cause)
        elif not isinstance(results[-1], Rejection):
            state.outcome = results[-1]
        else:
            await self._set_incomplete_outcome(results)

    async def _is_crew_required(self) -> bool:
        context = self._request_context
        if context.request.after or context.request.new_uploads:
            return True
        return bool(context.request.uploads) and await context.services.run_in_thread(
            self._supervisor.attachments.has_matching_sentence
        )

    async def _validate_draft(self) -> Outcome | Rejection:
        return await validate_draft(self._request_context, self.state.draft, self._review_sentences)

    async def _review_sentences(self, sentences: Sequence[SentenceVerdict]) -> ReviewResult:
        """Return an empty result if the reviewer fails, so that `sentences` are unsupported."""
        context = self._request_context
        if self.state.route == "complex":
            await context.report_progress("checking")
        try:
            async with context.budget.enforce_deadline():
                return await self._supervisor.review_sentences(self.state.draft, sentences)
        except RequestAbortedError as error:
            trace.get_current_span().set_attribute("deskcrew.review_stopped", error.cause)
            return ReviewResult()

    async def _correct_draft(self, problems: tuple[str, ...]) -> str:
        self._request_context.budget.exempt_next_step()
        if self.state.route == "complex":
            return await self._supervisor.correct_draft(self.state.draft, problems)
        return await self._direct_answerer.correct_draft(problems)

    async def _set_partial_outcome(self, result: Outcome | Rejection, cause: StopCause) -> None:
        """Keep the verified part of `result`, followed by the message for `cause`."""
        if isinstance(result, Rejection):
            answer = (
                result.partial_answer
                if result.is_main_answer_kept or cause in _LIMIT_CAUSES
                else None
            )
        else:
            answer = result if isinstance(result, Answer) else None
        if answer:
            message = await format_stop_message(self._request_context, cause)
            self.state.outcome = append_notice(answer, message)

    async def _set_incomplete_outcome(self, results: Sequence[Outcome | Rejection]) -> None:
        """Use the last of `results` whose main answer is verified, or stop as `unverified`."""
        for result in reversed(results):
            if (
                isinstance(result, Rejection)
                and result.partial_answer
                and result.is_main_answer_kept
            ):
                message = await self._request_context.get_message("incomplete")
                self.state.outcome = append_notice(result.partial_answer, message)
                return
        self.state.stop_cause = "unverified"

    @asynccontextmanager
    async def _capture_stop_cause(self) -> AsyncIterator[None]:
        """Enforce the deadline, and store a `RequestAbortedError` in `state.stop_cause`."""
        try:
            async with self._request_context.budget.enforce_deadline():
                yield
        except RequestAbortedError as error:
            self.state.stop_cause = error.cause


async def run_answer_flow(
    context: RequestContext, supervisor: Supervisor, client: ModelClient
) -> AnswerState:
    flow = AnswerFlow(tracing=False, suppress_flow_events=True)
    flow._request_context = context
    flow._supervisor = supervisor
    flow._direct_answerer = DirectAnswerer(context, client)
    await flow.kickoff_async()
    state: AnswerState = flow.state
    return state
