"""Settings for the model, the per-request limits and the bot's fixed messages."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, HttpUrl, SecretStr, StringConstraints, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Domain = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+(/\S*)?$")]

# Bedrock serves these models only on `bedrock-runtime`, through an inference profile.
_BEDROCK_RUNTIME_MODEL = re.compile(r"claude-((opus|sonnet)-5-6|(fable|mythos)-5-2)")


class AnthropicSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ANTHROPIC_", env_ignore_empty=True, extra="ignore", frozen=True
    )

    api_key: SecretStr | None = Field(
        default=None,
        description="Claude's API key, or a Bedrock API key. Without one, answers are quotations.",
    )
    base_url: HttpUrl | None = Field(
        default=None, description="Where the Messages API is served, if not by the provider itself."
    )
    workspace_id: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")] | None = Field(
        default=None,
        description="The workspace (`wrkspc_…`) for a Claude key that is not tied to one.",
    )


class PriceSettings(BaseModel, frozen=True, extra="forbid"):
    input: float = Field(ge=0, description="Dollars per million input tokens.")
    output: float = Field(ge=0, description="Dollars per million output tokens.")


class ModelSettings(BaseModel, frozen=True, extra="forbid"):
    provider: Literal["anthropic", "bedrock", "local"] = Field(
        default="anthropic",
        description="`local` is any server at ANTHROPIC_BASE_URL that speaks the Messages API.",
    )
    name: Text = Field(
        default="claude-haiku-5-5",
        description="The model that answers. Bedrock's prefixes may be left out.",
    )
    crew: Text | None = Field(
        default=None, description="Another model for the supervisor and the specialists."
    )
    region: Text = Field(default="us-east-1", description="The AWS region, for Bedrock.")
    effort: Literal["low", "medium", "high", "unset"] = Field(
        default="low",
        description="How long the model may think. Use `unset` for a model that has no such dial.",
    )
    max_tokens: int = Field(
        default=2000, ge=256, le=64_000, description="The most that one call may write or think."
    )
    price: PriceSettings | None = Field(
        default=None,
        description="For a model without a published price. A local model is otherwise free.",
    )
    vision: bool | None = Field(
        default=None, description="Whether the model reads images. Claude does; others, if set."
    )
    web_search: bool = Field(
        default=False, description="Let the researcher use Claude's web search, billed per search."
    )
    web_search_domains: tuple[Domain, ...] = Field(
        default=(), description="The only sites that web search may return. Empty means any."
    )
    public_collections: tuple[str, ...] = Field(
        default=(),
        description="Collections whose text may go to outside services in an address or a query.",
    )

    @model_validator(mode="after")
    def _require_anthropic_for_search(self) -> Self:
        if self.web_search and self.provider != "anthropic":
            raise ValueError('web_search needs provider = "anthropic"')
        return self

    @property
    def is_claude(self) -> bool:
        """Claude has native citations, structured outputs and `effort`; a local server may not."""
        return self.provider != "local"

    @property
    def can_read_images(self) -> bool:
        return self.is_claude if self.vision is None else self.vision

    @property
    def direct_model_id(self) -> str:
        return self._qualify_model_name(self.name)

    @property
    def crew_model_id(self) -> str:
        return self._qualify_model_name(self.crew or self.name)

    def _qualify_model_name(self, name: str) -> str:
        short_name = name.removeprefix("anthropic.")
        if self.provider != "bedrock" or not short_name.startswith("claude-"):
            return name
        if _BEDROCK_RUNTIME_MODEL.fullmatch(short_name):
            return f"{'us' if self.region.startswith('us-') else 'global'}.anthropic.{short_name}"
        return f"anthropic.{short_name}"


class LimitSettings(BaseModel, frozen=True, extra="forbid"):
    steps: int = Field(
        default=8,
        ge=1,
        description="Model calls for one request, apart from reviews and corrections.",
    )
    dollars: float = Field(default=0.05, gt=0, description="Spending on one request.")
    seconds: float = Field(default=30, gt=0, description="Time for one request.")
    daily_dollars: float = Field(
        default=20,
        ge=0,
        description="Spending in one UTC day. Past it, answers are quotations and say so.",
    )
    crews: int = Field(
        default=32, ge=1, description="Crews at work at once in one process. Others wait."
    )


class FixedMessages(BaseModel, frozen=True, extra="forbid"):
    """User-facing messages that no model generates. `{name}` is the bot's name."""

    greeting: Text = Field(
        default="Hello, I'm {name}. Ask me a question and I'll answer from our documents.",
        description="The reply to a greeting.",
    )
    thanks: Text = Field(default="You're welcome.", description="The reply to thanks.")
    clarify: Text = Field(
        default="Could you tell me a little more about what you need?",
        description="The reply to a question too vague to look up.",
    )
    no_answer: Text = Field(
        default="The documents do not say.", description="When nothing answers the question."
    )
    not_found: Text = Field(
        default="I found no answer in the documents.",
        description="When no model is available and no passage can be quoted. "
        "If only `no_answer` is set, that is used.",
    )
    closest_pages: Text = Field(
        default="These pages come closest:", description="Stands before the pages that follow it."
    )
    capabilities: Text = Field(
        default="I'm {name}. I answer questions from our documents and from files that you attach, "
        "and I show my sources. In chat, `help` lists my commands.",
        description="The reply to a question about what the bot is or can do.",
    )
    acknowledgement: Text = Field(
        default="Great. Just ask if you need anything else.",
        description='The reply to "ok" or "that worked".',
    )
    farewell: Text = Field(default="Goodbye, and take care.", description="The reply to a goodbye.")
    urgent: Text = Field(
        default="This may be an emergency. Please call your local emergency number now.",
        description="The reply to an emergency or to self-harm.",
    )
    clinical: Text = Field(
        default="I can't give medical advice. This is a question for a clinician. "
        "If this is an emergency, call your local emergency number.",
        description="The reply to a question about doses, diagnoses or symptoms.",
    )
    escalated: Text = Field(
        default="This needs a person, so I won't answer it myself.",
        description="The reply to anything else that is handed over.",
    )
    blocked: Text = Field(
        default="I can't help with that request.",
        description="The reply to manipulation or a blocked topic.",
    )
    unsure: Text = Field(
        default="I'm not sure of this answer. Check the sources, or ask a person.",
        description="Follows an answer below the verifier's level of confidence.",
    )
    adapted_code: Text = Field(
        default="The code is adapted from the sources to your values.",
        description="Follows an answer whose code differs from the cited code.",
    )
    incomplete: Text = Field(
        default="I left out part of the answer, because it did not pass my checks.",
        description="Follows an answer that covers only part of the question.",
    )
    unverified: Text = Field(
        default="I couldn't write an answer that passed my checks.",
        description="When a draft fails its checks twice.",
    )
    quoting: Text = Field(
        default="Quoted from the documents:", description="Stands before quotations."
    )
    model_down: Text = Field(
        default="The language model is not available right now.",
        description="When the model fails or stays silent.",
    )
    cap_reached: Text = Field(
        default="Today's spending limit for the language model has been reached.",
        description="When `limits.daily_dollars` is spent.",
    )
    out_of_steps: Text = Field(
        default="I stopped, because this request reached its limit of {limit} steps.",
        description="When `limits.steps` is used up. `{limit}` is its value.",
    )
    out_of_money: Text = Field(
        default="I stopped, because this request would cost more than its limit of ${limit}.",
        description="When the next call could pass `limits.dollars`. `{limit}` is its value.",
    )
    out_of_time: Text = Field(
        default="I stopped, because this request reached its limit of {limit} seconds.",
        description="When `limits.seconds` is up. `{limit}` is its value.",
    )
    no_progress: Text = Field(
        default="I stopped, because I was repeating the same step without getting further.",
        description="When the crew goes round in a loop.",
    )
    too_long: Text = Field(
        default="This is more than I can take in or write at once.",
        description="When the request or the answer is too long.",
    )
    proposed: Text = Field(
        default="`{tool}` needs a reviewer's approval. Nothing has been done yet.",
        description="When an action is proposed. `{tool}` is its name.",
    )
    use_do: Text = Field(
        default="To request an action without a language model, use the `do` command: `{example}`",
        description="When an action is asked for and no model can prepare it.",
    )
    tool_failed: Text = Field(
        default="`{tool}` failed, so this reply may be incomplete.",
        description="Admits a failed tool. `{tool}` is its name.",
    )
    upload_unread: Text = Field(
        default="I couldn't read {file}: {reason}",
        description="Admits an upload or screenshot that was not read.",
    )
    upload_warning: Text = Field(
        default="Note on {file}: {items}",
        description="Follows a figure computed from a file that was read only in part.",
    )
    cells_not_counted: Text = Field(
        default="Not counted in {file} (no number, struck out, or a merged cell's repeat): {items}",
        description="Names the cells that a computed figure leaves out.",
    )
    totals_not_counted: Text = Field(
        default="Treated as totals in {file}, not as data: {items}",
        description="Names the total rows that a computed figure leaves out.",
    )
    tables_not_counted: Text = Field(
        default="Other tables in {file}, not counted: {items}",
        description="Names the file's tables that a computed figure does not draw on.",
    )
    mixed_units: Text = Field(
        default="A column of {file} mixes units or currencies: {items}",
        description="Follows a figure computed from such a column.",
    )
    possible_totals_counted: Text = Field(
        default="Counted as data in {file}, but possibly a total: {items}",
        description="Names the rows that a computed figure includes although they may be totals.",
    )
    first_row_counted: Text = Field(
        default="The first row of {file} was counted as data, not as a header: {items}",
        description="Follows a figure computed from a table that seems to have no header.",
    )
    tables_combined: Text = Field(
        default="Tables with the same header in {file} were counted as one: {items}",
        description="Follows a figure computed from several tables, such as one for each year.",
    )
    ambiguous_number: Text = Field(
        default="In {file}, {column} has the value {value}, which can be read in two ways. "
        "Does it mean {integer} (a thousands separator), or is it a decimal number?",
        description="Asks how to read a number. Keep `{value}` and `{integer}` in it.",
    )
    planning: Text = Field(default="Planning…", description="Progress, as the crew starts.")
    working: Text = Field(
        default="Step {step} of {steps}: {specialist}…", description="Progress, at each step."
    )
    checking: Text = Field(default="Checking the answer…", description="Progress, at the end.")
    plan: Text = Field(
        default="This is my plan ({kind}). Nothing has been run.",
        description="Stands before the steps that `plan` shows.",
    )


class VoiceSettings(BaseModel, frozen=True, extra="forbid"):
    name: Text = Field(default="Deskcrew", description="What the bot calls itself.")
    tone: Text = Field(
        default="Plain, warm and brief.", description="How the model is told to write."
    )
    messages: FixedMessages = Field(
        default=FixedMessages(), description="The fixed messages, in English unless set here."
    )
    translations: dict[str, FixedMessages] = Field(
        default={},
        description="Fixed messages by two-letter language code, over the built-in translations.",
    )
