"""Prices of tokens and web searches."""

from genai_prices import Usage, calc_price

from crew.errors import CrewSetupError
from crew.settings import ModelSettings, PriceSettings

DOLLARS_PER_SEARCH = 0.01


def compute_cost(usage: Usage, model: str, settings: ModelSettings) -> float:
    """Return the cost in dollars. `usage.input_tokens` includes cached tokens."""
    if settings.price or settings.provider == "local":
        price = settings.price or PriceSettings(input=0, output=0)
        input_tokens, output_tokens = int(usage.input_tokens or 0), int(usage.output_tokens or 0)
        return (input_tokens * price.input + output_tokens * price.output) / 1e6
    provider = "aws" if settings.provider == "bedrock" else "anthropic"
    try:
        return float(calc_price(usage, model, provider_id=provider).total_price)
    except LookupError:
        raise CrewSetupError(
            f"The price of the model {model!r} is unknown, so its spending cannot be limited. "
            "Check model.name and model.crew, set model.price = { input = 3, output = 15 } in "
            'dollars per million tokens, or set model.provider = "local".'
        ) from None
