"""A lock kept in Weaviate, for indexers that share nothing else.

Weaviate has no compare-and-set. Each contender writes a claim and then reads all claims, so
of two at once at least one sees the other, withdraws and tries again.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import SystemRandom
from uuid import UUID, uuid4

from weaviate.classes.query import Filter, MetadataQuery
from weaviate.collections import Collection

from knowledge.errors import StoreError
from knowledge.stores.weaviate_connection import translate_errors

LEASE_SECONDS = 30.0


@contextmanager
def hold_lock(metadata: Collection, name: str) -> Iterator[Callable[[], None]]:
    claim_id, released = uuid4(), threading.Event()

    @translate_errors()
    def renew_lock() -> None:
        if not metadata.data.exists(claim_id):
            raise StoreError("This reindex stalled and another took over. Run it again.")
        metadata.data.update(claim_id, {"value": uuid4().hex})

    def run_renewal_loop() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            # The holder learns of a failure from its own check before the next write.
            with suppress(StoreError):
                renew_lock()

    while not _try_acquire_lock(metadata, name, claim_id):
        time.sleep(SystemRandom().uniform(0.1, 0.5))
    renewal_thread = threading.Thread(target=run_renewal_loop, daemon=True)
    renewal_thread.start()
    try:
        yield renew_lock
    finally:
        released.set()
        renewal_thread.join()
        # A claim that cannot be withdrawn expires.
        with suppress(StoreError), translate_errors():
            metadata.data.delete_by_id(claim_id)


@translate_errors()
def _try_acquire_lock(metadata: Collection, name: str, claim_id: UUID) -> bool:
    metadata.data.insert({"name": name, "value": ""}, uuid=claim_id)
    claims = metadata.query.fetch_objects(
        filters=Filter.by_property("name").equal(name),
        limit=1000,
        return_metadata=MetadataQuery(last_update_time=True),
    )
    # All these times are the server's, so the contenders' clocks do not matter.
    renewal_times = {
        each.uuid: each.metadata.last_update_time.timestamp()
        for each in claims.objects
        if each.metadata.last_update_time
    }
    now = renewal_times.pop(claim_id, None)
    if now is None or any(
        now - renewed_at < LEASE_SECONDS for renewed_at in renewal_times.values()
    ):
        metadata.data.delete_by_id(claim_id)
        return False
    for expired_id in renewal_times:
        metadata.data.delete_by_id(expired_id)
    return True
