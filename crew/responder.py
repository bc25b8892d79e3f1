"""The package's entry point: turns a `Request` into an `Outcome` that is safe to display.

CrewAI and the Anthropic SDK take seconds to import, so they are imported inside functions, and
only if a model is configured.
"""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from opentelemetry import trace
from redis.asyncio import Redis

from crew.errors import CrewSetupError
from crew.llm.daily_budget import DailyBudget
from crew.llm.prompts import wrap_untrusted_text
from crew.llm.tokens import truncate_middle
from crew.masking import mask_text
from crew.moderation.settings import ModerationSettings
from crew.outcomes import Answer, Escalation, NoAnswer, Outcome
from crew.pipeline.context import ProgressCallback, RequestContext
from crew.pipeline.fallback import build_fallback_outcome, format_stop_message
from crew.pipeline.input_checks import check_input, moderate_attachments
from crew.pipeline.plan_preview import NO_MODEL_STEPS, format_steps
from crew.pipeline.services import CrewServices
from crew.pipeline.table_notices import add_table_notices
from crew.request import Request
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings, VoiceSettings
from crew.stop_causes import RequestAbortedError
from crew.tools.registry import ToolRegistry
from crew.verifier.settings import VerifierSettings
from knowledge.knowledge_base import KnowledgeBase
from knowledge.results import Turn

if TYPE_CHECKING:
    from crew.agents.runner import CrewRunner
    from crew.agents.supervisor import Supervisor


