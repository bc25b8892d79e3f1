"""Converts a model's draft into an outcome, or into a `Rejection` that lists its problems."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from opentelemetry import trace

from crew.i18n.markup import escape_markdown
from crew.masking import mask_reply, mask_text, strip_placeholder_numbers
from crew.outcomes import Answer, Claim, NoAnswer, Outcome
from crew.pipeline.context import RequestContext
from crew.pipeline.evidence import build_citation, renumber_citations
from crew.pipeline.omission_checks import (
    is_first_statement_removed,
    is_omission_misleading,
    is_question_part_removed,
)
from crew.pipeline.sentence_removal import remove_sentences
from crew.pipeline.tool_result_checks import apply_tool_result_checks
from crew.verifier.actions import has_action_claim
from crew.verifier.verifier import SentenceVerdict, Verification

tracer = trace.get_tracer(__name__)

_SIGNAL = re.compile(r"\W*(NO_ANSWER|GREETING|THANKS|CLARIFY)\b\W*?([\w¿].*)?", re.DOTALL)
# One short sentence, which cannot contain an email address or a URL.
_ONE_QUESTION = re.compile(r"[^.!?。！？؟;:/@\n\[\]]{3,200}[?？؟]")


@dataclass(frozen=True)
class Rejection:
    problems: tuple[str, ...]
    partial_answer: Answer | None = None
    """The verified sentences, if they are incomplete but not misleading."""
    is_main_answer_kept: bool = False
    """`partial_answer` has the draft's first statement."""


@dataclass(frozen=True)
class ReviewResult:
    supported: Sequence[SentenceVerdict] = ()
    essential: Sequence[SentenceVerdict] = ()
    """The sentences that cannot be left out without misleading."""


type ReviewFunction = Callable[[Sequence[SentenceVerdict]], Awaitable[ReviewResult]]


def parse_signal(draft: str) -> tuple[str, str]:
    """Return the signal word, such as `NO_ANSWER`, and the text after it, or two empty strings."""
    match = _SIGNAL.fullmatch(draft.rstrip(".*` \n"))
    return (match[1], (match[2] or "").strip()) if match else ("", "")


async def build_signal_outcome(context: RequestContext, draft: str) -> Outcome | None:
    """Return the outcome for a signal word, or None. Only a safe question keeps model text."""
    signal, question = parse_signal(draft)
    if not signal:
        return None
    if signal == "NO_ANSWER":
        return NoAnswer(reply=await context.get_message("no_answer"))
    if signal == "CLARIFY" and _is_safe_clarification(question, context):
        return Answer(reply=escape_markdown(mask_text(question)))
    return Answer(reply=await context.get_message(signal.lower()))


async def validate_draft(
    context: RequestContext, draft: str, review_sentences: ReviewFunction
) -> Outcome | Rejection:
    """Call `review_sentences` at most once, with all doubtful sentences of `draft`."""
    if signal_outcome := await build_signal_outcome(context, draft):
        return signal_outcome
    with tracer.start_as_current_span("verify") as span:
        verification = await context.services.run_in_thread(_verify_draft, context, draft)
        result: Outcome | Rejection
        if verification.problems:
            result = Rejection(verification.problems)
        elif verification.sentences:
            result = await _apply_verdicts(context, draft, verification, review_sentences)
        elif "?" in draft:
            # A weak model echoes unrelated questions. A real one uses CLARIFY and is validated.
            result = Rejection(("Answer with citations, or use NO_ANSWER or CLARIFY.",))
        else:
            # No claim and no question: the model declined without using NO_ANSWER.
            result = NoAnswer(reply=await context.get_message("no_answer"))
        span.set_attribute("deskcrew.passed", not isinstance(result, Rejection))
        span.set_attribute("deskcrew.confidence", verification.confidence)
        if verification.problems:
            await context.services.run_in_thread(_record_problems, draft, verification.problems)
        return result


def append_notice(answer: Answer, notice: str) -> Answer:
    return answer.model_copy(update={"reply": f"{answer.reply}\n\n{notice}"})


def _is_safe_clarification(question: str, context: RequestContext) -> bool:
    conversation_text = " ".join([context.question, *(turn.text for turn in context.history)])
    return (
        _ONE_QUESTION.fullmatch(question) is not None
        and set(re.findall(r"\d+", question)) <= set(re.findall(r"\d+", conversation_text))
        and not has_action_claim(question)
    )


