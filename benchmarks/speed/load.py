"""Many questions at once through Slack, with the model answering in two seconds."""

import asyncio
import itertools
import math
import time

from benchmarks.speed.baselines import open_baseline
from benchmarks.speed.load_generator import LoadGenerator, wait_for_replies
from benchmarks.speed.report import compute_p95, format_distribution, format_duration, print_result
from benchmarks.speed.service import open_service

MODEL_SECONDS = 2
MAX_P95_SECONDS = 2.5
IN_FLIGHT = 128
BURST, FLOOD, THREADS, TURNS = 2000, 1000, 10, 5
_BUSY, _WELCOME = "Please ask again in a", "You're welcome"


async def measure_sustained_load(run):
    corpus, seconds = run.large, run.scale_count(30)
    async with open_service(corpus, run.model) as service:
        generator = await _create_warm_generator(service, corpus, run.model)
        before, calls = service.measure_cpu_seconds(), run.model.get_totals()["calls"]
        sent = await generator.send_at_rate(corpus.generate_questions(), 25, seconds)
        spent = {
            name: now - before.get(name, 0) for name, now in service.measure_cpu_seconds().items()
        }
        _print_latency("25 a second", sent)
        print_result(
            "  model calls each", f"{(run.model.get_totals()['calls'] - calls) / len(sent):.2f}"
        )
        indicator_p95 = compute_p95(generator.list_indicator_latencies(sent))
        print_result(
            "  first progress indicator",
            f"p95 {format_duration(indicator_p95)}",
            "≤ 100 ms",
            met=indicator_p95 <= 0.1,
        )
        each = (
            f"{name} {format_duration(cpu / len(sent))}" for name, cpu in spent.items() if cpu > 0.2
        )
        print_result("  CPU time a question", ", ".join(each))

        sent = await generator.send_at_rate(
            _mix_complex_questions(corpus.generate_questions(seed=2)), 10, seconds
        )
        _print_latency(
            "10 a second, 20% complex: routine", [a for n, a in enumerate(sent) if n % 5]
        )
        print_result(
            "10 a second, 20% complex: complex",
            format_distribution([each.seconds for each in sent[::5]]),
        )


async def measure_saturation(run):
    corpus, seconds = run.large, run.scale_count(20)
    async with open_service(corpus, run.model) as service:
        generator = await _create_warm_generator(service, corpus, run.model)
        deskcrew_value = await _measure_throughput("Deskcrew", generator, corpus, seconds)
    async with open_baseline("stock", corpus, run.model) as generator:
        run.model.set_latency(0)
        await generator.send_sequentially(corpus.generate_questions(seed=1), 1)
        run.model.set_latency(MODEL_SECONDS)
        peer_value = await _measure_throughput("Stock stack", generator, corpus, seconds)
    print_result(
        "Ratio", f"{deskcrew_value / peer_value:.1f}", "≥ 2", met=deskcrew_value >= 2 * peer_value
    )


async def measure_burst(run):
    """With the default limits on each person and chat, which are part of the answer to a flood."""
    corpus = run.large
    async with open_service(corpus, run.model, limits="[limits]\ndaily_dollars = 1e6") as service:
        generator = await _create_warm_generator(service, corpus, run.model)
        await _send_burst(generator, corpus.generate_questions(), run.scale_count(BURST))
        await _send_flood(generator, corpus.generate_questions(seed=2), run.scale_count(FLOOD))


