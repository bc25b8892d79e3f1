import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from bot.storage.redis_connection import create_redis_client_from_url
from tests.support.servers import run_redis_server, run_weaviate_server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SERVICE_PREFIXES = (
    "ANTHROPIC_", "SLACK_", "DISCORD_", "TELEGRAM_", "SMTP_", "SENTRY_", "OTEL_", "DESKCREW_",
    "REDIS_", "WEAVIATE_", "PORT",
)  # fmt: skip


@pytest.fixture(scope="session", autouse=True)
def outer_environment():
    """Hides the developer's own services from every test, and returns what was hidden."""
    hidden = {
        name: os.environ.pop(name) for name in list(os.environ) if name.startswith(SERVICE_PREFIXES)
    }
    yield hidden
    os.environ.update(hidden)


@pytest.fixture(scope="session")
def shared_redis_url(tmp_path_factory):
    with run_redis_server(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
async def redis(shared_redis_url):
    """An empty real Redis, through the kind of client that the product uses."""
    async with create_redis_client_from_url(shared_redis_url) as client:
        await client.flushall()
        yield client


@pytest.fixture
def redis_url(redis, shared_redis_url):
    return shared_redis_url


@pytest.fixture(scope="session")
def weaviate_environment(outer_environment, tmp_path_factory):
    """The WEAVIATE_ variables that reach a real server."""
    if "WEAVIATE_URL" in outer_environment:
        yield {k: v for k, v in outer_environment.items() if k.startswith("WEAVIATE_")}
    elif shutil.which("weaviate"):
        with run_weaviate_server(tmp_path_factory.mktemp("weaviate")) as (url, grpc_port):
            yield {"WEAVIATE_URL": url, "WEAVIATE_GRPC_PORT": str(grpc_port)}
    else:
        pytest.skip("needs a real Weaviate: set WEAVIATE_URL or put `weaviate` on PATH")
