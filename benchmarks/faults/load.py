"""One fault after another under a stream of questions, and what became of each question."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from benchmarks.faults.environment import RECOVERY_TIMEOUT_SECONDS, FaultEnvironment, poll_until
from benchmarks.faults.process_kills import LEASE_EXPIRY_SECONDS
from benchmarks.faults.questions import QuestionWorkload

Fault = Callable[[], Awaitable[object]]
"""Returns once its cause is gone. Getting back to work is left to Deskcrew."""

_WARM_UP_SECONDS = 3


async def run_faults_under_load(
    externals: FaultEnvironment, faults: Mapping[str, Fault], seed: int, per_second: float
) -> dict[str, Counter[str]]:
    """A question counts under the fault that was next, or not yet over, when it was asked."""
    questions, spans, recovered = QuestionWorkload(externals, seed), {}, {}

    def has_recovered(since: int) -> bool:
        results = questions.list_results()
        served = {sent.platform for sent, result in results[since:] if result == "answered"}
        return served == set(externals.harnesses) and all(e != "lost" for _, e in results[:since])

    async def inject_faults() -> None:
        for name, fault in faults.items():
            start = len(questions.sent)
            await asyncio.sleep(_WARM_UP_SECONDS)
            await fault()
            ended, condition = time.monotonic(), partial(has_recovered, len(questions.sent))
            recovered[name] = await poll_until(
                RECOVERY_TIMEOUT_SECONDS, condition, interval_seconds=0.5
            )
            spans[name] = (start, len(questions.sent))
            verdict = "back after" if recovered[name] else "NOT back after"
            print(f"{name}: {verdict} {time.monotonic() - ended:.0f} s", flush=True)

    await asyncio.gather(
        inject_faults(), questions.send_continuously(lambda: len(spans) < len(faults), per_second)
    )
    await poll_until(
        RECOVERY_TIMEOUT_SECONDS, lambda: not questions.count_results()["lost"], interval_seconds=1
    )
    await asyncio.sleep(LEASE_EXPIRY_SECONDS)
    replies = questions.group_replies()
    for sent, result in questions.list_results():
        if result in ("lost", "doubled", "untrue"):
            print(result, sent, replies[sent.message])
    rows = {name: questions.count_results(*span) for name, span in spans.items()}
    for name, row in rows.items():
        row["no recovery"] = int(not recovered[name])
    return rows
