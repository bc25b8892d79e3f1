"""A steady stream of questions on every platform, each matched with the replies to it."""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.faults.environment import FaultEnvironment
from benchmarks.faults.invariants import QuestionResult, classify_replies
from tests.adapters.discord import discord_harness
from tests.adapters.slack.slack_harness import strip_platform_prefix
from tests.adapters.telegram import telegram_harness

_QUESTIONS = {
    "When are the visiting hours?": "10:00 to 20:00",
    "What does a weekly parking pass cost?": "$40",
}


class SentQuestion(NamedTuple):
    platform: str
    message: str
    expected: str


class QuestionWorkload:
    def __init__(self, externals: FaultEnvironment, seed: int) -> None:
        self.sent: list[SentQuestion] = []
        self._externals = externals
        self._rng = random.Random(seed)

    async def send_continuously(
        self, should_continue: Callable[[], bool], per_second: float
    ) -> None:
        """People do not wait for the bot to recover before they ask."""
        while should_continue():
            await self.send_question(self._rng.choice(list(self._externals.harnesses)))
            await asyncio.sleep(1 / per_second)

    async def send_question(self, platform: str) -> None:
        externals, harness = self._externals, self._externals.harnesses[platform]
        number = self._rng.randrange(len(externals.users[platform]))
        user, chat = externals.users[platform][number], self._rng.choice(externals.chats[platform])
        # Each person keeps to one question, so that their history never changes the answer.
        question, expected = list(_QUESTIONS.items())[number % len(_QUESTIONS)]
        if platform == "slack":
            message = (
                await externals.slack.send_mention(
                    strip_platform_prefix(user), strip_platform_prefix(chat), question
                )
            ).ts
        elif platform == "discord":
            text = f"{discord_harness.MENTION} {question}"
            message = harness.server.send_message(
                harness.get_user(user), harness.get_channel(chat), text
            )["id"]
        else:
            written = harness.send_message(user, chat, f"{telegram_harness.MENTION} {question}")
            message = f"{written['chat']['id']}:{written['message_id']}"
        self.sent.append(SentQuestion(platform, message, expected))

    def list_results(
        self, start: int = 0, stop: int | None = None
    ) -> list[tuple[SentQuestion, QuestionResult]]:
        replies = self.group_replies()
        return [
            (sent, classify_replies(replies[sent.message], sent.expected))
            for sent in self.sent[start:stop]
        ]

    def count_results(self, start: int = 0, stop: int | None = None) -> Counter[str]:
        """Telegram cannot say whether a send arrived, so its repeats are counted apart."""
        results = self.list_results(start, stop)
        counts = Counter(
            "repeated on Telegram" if (sent.platform, end) == ("telegram", "doubled") else end
            for sent, end in results
        )
        counts["questions"] = len(results)
        return counts

    def group_replies(self) -> defaultdict[str, list[str]]:
        """The bot's messages, by the message that they answer."""
        found: defaultdict[str, list[str]] = defaultdict(list)
        for platform, harness in self._externals.harnesses.items():
            if platform == "telegram":
                for chat in harness.server.chats.values():
                    for sent in chat.sent.values():
                        answered = sent.json.get("reply_to_message", {}).get("message_id")
                        found[f"{chat.id}:{answered}"].append(sent.parsed.text)
            else:
                # A thread is named after the message that it hangs from.
                for shown in harness.list_visible_messages():
                    found[shown.thread].append(shown.text)
        return found
