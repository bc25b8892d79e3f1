"""PSS of every process with three platforms on, as questions go by."""

from redis.asyncio import Redis

from benchmarks.speed.interfaces import time_chat
from benchmarks.speed.load_generator import LoadGenerator, wait_for_replies
from benchmarks.speed.questions import PLATFORMS
from benchmarks.speed.report import print_result
from benchmarks.speed.service import open_service

MAX_MEGABYTES = 1000
_IN_FLIGHT = 32


async def measure_memory(run):
    await _measure_rounds(run, [run.scale_count(500)])


async def measure_soak(run):
    await _measure_rounds(run, [run.scale_count(count) for count in (1000, 4000, 5000, 5000, 5000)])


async def _measure_rounds(run, rounds):
    corpus, total = run.large, 0
    questions = corpus.generate_questions()
    async with open_service(corpus, run.model, PLATFORMS) as service:
        generator = LoadGenerator(service.platforms["slack"].harness.slack)
        await _warm_indexer(corpus, service)
        await _print_measurement("Ready", service)
        for count in rounds:
            for platform in PLATFORMS[1:]:
                await time_chat(service.platforms[platform], questions, run.scale_count(20))
            await wait_for_replies(
                await generator.send_closed_loop(
                    questions, _IN_FLIGHT, lambda sent, limit=count: len(sent) >= limit
                )
            )
            total += count
            await _print_measurement(f"After {total:,} questions", service)


async def _warm_indexer(corpus, service):
    """The index was copied in, and an indexer that has never worked would look too small."""
    added, text = (
        corpus.documents_directory / "added-by-the-benchmark.md",
        corpus.text_paths[0].read_text(),
    )
    try:
        added.write_text(text)
        await service.send_admin_command("reindex", "added")
    finally:
        added.unlink()
    await service.send_admin_command("reindex", "added")


async def _print_measurement(label, service):
    sizes = service.measure_memory()
    total = sum(sizes.values())
    print_result(label, f"{total:,.0f} MB", f"≤ {MAX_MEGABYTES:,} MB", met=total <= MAX_MEGABYTES)
    async with Redis.from_url(service.deployment.redis_url) as redis:
        keys = await redis.dbsize()
    print_result(
        "", ", ".join(f"{name} {size:.0f}" for name, size in sizes.items()) + f"; {keys:,} keys"
    )
