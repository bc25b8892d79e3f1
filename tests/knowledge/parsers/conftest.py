import pytest

from knowledge.parsers.sandbox.pool import ParserPool


@pytest.fixture(scope="package")
def parser_pool():
    with ParserPool(workers=2) as pool:
        yield pool
