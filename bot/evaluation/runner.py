"""Runs labeled questions through the real `Responder`, with a temporary index and no tools."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from bot.config.settings import Settings
from bot.container import open_container
from bot.errors import SetupError
from bot.evaluation.questions import LabeledQuestion
from bot.evaluation.report import Measure, QuestionResult, Report, compute_averages, find_failures
from bot.evaluation.scoring import is_expected_source, score_outcome
from crew.outcomes import Answer, Outcome
from crew.request import Request, Requester
from crew.responder import Responder
from crew.stop_causes import RequestAbortedError, StopCause
from knowledge.errors import KnowledgeError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import WeaviateSettings
from knowledge.sources.scope import Scope
from knowledge.sources.source import Source

if TYPE_CHECKING:
    from bot.evaluation.judge import FaithfulnessJudge

logger = logging.getLogger(__name__)

_MAX_CONCURRENT_QUESTIONS = 4
_MAX_REPORTED_DOCUMENTS = 10
# These fall back to quotations, which must not be scored as the model's answers.
_MODEL_UNAVAILABLE_CAUSES: tuple[StopCause, ...] = ("model_down", "rejected", "cap_reached")


@dataclass(frozen=True)
class Suite:
    collection: str
    sources: Sequence[Source]
    questions: Sequence[LabeledQuestion]
    notes: tuple[str, ...] = ()
    scope: Scope | None = None
    """Set if `sources` read the configured directory, which other collections may be nested in."""


async def evaluate_suite(
    settings: Settings,
    suite: Suite,
    thresholds: Mapping[Measure, float],
    on_result: Callable[[QuestionResult], None],
) -> Report:
    async with _open_evaluator(settings, suite.collection, suite.scope) as evaluator:
        index_notes = await asyncio.to_thread(evaluator.index_sources, suite.sources)
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_QUESTIONS)

        async def evaluate_with_semaphore(question: LabeledQuestion) -> QuestionResult:
            async with semaphore:
                result = await evaluator.evaluate_question(question)
            on_result(result)
            return result

        results = await asyncio.gather(*map(evaluate_with_semaphore, suite.questions))
    return Report(
        model=settings.policy.model.direct_model_id if evaluator.judge else None,
        judge=evaluator.judge.model if evaluator.judge else None,
        embedding_model=settings.policy.search.embedding_model,
        notes=(*suite.notes, *index_notes),
        measures=compute_averages(results),
        thresholds=dict(thresholds),
        failures=find_failures(results, thresholds),
        results=tuple(results),
    )


class _Evaluator:
    def __init__(
        self,
        knowledge_base: KnowledgeBase,
        responder: Responder,
        judge: FaithfulnessJudge | None,
        collection: str,
    ) -> None:
        self.judge = judge
        self._knowledge_base = knowledge_base
        self._responder = responder
        self._collection = collection
        self._documents: list[str] = []

    def index_sources(self, sources: Sequence[Source]) -> list[str]:
        """Return a note for each document that was not indexed, or only in part."""
        report = self._knowledge_base.index_collection(self._collection, sources)
        states = self._knowledge_base.list_documents(self._collection)
        self._documents = [state.name for state in states if state.passages]
        index_notes = [
            f"Not indexed: {failure.name}: {failure.reason}" for failure in report.failed
        ]
        index_notes += (
            f"Indexed in part: {warning.name}: {warning.reason}" for warning in report.warnings
        )
        if not self._documents:
            reported_notes = index_notes[:_MAX_REPORTED_DOCUMENTS]
            raise SetupError(
                "\n".join(["There is no readable document under docs/.", *reported_notes])
            )
        return index_notes

    async def evaluate_question(self, question: LabeledQuestion) -> QuestionResult:
        result = QuestionResult(
            **question.model_dump(include={"id", "question", "answerable", "sources"}),
            scores=score_outcome(question, None, ()),
        )
        if question.answerable and not any(
            is_expected_source(d, question) for d in self._documents
        ):
            return result.model_copy(update={"error": "None of its sources was indexed."})
        try:
            started_at = time.monotonic()
            outcome = await self._get_outcome(question)
            passages = outcome.retrieved_passages
            cited = outcome.citations if isinstance(outcome, Answer) else ()
            update = {
                "decision": outcome.decision,
                "reply": outcome.reply,
                "cited": tuple(dict.fromkeys(evidence.source for evidence in cited)),
                "retrieved": tuple(dict.fromkeys(passage.source for passage in passages)),
                "scores": score_outcome(question, outcome, passages),
                "seconds": round(time.monotonic() - started_at, 3),
                "dollars": outcome.usage.dollars,
            }
            result = result.model_copy(update=update)
            return await self._add_faithfulness_score(result, outcome)
        except (RequestAbortedError, KnowledgeError) as error:
            step = "judge" if result.decision else "answer"
            return result.model_copy(update={"error": f"Could not {step}: {error}"})
        except Exception as error:
            logger.exception("Question %s failed", question.id)
            return result.model_copy(update={"error": f"It failed with {type(error).__name__}."})

    async def _get_outcome(self, question: LabeledQuestion) -> Outcome:
        requester = Requester(
            id="cli:eval", member=True, private=True, collections=(self._collection,)
        )
        request = Request(
            id=question.id, asker=requester, question=question.question, history=question.history
        )
        outcome = await self._responder.answer_request(request)
        if (cause := outcome.stop_cause) and cause in _MODEL_UNAVAILABLE_CAUSES:
            raise RequestAbortedError(cause, f"the model was unavailable ({cause}).")
        return outcome

    async def _add_faithfulness_score(
        self, result: QuestionResult, outcome: Outcome
    ) -> QuestionResult:
        if self.judge is None or not isinstance(outcome, Answer):
            return result
        verdict, dollars = await self.judge.judge_answer(result.question, outcome)
        unsupported = tuple(
            statement.text for statement in verdict.statements if not statement.supported
        )
        scores = dict(result.scores)
        if verdict.statements:
            scores["faithfulness"] = 1 - len(unsupported) / len(verdict.statements)
        update = {"scores": scores, "unsupported": unsupported, "dollars": result.dollars + dollars}
        return result.model_copy(update=update)


@asynccontextmanager
async def _open_evaluator(
    settings: Settings, collection: str, scope: Scope | None
) -> AsyncIterator[_Evaluator]:
    """The responder has no tools, web search or Redis, so it has no side effects."""
    model = settings.policy.model.model_copy(update={"web_search": False})
    settings = replace(settings, policy=settings.policy.model_copy(update={"model": model}))
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="deskcrew-eval-"))
        # Settings without a URL select the embedded store, so Weaviate is never modified.
        weaviate = WeaviateSettings.model_construct()
        knowledge_base = KnowledgeBase(settings.policy.search, weaviate, Path(directory), scope)
        stack.callback(knowledge_base.close)
        container = await stack.enter_async_context(open_container(settings, tools=False))
        container.knowledge_base = knowledge_base
        responder, judge = container.standalone_responder, None
        await responder.preload_dependencies()
        if responder.has_model:
            from bot.evaluation.judge import FaithfulnessJudge

            # An invalid key then fails once, instead of once per question.
            await responder.check_model()
            judge = FaithfulnessJudge(settings)
            stack.push_async_callback(judge.close)
        yield _Evaluator(knowledge_base, responder, judge, collection)
