"""Generates load from many Slack users and channels. Timestamps come from the fake server."""

import asyncio
import itertools
import time
from dataclasses import dataclass

from tests.fakes.slack.state import BOT
from tests.support.platform_harness import wait_until

USER_COUNT, CHANNEL_COUNT = 500, 100
# A plan's steps are shown in the message that the reply then replaces.
_PROGRESS = "…"


@dataclass
class SentQuestion:
    slack: object
    message: object
    envelopes: list

    @property
    def replies(self):
        thread = self.slack.workspace.threads.get(self.message.ts, ())
        return [m for m in thread if m.user == BOT and not m.deleted and not _is_progress(m)]

    @property
    def seconds(self):
        """From the platform's event to the final reply."""
        return self.replies[0].at - self.message.posted_at

    @property
    def seconds_to_acknowledge(self):
        return max(each.acknowledged_at - each.sent_at for each in self.envelopes)


class LoadGenerator:
    def __init__(self, slack):
        self.slack = slack
        self.users = [slack.add_user(f"person{number}") for number in range(USER_COUNT)]
        self.channels = [slack.add_channel(f"room{number}") for number in range(CHANNEL_COUNT)]
        self._senders = zip(itertools.cycle(self.users), itertools.cycle(self.channels))

    async def send_question(self, question, user=None, channel=None, **options):
        """Send a mention. `user` and `channel` default to the next pair in rotation."""
        next_user, next_channel = next(self._senders)
        before = len(self.slack.envelopes)
        message = await self.slack.send_mention(
            user or next_user, channel or next_channel, question, **options
        )
        return SentQuestion(self.slack, message, self.slack.envelopes[before:])

    async def send_sequentially(self, questions, count):
        sent = []
        for question in itertools.islice(questions, count):
            sent.append(await self.send_question(question, channel=self.channels[0]))
            await self.slack.wait_until(lambda: sent[-1].replies, 120)
            # Keep the bot's work after a reply out of the next question's latency.
            await asyncio.sleep(0.02)
        return sent

    async def send_at_rate(self, questions, per_second, seconds):
        """Send `per_second` questions a second for `seconds`, regardless of the bot's backlog."""
        started_at, sent = time.monotonic(), []
        for number, question in enumerate(itertools.islice(questions, int(per_second * seconds))):
            await asyncio.sleep(started_at + number / per_second - time.monotonic())
            sent.append(await self.send_question(question))
        await wait_for_replies(sent)
        return sent

    async def send_closed_loop(self, questions, in_flight, is_finished):
        """Keep `in_flight` questions open until `is_finished(sent)` is true."""
        sent, waiting = [], []
        while not is_finished(sent):
            waiting = [each for each in waiting if not each.replies]
            for question in itertools.islice(questions, min(in_flight - len(waiting), 20)):
                waiting.append(await self.send_question(question))
                sent.append(waiting[-1])
            await asyncio.sleep(0.05)
        return sent

    def list_indicator_latencies(self, sent):
        indicator_times = {
            c.arguments["timestamp"]: c.at for c in self.slack.get_calls("reactions.add")
        }
        return [
            min(indicator_times.get(each.message.ts, float("inf")), each.replies[0].posted_at)
            - each.message.posted_at
            for each in sent
        ]


async def wait_for_replies(sent, seconds=300):
    waiting = list(sent)

    def have_all_replies():
        while waiting and waiting[-1].replies:
            waiting.pop()
        return not waiting

    await wait_until(have_all_replies, seconds)


def _is_progress(message):
    return message.text.endswith(_PROGRESS) and not message.buttons
