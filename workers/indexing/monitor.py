"""Checks the index at run time, and requests a rebuild of a damaged collection."""

import asyncio
from collections.abc import Mapping

from knowledge.errors import DamagedIndexError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.sources.settings import CollectionSettings
from workers.indexing.requests import ReindexRequest, ReindexRequestStore


async def load_expected_indexes(
    requests: ReindexRequestStore,
    knowledge_base: KnowledgeBase,
    collections: Mapping[str, CollectionSettings],
) -> None:
    """Tell `knowledge_base` which of `collections` have had documents, according to Redis."""
    for name, record in (await requests.get_last_reindexes(collections)).items():
        if record.report.added or record.report.changed or record.report.unchanged:
            knowledge_base.expect_index(name)


class IndexMonitor:
    def __init__(
        self,
        requests: ReindexRequestStore,
        knowledge_base: KnowledgeBase,
        collections: Mapping[str, CollectionSettings],
    ) -> None:
        self._requests = requests
        self._knowledge_base = knowledge_base
        self._collections = collections
        self._index_names: dict[str, str] = {}

    async def check_indexes(self) -> str | None:
        """Return a description of the damage, or None. Raise `StoreError` if the store is down."""
        await load_expected_indexes(self._requests, self._knowledge_base, self._collections)
        problems = []
        for name in self._collections:
            try:
                await self._check_index(name)
            except DamagedIndexError as error:
                problems.append(f"Collection {name}: {error}")
                await self._requests.submit_if_absent(
                    ReindexRequest(id=f"sync:{name}", collections=(name,))
                )
        return " ".join(problems) or None

    async def _check_index(self, name: str) -> None:
        if not (head := await asyncio.to_thread(self._knowledge_base.verify_index, name)):
            return
        if self._index_names.setdefault(name, head.active.index) != head.active.index:
            # A command may have rebuilt it, and commands do not read the learned answers.
            await self._requests.submit_request(
                ReindexRequest(id=f"relearn:{name}", collections=(name,), learned_only=True)
            )
            self._index_names[name] = head.active.index
        head.require_complete()
