"""Records an outcome on the request's span, with references to the passages behind its text."""

from collections.abc import Mapping

from opentelemetry import trace
from pydantic import ValidationError

from crew.masking import mask_text
from crew.memory.references import PassageReference, build_references
from crew.outcomes import Answer, Evidence, Outcome

TEXT_PREFIX = "deskcrew.text."
QUESTION_ATTRIBUTE = f"{TEXT_PREFIX}question"
# One attribute per reference, because the trace store truncates each value.
REFERENCE_PREFIX = f"{TEXT_PREFIX}reference."

_REFERENCE_COUNT_ATTRIBUTE = "deskcrew.reference_count"
# OpenTelemetry drops a span's oldest attributes beyond 128.
_MAX_REFERENCES = 100


def annotate_span(masked_question: str, outcome: Outcome) -> None:
    citations = outcome.citations if isinstance(outcome, Answer) else ()
    # Drafts and tool results in the trace may also quote passages that the reply does not cite.
    retrieved = (
        Evidence(number=0, collection=passage.collection, source=passage.source, text=passage.text)
        for passage in outcome.retrieved_passages
    )
    references = list(build_references([*citations, *retrieved]))
    trace.get_current_span().set_attributes(
        {
            "deskcrew.decision": outcome.decision,
            "deskcrew.dollars": outcome.usage.dollars,
            "deskcrew.input_tokens": outcome.usage.input_tokens,
            "deskcrew.output_tokens": outcome.usage.output_tokens,
            QUESTION_ATTRIBUTE: masked_question,
            f"{TEXT_PREFIX}reply": "" if outcome.personal else mask_text(outcome.reply),
            _REFERENCE_COUNT_ATTRIBUTE: len(references),
            **{
                f"{REFERENCE_PREFIX}{index}": reference.model_dump_json()
                for index, reference in enumerate(references[:_MAX_REFERENCES])
            },
        }
    )


def parse_references(attributes: Mapping[str, object]) -> frozenset[PassageReference] | None:
    """Return the references that `annotate_span` stored, or None if they are incomplete."""
    try:
        return frozenset(
            PassageReference.model_validate_json(str(attributes[f"{REFERENCE_PREFIX}{index}"]))
            for index in range(int(str(attributes[_REFERENCE_COUNT_ATTRIBUTE])))
        )
    except KeyError, ValidationError:
        return None
