import pytest

from tests.fakes.http_service.server import run_http_service


@pytest.fixture
async def service():
    async with run_http_service() as running:
        yield running
