"""The weekly digest of unanswered questions, sent to the reviewers' channel."""

from collections.abc import Collection
from datetime import UTC, datetime

from redis.asyncio import Redis

from adapters.queues.outbox import Outbox, SendReply
from workers.analytics.gaps import GapStore, render_gaps
from workers.cases.base import build_chat_destination

_LAST_DIGEST_WEEK_KEY = "deskcrew:gaps:digest"


async def send_digest_if_due(
    redis: Redis, gaps: GapStore, channel: str, readable: Collection[str]
) -> None:
    """Send once per ISO week in UTC, unless the last 7 days had no gaps."""
    week = datetime.now(UTC).strftime("%G-W%V")
    last_week = await redis.get(_LAST_DIGEST_WEEK_KEY)
    if last_week == week or not readable:
        return
    async with redis.pipeline() as transaction:
        if last_week is not None and (topics := await gaps.list_topics(readable, days=7)):
            to = build_chat_destination(channel)
            reply = render_gaps("What the documents lacked last week", topics)
            Outbox(redis).add_to_pipeline(
                transaction, SendReply(to=to, key=f"digest:{week}", reply=reply)
            )
        transaction.set(_LAST_DIGEST_WEEK_KEY, week)
        await transaction.execute()
