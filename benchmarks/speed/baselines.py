"""Starts a baseline bot, in its own environment, against a Slack fake."""

import asyncio
import os
from contextlib import asynccontextmanager, suppress

from benchmarks.peers.environment import build_peer_environment, ensure_peer_python
from benchmarks.speed.corpora import ROOT
from benchmarks.speed.load_generator import LoadGenerator
from crew.settings import ModelSettings
from tests.fakes.slack.server import FakeSlack
from tests.support.platform_harness import wait_until

_FIRST_INDEX_SECONDS = 3600


@asynccontextmanager
async def open_baseline(name, corpus, model):
    """`stock` or `lean`. Yield its load generator once it has indexed `corpus` and connected."""
    store = corpus.cache_directory / name
    store.mkdir(parents=True, exist_ok=True)
    python = ensure_peer_python("stock" if name == "stock" else "peers")
    async with FakeSlack() as slack:
        generator = LoadGenerator(slack)
        peer_variables = {
            "MODEL": ModelSettings().direct_model_id,
            "CREWAI_STORAGE_DIR": str(store),
        }
        variables = peer_variables | model.environment | slack.environment
        with (store / "log").open("w") as log:
            process = await asyncio.create_subprocess_exec(
                python, "-m", f"benchmarks.peers.{name}_bot", corpus.documents_directory, store,
                env=os.environ | build_peer_environment() | variables, cwd=ROOT,
                stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        try:
            await wait_until(
                lambda: slack.connections or process.returncode is not None, _FIRST_INDEX_SECONDS
            )
            if process.returncode is not None:
                raise RuntimeError(f"The {name} baseline stopped. See {store / 'log'}.")
            yield generator
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
