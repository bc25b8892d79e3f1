"""Deterministic input checks, which run before any search or model call."""

from collections.abc import Sequence

from opentelemetry import trace

from crew.i18n.markup import truncate_to_line
from crew.masking import strip_placeholder_numbers
from crew.moderation.classifier import Verdict
from crew.outcomes import Answer, Blocked, Escalation, Outcome
from crew.pipeline.context import RequestContext
from crew.request import Upload

tracer = trace.get_tracer(__name__)

MAX_SUMMARY_CHARACTERS = 1500


async def check_input(context: RequestContext) -> Outcome | None:
    """Mask the input. Return an outcome that ends the request, or None to continue."""
    verdict = await context.services.run_in_thread(_mask_and_classify_input, context)
    return (
        await _build_verdict_outcome(context, verdict)
        or await moderate_attachments(context, context.request.new_uploads)
        or await _answer_small_talk(context)
    )


async def moderate_attachments(
    context: RequestContext, uploads: Sequence[Upload], transcript: str = ""
) -> Outcome | None:
    """Classify the text of `uploads` and `transcript` like a typed message."""
    if context.resume_state or not (uploads or transcript):
        return None
    classifier = context.services.classifier

    def classify_attachments() -> tuple[Verdict, str]:
        for text in (
            transcript,
            *(upload.document.render_text() for upload in uploads if upload.document),
        ):
            if (verdict := classifier.classify_attachment(text)).kind != "allow":
                return verdict, f"An attachment that reads: {context.masker.mask_text(text)}"
        return Verdict(kind="allow"), ""

    return await _build_verdict_outcome(
        context, *await context.services.run_in_thread(classify_attachments)
    )


async def _build_verdict_outcome(
    context: RequestContext, verdict: Verdict, summary: str = ""
) -> Outcome | None:
    match verdict.kind:
        case "allow":
            return None
        case "manipulation" | "block_topic":
            return Blocked(reply=await context.get_message("blocked"), reason=verdict.reason)
        case "urgent" | "clinical" as kind:
            reply = await context.get_message(kind)
            return build_escalation(
                context, reply, verdict.reason, summary=summary, urgent=kind == "urgent"
            )
        case _:
            return build_escalation(
                context, await context.get_message("escalated"), verdict.reason, summary=summary
            )


def build_escalation(
    context: RequestContext, reply: str, reason: str, *, summary: str = "", urgent: bool = False
) -> Escalation:
    """`summary` must be masked. It is optional if the ticket shows the user's question."""
    if not summary and (context.resume_state or not context.question):
        summary = context.question or "An attachment."
    summary = truncate_to_line(strip_placeholder_numbers(summary), MAX_SUMMARY_CHARACTERS)
    return Escalation(reply=reply, reason=reason, summary=summary, urgent=urgent)


def _mask_and_classify_input(context: RequestContext) -> Verdict:
    with tracer.start_as_current_span("gate") as span:
        context.mask_input()
        if not context.request.question.strip():
            return Verdict(kind="allow")
        verdict = context.services.classifier.classify_message(
            context.request.question, context.request.history
        )
        span.set_attribute("deskcrew.verdict", verdict.kind)
        return verdict


async def _answer_small_talk(context: RequestContext) -> Outcome | None:
    request = context.request
    if request.has_new_image:
        return None  # After "hello", the screenshot is the question.
    has_context = bool(request.history or request.uploads or request.after)
    small_talk = context.services.message_catalog.small_talk.match_message(context.question)
    if small_talk is None:
        has_no_words = not any(map(str.isalnum, context.question))
        if has_no_words and not request.uploads and not request.after:
            return Answer(reply=await context.get_message("clarify"))
        return None
    kind, language = small_talk
    if kind == "clarify" and has_context:
        return None
    if kind == "acknowledgement" and request.history and request.history[-1].text.endswith("?"):
        return None  # "ok" answers the bot's question.
    context.language = language
    return Answer(reply=await context.get_message(kind))
