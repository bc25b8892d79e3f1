"""One metered call to the Messages API, at Anthropic, on Bedrock or on a local server."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import anthropic
import genai_prices
from anthropic.types import Message, MessageParam, ToolUnionParam
from opentelemetry import trace
from pydantic import BaseModel
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from crew.llm.api_errors import (
    BrokenStreamError,
    compute_backoff_seconds,
    is_possible_schema_failure,
    is_transient_error,
    translate_error,
)
from crew.llm.budget import RequestBudget
from crew.llm.daily_budget import DailyBudget
from crew.llm.endpoints import create_sdk_client, require_stream_decoder
from crew.llm.prices import DOLLARS_PER_SEARCH, compute_cost
from crew.llm.prompts import Prompt
from crew.llm.tokens import count_tokens
from crew.outcomes import Usage
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings
from crew.stop_causes import RequestAbortedError

logger = logging.getLogger(__name__)
tracer = trace.get_tracer(__name__)

MAX_ATTEMPTS = 3
MIN_OUTPUT_TOKENS = 256
# The estimate must be an upper bound, and code and numbers use more tokens than prose.
ESTIMATE_MARGIN = 1.2
TOKENS_PER_IMAGE = 4800
TOKENS_PER_SEARCH = 12_000
TOKENS_FOR_TOOL_USE = 500
# An allowance for the instructions that the API adds when citations are enabled.
TOKENS_FOR_CITATIONS = 700
OUTPUT_TOOL_NAME = "submit_output"


@dataclass
class ModelCall:
    model: str
    prompt: Prompt
    messages: list[MessageParam]
    tools: Sequence[ToolUnionParam] = field(default=())
    disable_parallel_tool_use: bool = False
    searches_web: bool = False
    """Disables retries, because each search is billed."""
    output_type: type[BaseModel] | None = None
    """The type of `ModelReply.output`. A call that sets it has no `tools`."""
    check_output: Callable[[Any], None] | None = None
    """Raises `ValueError`, with a message for the model, if a valid `output_type` is unusable."""
    contains_user_text: bool = True
    """If False, an error may include the provider's message, which can quote the request."""


