"""Faithfulness: the configured model checks each statement of a reply against what it cites."""

from importlib.resources import files

from pydantic import BaseModel

from bot.config.settings import Settings
from crew.llm.budget import RequestBudget
from crew.llm.client import ModelCall, ModelClient
from crew.llm.daily_budget import DailyBudget
from crew.llm.prompts import Prompt, wrap_untrusted_text
from crew.llm.session import ModelSession
from crew.masking import mask_reply, mask_text
from crew.outcomes import Answer
from crew.pipeline.evidence import format_evidence

_PROMPT_NAME = "judge.v2"


class Statement(BaseModel, frozen=True):
    text: str
    supported: bool


class Verdict(BaseModel, frozen=True):
    statements: tuple[Statement, ...]


class FaithfulnessJudge:
    def __init__(self, settings: Settings) -> None:
        policy = settings.policy
        self.model = policy.model.crew_model_id
        self._limits = policy.limits
        daily_budget = DailyBudget(None, policy.limits)
        self._client = ModelClient(policy.model, settings.anthropic, policy.limits, daily_budget)
        text = files("bot.evaluation").joinpath(f"{_PROMPT_NAME}.md").read_text(encoding="utf-8")
        self._prompt = Prompt(_PROMPT_NAME, text)

    async def close(self) -> None:
        await self._client.close()

    async def judge_answer(self, question: str, answer: Answer) -> tuple[Verdict, float]:
        """Return the verdict and its cost in dollars. Raises `RequestAbortedError`."""
        reply = mask_reply(answer.reply, [cited.text for cited in answer.citations])
        blocks = (
            format_evidence(answer.citations),
            wrap_untrusted_text("request", mask_text(question)),
            wrap_untrusted_text("reply", reply),
        )
        call = ModelCall(
            model=self.model,
            prompt=self._prompt,
            messages=[{"role": "user", "content": "\n".join(blocks)}],
            output_type=Verdict,
        )
        budget = RequestBudget(self._limits)
        async with budget.enforce_deadline():
            judgment = await ModelSession(self._client, budget, call).request_reply()
        return judgment.output, budget.usage.dollars
