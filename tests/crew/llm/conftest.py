from contextlib import AsyncExitStack

import pytest

from crew.llm.client import ModelClient
from crew.llm.daily_budget import DailyBudget
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings
from tests.fakes.anthropic.server import API_KEY


@pytest.fixture
async def create_client(model):
    """Creates a `ModelClient` for the fake server. Keywords are fields of `ModelSettings`."""
    async with AsyncExitStack() as stack:

        def create_model_client(provider="anthropic", limits=None, **fields):
            model.provider, limits = provider, limits or LimitSettings()
            client = ModelClient(
                ModelSettings(provider=provider, **fields),
                AnthropicSettings(api_key=API_KEY, base_url=model.url),
                limits,
                DailyBudget(None, limits),
            )
            stack.push_async_callback(client.close)
            return client

        yield create_model_client
