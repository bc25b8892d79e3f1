"""How long commands take from nothing, with an instant model."""

import time
from statistics import median

from benchmarks.speed.corpora import CACHE_DIRECTORY
from benchmarks.speed.interfaces import time_command
from benchmarks.speed.report import format_duration, print_result
from benchmarks.speed.service import open_service, run_command
from tests.support.deployment import Deployment


async def measure_help(run):
    deployment = Deployment(CACHE_DIRECTORY)
    seconds = [
        await _time_awaitable(run_command(deployment, "--help")) for _ in range(run.scale_count(9))
    ]
    _print_measurement("deskcrew --help", seconds, 0.3)


async def measure_startup(run):
    corpus, count = run.large, run.scale_count(3)
    for platforms in (("slack",), ("slack", "discord", "telegram")):
        async with open_service(corpus, run.model, platforms) as service:
            deployment, restarts = service.deployment, []
            for _ in range(count):
                await deployment.stop_server()
                restarts.append(await _time_awaitable(deployment.start_server()))
            _print_measurement(f"Restart to ready, {', '.join(platforms)}", restarts, 8)
            if len(platforms) == 1:
                beside = await time_command(deployment, corpus.generate_questions(), 2 * count)
                _print_measurement("deskcrew ask, beside the service", beside, 1)
                await deployment.stop_server()
                cold = await time_command(deployment, corpus.generate_questions(), count)
                _print_measurement("deskcrew ask, cold", cold, 5)
                del deployment.environment["ANTHROPIC_API_KEY"]
                cold = await time_command(deployment, corpus.generate_questions(), count)
                _print_measurement("deskcrew ask, cold, without a model", cold, 5)


async def _time_awaitable(work):
    started_at = time.monotonic()
    await work
    return time.monotonic() - started_at


def _print_measurement(label, seconds, target):
    figure = f"median {format_duration(median(seconds))}, n={len(seconds)}"
    print_result(label, figure, f"≤ {target} s", met=median(seconds) <= target)
