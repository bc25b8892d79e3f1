"""Records a question for the gaps report."""

from typing import Literal

from crew.request import Requester
from workers.analytics.gaps import Gap, GapStore
from workers.tickets.masking import mask_name


async def record_gap(
    gaps: GapStore,
    question_id: str,
    requester: Requester,
    masked_question: str,
    reason: Literal["unanswered", "unhelpful"],
) -> None:
    gap = Gap(
        question=mask_name(masked_question, requester.name),
        person=requester.id,
        collections=requester.collections,
        reason=reason,
        private=requester.private,
    )
    await gaps.record_gap(question_id, gap)