def _verify_draft(context: RequestContext, draft: str) -> Verification:
    """Blocking; call it in a worker thread."""
    verification = context.services.verifier.verify_draft(
        context.question, draft, context.evidence.entries, context.history
    )
    sentences = apply_tool_result_checks(context, verification.sentences)
    return verification.model_copy(update={"sentences": sentences})


async def _apply_verdicts(
    context: RequestContext,
    draft: str,
    verification: Verification,
    review_sentences: ReviewFunction,
) -> Answer | Rejection:
    """Leave out the sentences that fail, or reject `draft` if it cannot do without them."""
    sentences, review = verification.sentences, ReviewResult()
    failed = [sentence for sentence in sentences if sentence.verdict == "unsupported"]
    kept = [sentence for sentence in sentences if sentence.verdict != "unsupported"]
    doubtful = [sentence for sentence in kept if sentence.verdict == "doubtful"]
    # No review can save a draft that the exact checks have already made misleading.
    if doubtful and not is_omission_misleading(draft, kept, failed):
        review = await review_sentences(doubtful)
        kept = [one for one in kept if one.verdict == "supported" or one in review.supported]
        failed = [sentence for sentence in sentences if sentence not in kept]
    if not failed:
        return await _build_labelled_answer(context, draft, kept, verification)
    problems = tuple(
        f'"{sentence.text}": {sentence.problem or "its source does not support it"}.'
        for sentence in failed
    )
    await context.services.run_in_thread(_record_problems, draft, problems)
    if is_omission_misleading(draft, kept, failed) or any(s in review.essential for s in failed):
        return Rejection(problems)
    text, kept = remove_sentences(draft, kept, failed)
    is_main_answer_kept = not is_first_statement_removed(kept, failed)
    # Words before the first statement, such as "Yes.", would remain without their support.
    if not kept or (not is_main_answer_kept and failed[0].start > 0):
        return Rejection(problems)
    answer = await _build_labelled_answer(context, text, kept, verification)
    if is_main_answer_kept and not is_question_part_removed(context.question, kept, failed):
        return answer
    return Rejection(problems, answer, is_main_answer_kept)


def _record_problems(draft: str, problems: Sequence[str]) -> None:
    span = trace.get_current_span()
    span.set_attribute("deskcrew.text.draft", mask_text(draft))
    span.set_attribute("deskcrew.text.problems", mask_text("\n".join(problems)))


async def _build_labelled_answer(
    context: RequestContext,
    text: str,
    sentences: Sequence[SentenceVerdict],
    verification: Verification,
) -> Answer:
    answer = await context.services.run_in_thread(
        _build_answer, context, text, sentences, verification
    )
    if any(sentence.is_adapted_code for sentence in sentences):
        answer = append_notice(answer, await context.get_message("adapted_code"))
    if answer.unsure:
        answer = append_notice(answer, await context.get_message("unsure"))
    return answer


def _build_answer(
    context: RequestContext,
    draft: str,
    sentences: Sequence[SentenceVerdict],
    verification: Verification,
) -> Answer:
    """Blocking; call it in a worker thread."""
    cited_numbers = dict.fromkeys(number for sentence in sentences for number in sentence.cites)
    numbers = {old: new for new, old in enumerate(cited_numbers, 1)}
    cited = [context.evidence.entries[old - 1] for old in numbers]
    # Contact details from an upload or a tool result are unmasked only in a private chat.
    is_private = context.request.asker.private
    displayable_texts = [
        context.masker.unmask_text(entry.text) if is_private else entry.text
        for entry in cited
        if is_private or entry.kind in ("document", "web")
    ]

    def mask_for_display(text: str) -> str:
        return mask_reply(context.masker.unmask_text(text), displayable_texts)

    renumbered = renumber_citations(draft, numbers).strip()
    reply = mask_for_display(renumbered)
    return Answer(
        reply=reply,
        citations=tuple(build_citation(entry, numbers[entry.number]) for entry in cited),
        claims=tuple(
            Claim(
                text=sentence.text if reply == renumbered else mask_for_display(sentence.text),
                cites=tuple(numbers[old] for old in sentence.cites),
                supported=True,
                support=strip_placeholder_numbers(sentence.support),
            )
            for sentence in sentences
        ),
        confidence=verification.confidence,
        unsure=verification.unsure,
    )