class Responder:
    """Bound to one event loop. Handles any number of concurrent requests."""

    def __init__(
        self,
        *,
        knowledge_base: KnowledgeBase,
        tool_registry: ToolRegistry,
        model: ModelSettings,
        anthropic: AnthropicSettings,
        limits: LimitSettings,
        voice: VoiceSettings,
        gate: ModerationSettings,
        verifier: VerifierSettings,
        redis: Redis | None,
    ) -> None:
        if model.provider == "local" and anthropic.base_url is None:
            raise CrewSetupError('model.provider = "local" needs the server in ANTHROPIC_BASE_URL.')
        if model.provider == "bedrock" and not anthropic.api_key and not find_spec("botocore"):
            raise CrewSetupError(
                "Bedrock needs a Bedrock API key in ANTHROPIC_API_KEY. To use AWS credentials "
                "instead, install Deskcrew's `bedrock` extra."
            )
        self.has_model = model.provider != "anthropic" or anthropic.api_key is not None
        self._services = CrewServices(
            knowledge_base, tool_registry, model, limits, voice, gate, verifier
        )
        self._anthropic_settings = anthropic
        self._daily_budget = DailyBudget(redis, limits)
        self._runner: CrewRunner | None = None
        self._runner_lock = asyncio.Lock()
        self._exit_stack = AsyncExitStack()
        self._exit_stack.callback(self._services.close)
        self._exit_stack.push_async_callback(self._daily_budget.close)

    async def preload_dependencies(self) -> None:
        """Load the libraries and weights that the first request would otherwise wait for."""
        await self._ensure_runner()
        await self._services.run_in_thread(self._services.preload_dependencies)

    async def close(self) -> None:
        await self._exit_stack.aclose()

    async def answer_request(
        self, request: Request, on_progress: ProgressCallback | None = None
    ) -> Outcome:
        """A model failure is an outcome with `stop_cause`. A store failure raises `StoreError`."""
        runner = await self._ensure_runner()
        context = RequestContext(self._services, request, on_progress)
        outcome = await check_input(context)
        if outcome is None:
            await context.retrieve_passages(add_evidence=runner is not None)
            outcome = await (
                _run_flow(context, runner) if runner else build_fallback_outcome(context)
            )
        return await context.finalize_outcome(outcome)

    async def preview_plan(self, request: Request) -> Outcome:
        """Return the plan for `request` without executing it."""
        runner = await self._ensure_runner()
        context = RequestContext(self._services, request)
        outcome = await check_input(context) or await _build_plan_outcome(context, runner)
        return await context.finalize_outcome(outcome)

    async def detect_emergency(self, request: Request) -> Escalation | None:
        """Run only the input checks, for a message that will not be answered."""
        outcome = await check_input(RequestContext(self._services, request))
        return outcome if isinstance(outcome, Escalation) and outcome.urgent else None

    async def moderate_uploads(self, request: Request) -> Outcome | None:
        """Run only the input checks, for uploads without a question. Images are transcribed."""
        runner = await self._ensure_runner()
        context = RequestContext(self._services, request)
        outcome = await check_input(context)
        if outcome is None and runner:
            # After a model failure, the images are moderated when a question refers to them.
            with suppress(RequestAbortedError):
                async with context.budget.enforce_deadline():
                    transcript = await _create_supervisor(context, runner).read_screenshots()
                    outcome = await moderate_attachments(context, (), transcript)
        return await context.finalize_outcome(outcome) if outcome else None

    async def summarize_conversation(
        self, summary: str, turns: Sequence[Turn], max_tokens: int
    ) -> str:
        """Return a masked summary. Without a working model, it is the user's turns, truncated."""

        def mask_conversation() -> tuple[str, list[Turn]]:
            return mask_text(summary), [
                Turn(role=turn.role, text=mask_text(turn.text)) for turn in turns
            ]

        summary, turns = await self._services.run_in_thread(mask_conversation)
        if runner := await self._ensure_runner():
            blocks = [
                wrap_untrusted_text("summary", summary),
                *(wrap_untrusted_text("turn", turn.text, role=turn.role) for turn in turns),
                f"Use at most {max_tokens // 2} words.",
            ]
            model = self._services.model.direct_model_id
            prompt = self._services.prompts.build_prompt("data", "summary")
            with suppress(RequestAbortedError):
                if text := await runner.client.generate_text(model, prompt, "\n".join(blocks)):
                    return truncate_middle(text, max_tokens)
        user_texts = [summary, *(turn.text for turn in turns if turn.role == "user")]
        return truncate_middle("\n".join(filter(None, user_texts)), max_tokens)

    async def check_model(self) -> str:
        """Call each configured model once and return a status line, or raise `CrewSetupError`."""
        runner = await self._ensure_runner()
        if runner is None:
            return "no model: answers are quotations. Set ANTHROPIC_API_KEY for written answers."
        settings, prompt = self._services.model, self._services.prompts.build_prompt("data")
        models = dict.fromkeys((settings.direct_model_id, settings.crew_model_id))
        for model in models:
            try:
                await runner.client.generate_text(
                    model, prompt, "Reply with the word OK.", contains_user_text=False
                )
            except RequestAbortedError as error:
                raise CrewSetupError(f"{model} does not answer: {error}") from None
        spent, cap = await self._daily_budget.get_spent_today(), self._services.limits.daily_dollars
        return f"{' and '.join(models)} ({settings.provider}); ${spent:.2f} of ${cap:g} spent today"

    async def _ensure_runner(self) -> CrewRunner | None:
        """Return None if no model is configured."""
        if self.has_model and self._runner is None:
            async with self._runner_lock:
                self._runner = self._runner or await asyncio.to_thread(self._create_runner)
        return self._runner

    def _create_runner(self) -> CrewRunner:
        """Blocking; call it in a worker thread."""
        from crew.agents.runner import CrewRunner
        from crew.llm.client import ModelClient

        import_module("crew.agents.flow")  # So that `_run_flow` does not block the event loop.
        model, limits = self._services.model, self._services.limits
        client = ModelClient(model, self._anthropic_settings, limits, self._daily_budget)
        self._exit_stack.push_async_callback(client.close)
        runner = CrewRunner(client, limits.crews)
        self._exit_stack.push_async_callback(runner.close)
        return runner


def _create_supervisor(context: RequestContext, runner: CrewRunner) -> Supervisor:
    from crew.agents.supervisor import Supervisor

    return Supervisor(context, runner)


async def _run_flow(context: RequestContext, runner: CrewRunner) -> Outcome:
    """Answer with the model, and fall back to quotations if it is aborted."""
    from crew.agents.flow import run_answer_flow

    supervisor = _create_supervisor(context, runner)
    state = await run_answer_flow(context, supervisor, runner.client)
    context.stop_cause = state.stop_cause or (None if state.outcome else "malformed")
    if context.stop_cause:
        trace.get_current_span().set_attribute("deskcrew.stopped", context.stop_cause)
    outcome = state.outcome or await build_fallback_outcome(context, context.stop_cause)
    return await add_table_notices(context, supervisor.table_analysis, outcome)


async def _build_plan_outcome(context: RequestContext, runner: CrewRunner | None) -> Outcome:
    kind, steps = "research", NO_MODEL_STEPS
    if runner:
        try:
            async with context.budget.enforce_deadline():
                plan = await _create_supervisor(context, runner).create_plan()
        except RequestAbortedError as error:
            context.stop_cause = error.cause
            return NoAnswer(reply=await format_stop_message(context, error.cause))
        kind, steps = plan.kind, format_steps(plan.steps)
    return Answer(reply=f"{await context.get_message('plan', kind=kind)}\n\n{steps}")
