import os
from contextlib import ExitStack, nullcontext
from uuid import uuid4

import pytest

from knowledge.indexing import executor
from knowledge.parsers.sandbox.pool import ParserPool
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def shared_parser_pool():
    with ParserPool() as parser_pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "ParserPool", lambda: nullcontext(parser_pool))
        yield


@pytest.fixture(params=["lance", "weaviate"])
def workspace(request, tmp_path, monkeypatch, shared_parser_pool):
    """An empty working directory whose settings select each store in turn."""
    monkeypatch.chdir(tmp_path)
    environment = dict(os.environ)
    if request.param == "weaviate":
        os.environ.update(request.getfixturevalue("weaviate_environment"))
        os.environ["WEAVIATE_PREFIX"] = f"Test{uuid4().hex}"
    with ExitStack() as stack:
        yield Workspace(tmp_path, request.param, stack)
    os.environ.clear()
    os.environ.update(environment)