async def _send_burst(generator, questions, count):
    """Among the messages are threads of several, which must be answered in their order."""
    started_at, sent, threads = time.monotonic(), [], []
    singles = max(count - THREADS * TURNS, 1)
    for user in generator.users[:THREADS]:
        threads.append((user, await generator.send_question(next(questions), user)))
    for turn in range(1, TURNS):
        for question in itertools.islice(questions, math.ceil(singles / (TURNS - 1))):
            sent.append(await generator.send_question(question))
            await asyncio.sleep(0)
        for user, first in threads:
            # Thanks need no model, so their replies would overtake if nothing kept the order.
            text, opening = "Thanks!" if turn % 2 else next(questions), first.message
            await generator.send_question(text, user, opening.channel, thread=opening.ts)
    send_seconds = time.monotonic() - started_at
    await wait_for_replies(sent)
    await generator.slack.wait_until(lambda: all(len(t.replies) >= TURNS for _, t in threads), 300)
    await asyncio.sleep(MODEL_SECONDS)
    total, last = len(sent) + THREADS * TURNS, max(each.replies[0].at for each in sent) - started_at
    print_result(
        f"{total:,} messages in {format_duration(send_seconds)}",
        f"the last reply after {format_duration(last)}",
    )
    slowest = max(each.acknowledged_at - each.sent_at for each in generator.slack.envelopes)
    print_result("  slowest acknowledgement", format_duration(slowest), "≤ 3 s", met=slowest <= 3)
    once = sum(len(each.replies) == 1 for each in sent)
    busy = sum(_BUSY in each.replies[0].text for each in sent)
    print_result(
        "  one reply each", f"{once} of {len(sent)}, {busy} busy", "all", met=once == len(sent)
    )
    thanks = [turn % 2 == 1 for turn in range(TURNS)]
    ordered = sum([r.text.startswith(_WELCOME) for r in t.replies] == thanks for _, t in threads)
    print_result("  threads in order", f"{ordered} of {THREADS}", "all", met=ordered == THREADS)


async def _send_flood(generator, questions, count):
    flooder, flooded_channel = (
        generator.slack.add_user("flooder"),
        generator.slack.add_channel("flooded"),
    )
    flood = []
    for question in itertools.islice(questions, count):
        flood.append(await generator.send_question(question, flooder, flooded_channel))
        await asyncio.sleep(0)
    others = []
    for number, question in enumerate(itertools.islice(questions, 40)):
        others.append(
            await generator.send_question(question, channel=flooded_channel if number % 2 else None)
        )
        await asyncio.sleep(0.1)
    await wait_for_replies(flood + others)
    busy = sum(_BUSY in each.replies[0].text for each in flood)
    print_result(
        f"One person sends {count:,} at once", f"{count - busy} answered, {busy} told it is busy"
    )
    _print_latency("  others, right after, in other channels", others[::2])
    _print_latency("  others, right after, in the same channel", others[1::2])


async def _create_warm_generator(service, corpus, model):
    generator = LoadGenerator(service.platforms["slack"].harness.slack)
    model.set_latency(0)
    await generator.send_sequentially(_mix_complex_questions(corpus.generate_questions(seed=1)), 10)
    # The gateway looks up who is in a channel once, at its first message.
    await generator.send_at_rate(itertools.repeat("Hello"), 50, len(generator.channels) / 50)
    model.set_latency(MODEL_SECONDS)
    return generator


async def _measure_throughput(label, generator, corpus, seconds):
    """Replies a second. The time that one question takes alone is not held against a bot."""
    [alone] = await generator.send_sequentially(corpus.generate_questions(seed=3), 1)
    started_at = time.monotonic()
    sent = await generator.send_closed_loop(
        corpus.generate_questions(), IN_FLIGHT, lambda _: time.monotonic() > started_at + seconds
    )
    await wait_for_replies(sent)
    rate = len(sent) / (max(each.replies[0].at for each in sent) - started_at - alone.seconds)
    print_result(
        f"{label}, {IN_FLIGHT} questions open", f"{rate:.1f} replies a second, n={len(sent)}"
    )
    return rate


def _mix_complex_questions(questions):
    for number, question in enumerate(questions):
        yield question if number % 5 else f"Summarise what the documents say. {question}"


def _print_latency(label, sent):
    seconds = [each.seconds for each in sent]
    print_result(
        label,
        format_distribution(seconds),
        f"p95 ≤ {MAX_P95_SECONDS} s",
        met=compute_p95(seconds) <= MAX_P95_SECONDS,
    )