class ModelClient:
    def __init__(
        self,
        settings: ModelSettings,
        anthropic_settings: AnthropicSettings,
        limits: LimitSettings,
        daily_budget: DailyBudget,
    ) -> None:
        self._settings = settings
        self.supports_output_format = settings.is_claude
        """If False, `ModelCall.output_type` is requested as a call of `OUTPUT_TOOL_NAME`."""
        self._limits = limits
        self._signs_requests = settings.provider == "bedrock" and not anthropic_settings.api_key
        self._daily_budget = daily_budget
        self._cached_max_costs = lru_cache(maxsize=1024)(self._compute_max_costs)
        # Half of `limits.seconds` leaves time for one retry.
        self._response_timeout_seconds = limits.seconds / 2
        models = {settings.direct_model_id, settings.crew_model_id}
        for model in models:
            self._cached_max_costs(model, 1)  # Fails at startup if the price is unknown.
        # At its debug level the SDK logs whole requests.
        logging.getLogger("anthropic").setLevel(logging.WARNING)
        self._sdk_clients = {
            model: create_sdk_client(
                model, settings, anthropic_settings, self._response_timeout_seconds
            )
            for model in models
        }

    async def close(self) -> None:
        for sdk_client in self._sdk_clients.values():
            await sdk_client.close()

    async def generate_text(
        self, model: str, prompt: Prompt, text: str, *, contains_user_text: bool = True
    ) -> str:
        """Make one call without tools, under its own budget. Raises `RequestAbortedError`."""
        budget = RequestBudget(self._limits)
        call = ModelCall(
            model,
            prompt,
            [{"role": "user", "content": text}],
            contains_user_text=contains_user_text,
        )
        async with budget.enforce_deadline():
            message = await self.create_message(call, budget)
        return "".join(block.text for block in message.content if block.type == "text").strip()

    async def create_message(self, call: ModelCall, budget: RequestBudget) -> Message:
        """Consume one step of `budget`. Raises only `RequestAbortedError`."""
        require_stream_decoder(self._sdk_clients[call.model])
        budget.consume_step()

        def is_retryable(error: BaseException) -> bool:
            has_bedrock_schema = bool(call.output_type) and self._settings.provider == "bedrock"
            return is_transient_error(error) or (
                has_bedrock_schema and is_possible_schema_failure(error)
            )

        def is_retry_exhausted(state: RetryCallState) -> bool:
            attempts = 1 if call.searches_web else MAX_ATTEMPTS
            return state.attempt_number >= attempts or state.upcoming_sleep >= budget.seconds_left

        # The SDK's retries skip streams, retry a spend limit error and ignore the deadline.
        retrying = AsyncRetrying(
            retry=retry_if_exception(is_retryable),
            wait=compute_backoff_seconds,
            stop=is_retry_exhausted,
            reraise=True,
        )
        try:
            message: Message = await retrying(self._attempt_call, call, budget)
        except (anthropic.AnthropicError, BrokenStreamError, TimeoutError) as error:
            abort_error = translate_error(
                error, include_provider_message=not call.contains_user_text
            )
            logger.warning("The model failed: %s", abort_error)
            raise abort_error from None
        return message

    async def _attempt_call(self, call: ModelCall, budget: RequestBudget) -> Message:
        fit_call = partial(self._fit_call_to_budget, call, budget)
        async with (
            budget.reserve_dollars(fit_call) as (max_tokens, max_cost),
            self._daily_budget.reserve_cost(max_cost),
        ):
            # An error's own text may quote the request, so only its type is recorded.
            with tracer.start_as_current_span(
                f"chat {call.model}", record_exception=False, set_status_on_exception=False
            ) as span:
                span.set_attributes(
                    {
                        "gen_ai.operation.name": "chat",
                        "gen_ai.provider.name": self._settings.provider,
                        "gen_ai.request.model": call.model,
                        "gen_ai.request.max_tokens": max_tokens,
                        "deskcrew.prompt": call.prompt.version,
                    }
                )
                try:
                    return await self._stream_message(call, max_tokens, budget)
                except BaseException as error:
                    span.set_status(trace.StatusCode.ERROR)
                    span.set_attribute("error.type", type(error).__name__)
                    raise

    async def _stream_message(
        self, call: ModelCall, max_tokens: int, budget: RequestBudget
    ) -> Message:
        message = None
        try:
            async with AsyncExitStack() as stack:
                parameters = self._build_parameters(call, max_tokens)
                manager = self._sdk_clients[call.model].messages.stream(**parameters)
                # Only the wait for the response headers: a healthy stream can pause for longer.
                async with asyncio.timeout(self._response_timeout_seconds):
                    with self._translate_signing_errors():
                        stream = await stack.enter_async_context(manager)
                async for event in stream:
                    # The SDK yields events that precede `message_start`, when there is no snapshot.
                    if message is not None or event.type == "message_start":
                        message = stream.current_message_snapshot
        except (RuntimeError, ValueError, LookupError, AttributeError, TypeError) as error:
            # The SDK raises these for out-of-order events and for tool input that is not JSON.
            raise BrokenStreamError(type(error).__name__) from None
        finally:
            if message is not None:
                await self._record_usage(call, message, budget)
        if message is None or message.stop_reason is None:
            raise BrokenStreamError("no stop reason")
        return message

    @contextmanager
    def _translate_signing_errors(self) -> Iterator[None]:
        """Signing with AWS credentials raises botocore's exceptions or a `RuntimeError`."""
        try:
            yield
        except Exception as error:
            if self._signs_requests and not isinstance(error, anthropic.AnthropicError):
                raise anthropic.CredentialsError(type(error).__name__) from None
            raise

    def _build_parameters(self, call: ModelCall, max_tokens: int) -> dict[str, Any]:
        # The tools and system prompt contain no request data, so they are a cacheable prefix.
        system = {"type": "text", "text": call.prompt.text, "cache_control": {"type": "ephemeral"}}
        parameters: dict[str, Any] = {
            "model": call.model,
            "max_tokens": max_tokens,
            "system": [system],
            "messages": call.messages,
        }
        tools, output_config = call.tools, dict[str, object]()
        if call.output_type and self.supports_output_format:
            schema = anthropic.transform_schema(call.output_type)
            output_config["format"] = {"type": "json_schema", "schema": schema}
        elif call.output_type:
            schema = call.output_type.model_json_schema()
            description = "Submits your result. Always reply by calling it."
            tools = [{"name": OUTPUT_TOOL_NAME, "description": description, "input_schema": schema}]
        if tools:
            parameters["tools"] = tools
        if tools and (call.disable_parallel_tool_use or call.output_type):
            parameters["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
        if self._settings.effort != "unset" and self._settings.is_claude:
            output_config["effort"] = self._settings.effort
        if output_config:
            parameters["output_config"] = output_config
        return parameters

    def _fit_call_to_budget(self, call: ModelCall, budget: RequestBudget) -> tuple[int, float]:
        """Return the `max_tokens` that `budget` allows, and the call's maximum cost in dollars."""
        schemas = [anthropic.transform_schema(call.output_type)] if call.output_type else call.tools
        tokens = _estimate_tokens([call.prompt.text, call.messages, schemas])
        tokens += bool(schemas) * TOKENS_FOR_TOOL_USE + call.searches_web * TOKENS_PER_SEARCH
        tokens += call.prompt.uses_native_citations * TOKENS_FOR_CITATIONS
        max_tokens = self._settings.max_tokens
        input_cost, output_cost = self._cached_max_costs(call.model, math.ceil(tokens / 250) * 250)
        input_cost += call.searches_web * DOLLARS_PER_SEARCH
        if input_cost + output_cost <= budget.dollars_left:
            return max_tokens, input_cost + output_cost
        affordable_tokens = (
            int(max_tokens * (budget.dollars_left - input_cost) / output_cost) if output_cost else 0
        )
        if affordable_tokens < MIN_OUTPUT_TOKENS:
            raise RequestAbortedError("dollars")
        return affordable_tokens, budget.dollars_left

    async def _record_usage(self, call: ModelCall, message: Message, budget: RequestBudget) -> None:
        usage = message.usage
        cache_read_tokens = usage.cache_read_input_tokens or 0
        cache_write_tokens = usage.cache_creation_input_tokens or 0
        input_tokens, output_tokens = (
            usage.input_tokens + cache_read_tokens + cache_write_tokens,
            usage.output_tokens,
        )
        searches = usage.server_tool_use.web_search_requests if usage.server_tool_use else 0
        if message.stop_reason is None:
            # A broken or cancelled stream is billed, but its final count never arrives.
            output_tokens = max(
                output_tokens, _estimate_tokens([b.to_dict() for b in message.content])
            )
            searches = call.searches_web
        dollars = searches * DOLLARS_PER_SEARCH + self._compute_cost(
            call.model,
            input_tokens=input_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            output_tokens=output_tokens,
        )
        budget.record_usage(
            Usage(
                model_calls=1,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
                dollars=dollars,
            )
        )
        trace.get_current_span().set_attributes(
            {
                "gen_ai.usage.input_tokens": input_tokens,
                "gen_ai.usage.cache_read.input_tokens": cache_read_tokens,
                "gen_ai.usage.output_tokens": output_tokens,
                "gen_ai.response.finish_reasons": [message.stop_reason or "error"],
                "deskcrew.dollars": dollars,
            }
        )
        await self._daily_budget.record_cost(dollars)

    def _compute_max_costs(self, model: str, tokens: int) -> tuple[float, float]:
        """Return the cost in dollars of `tokens` input tokens, and of `max_tokens` of output."""
        input_cost = self._compute_cost(model, input_tokens=tokens)
        total_cost = self._compute_cost(
            model, input_tokens=tokens, output_tokens=self._settings.max_tokens
        )
        return input_cost, total_cost - input_cost

    def _compute_cost(self, model: str, **tokens: int) -> float:
        return compute_cost(genai_prices.Usage(**tokens), model, self._settings)


def _estimate_tokens(part: object) -> int:
    """Apply `count_tokens` recursively to a part of a request, with a safety margin."""
    if isinstance(part, dict):
        is_image = part.get("type") == "image"
        return (
            TOKENS_PER_IMAGE if is_image else len(part) * 2 + _estimate_tokens(list(part.values()))
        )
    if isinstance(part, list | tuple):
        return sum(map(_estimate_tokens, part))
    return math.ceil(count_tokens(str(part)) * ESTIMATE_MARGIN)
