"""From a Slack event to a crew's answer or approval card, with the model answering in 1 s."""

import time
from statistics import median

from benchmarks.speed.corpora import get_handbook_corpus
from benchmarks.speed.report import format_distribution, print_result
from benchmarks.speed.service import open_service


async def measure_crew(run):
    run.model.set_latency(1)
    async with open_service(get_handbook_corpus(), run.model) as service:
        fixture = service.platforms["slack"]

        async def wait_for_answer(index):
            question = f"Look up what parking costs a day, and calculate {index + 2} * 15"
            request = fixture.harness.send_mention(fixture.requester, fixture.help_chat, question)
            await fixture.wait_for_next_message(request, f"= {(index + 2) * 15}")

        async def wait_for_card(index):
            question = f"Please email the refund policy to customer{index}@example.com"
            request = fixture.harness.send_mention(fixture.requester, fixture.help_chat, question)
            await fixture.wait_for_next_message(request, button="Approve", chat=fixture.review_chat)

        await _measure_request("Two specialists, one tool round each", wait_for_answer, 5, run)
        await _measure_request("An action's approval card", wait_for_card, 3, run)


async def _measure_request(label, send_request, target_seconds, run):
    count, seconds = run.scale_count(15), []
    await send_request(0)
    totals_before = run.model.get_totals()
    for index in range(1, count + 1):
        started_at = time.monotonic()
        await send_request(index)
        seconds.append(time.monotonic() - started_at)
    call_count = (run.model.get_totals() - totals_before)["calls"] / count
    print_result(
        label,
        f"{format_distribution(seconds)}; {call_count:.1f} calls each",
        f"median ≤ {target_seconds} s",
        met=median(seconds) <= target_seconds,
    )
