"""A routine question through every interface, and through the baselines."""

from statistics import median

from benchmarks.speed import interfaces
from benchmarks.speed.baselines import open_baseline
from benchmarks.speed.corpora import get_handbook_corpus
from benchmarks.speed.load_generator import LoadGenerator
from benchmarks.speed.report import compute_p95, format_distribution, format_duration, print_result
from benchmarks.speed.service import open_service

PLATFORMS = ("slack", "discord", "telegram")


async def measure_interfaces(run):
    """With an instant model, so that all of the time is the bot's own."""
    for corpus in (run.small, run.large):
        count, questions = run.scale_count(60), corpus.generate_questions
        async with open_service(corpus, run.model, PLATFORMS) as service:
            deployment, generator = (
                service.deployment,
                LoadGenerator(service.platforms["slack"].harness.slack),
            )
            await generator.send_sequentially(
                corpus.generate_questions(seed=1), interfaces.WARM_UP_COUNT
            )
            sent = await generator.send_sequentially(questions(), count)
            _print_chat_latency(
                f"{corpus.name}, Slack",
                [each.seconds for each in sent],
                generator.list_indicator_latencies(sent),
            )
            for seed, platform in enumerate(PLATFORMS[1:], 2):
                timed = await interfaces.time_chat(
                    service.platforms[platform], questions(seed), count
                )
                _print_chat_latency(f"{corpus.name}, {platform.title()}", *timed)
            timers = {
                "HTTP": interfaces.time_http,
                "deskcrew ask --jsonl": interfaces.time_jsonl,
                "MCP": interfaces.time_mcp,
            }
            for seed, (name, time_interface) in enumerate(timers.items(), 4):
                seconds = await time_interface(deployment, questions(seed), count)
                print_result(f"{corpus.name}, {name}", format_distribution(seconds))


async def compare_with_lean_peer(run):
    for corpus, max_ratio in ((get_handbook_corpus(), 1), (run.small, 1), (run.large, 0.5)):
        count = run.scale_count(80)
        async with open_service(corpus, run.model) as service:
            generator = LoadGenerator(service.platforms["slack"].harness.slack)
            deskcrew_value, _ = await _measure_bot(
                f"{corpus.name}, Deskcrew", generator, corpus, run.model, count
            )
        async with open_baseline("lean", corpus, run.model) as generator:
            peer_value, _ = await _measure_bot(
                f"{corpus.name}, lean peer", generator, corpus, run.model, count
            )
        ratio = deskcrew_value / peer_value
        print_result(
            f"{corpus.name}, ratio of medians",
            f"{ratio:.2f}",
            f"≤ {max_ratio}",
            met=ratio <= max_ratio,
        )


async def compare_with_stock_stack(run):
    corpus, count = run.large, run.scale_count(30)
    run.model.set_latency(1)
    async with open_service(corpus, run.model) as service:
        generator = LoadGenerator(service.platforms["slack"].harness.slack)
        deskcrew_value = await _measure_bot(
            f"{corpus.name}, Deskcrew", generator, corpus, run.model, count, 1
        )
    async with open_baseline("stock", corpus, run.model) as generator:
        peer_value = await _measure_bot(
            f"{corpus.name}, stock stack", generator, corpus, run.model, count, 1
        )
    for name, target, measured, baseline in zip(
        ("medians", "tokens"), (0.4, 0.5), deskcrew_value, peer_value, strict=True
    ):
        print_result(
            f"Ratio of {name}",
            f"{measured / baseline:.2f}",
            f"≤ {target}",
            met=measured / baseline <= target,
        )


async def _measure_bot(label, generator, corpus, model, count, warm_up=interfaces.WARM_UP_COUNT):
    """The median seconds and the mean tokens of a question."""
    await generator.send_sequentially(corpus.generate_questions(seed=1), warm_up)
    before = model.get_totals()
    sent = await generator.send_sequentially(corpus.generate_questions(), count)
    used = model.get_totals() - before
    seconds = [each.seconds for each in sent]
    tokens = (used["input_tokens"] + used["output_tokens"]) / count
    cited = sum("[" in each.replies[0].text for each in sent)
    usage = f"{used['calls'] / count:.2f} calls and {tokens:,.0f} tokens each, {cited} cited"
    print_result(label, f"{format_distribution(seconds)}; {usage}")
    return median(seconds), tokens


def _print_chat_latency(label, replies, indicator_times):
    print_result(label, format_distribution(replies))
    slow = compute_p95(indicator_times)
    print_result(
        f"{label}, first progress indicator",
        f"p95 {format_duration(slow)}",
        "≤ 100 ms",
        met=slow <= 0.1,
    )
