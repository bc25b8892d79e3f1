"""Formats a plan for the `plan` command."""

from collections.abc import Sequence

from crew.i18n.markup import escape_markdown, truncate_to_line
from crew.masking import mask_text, strip_placeholder_numbers
from crew.plans import Step
from crew.verifier.actions import has_action_claim

NO_MODEL_STEPS = "1. Search the documents and quote what answers."
_MAX_TASK_CHARACTERS = 300


def format_steps(steps: Sequence[Step]) -> str:
    """Return a numbered Markdown list."""
    lines = [f"{number}. {_format_step(step)}" for number, step in enumerate(steps, 1)]
    return "\n".join(lines) or "1. **Supervisor**"


def _format_step(step: Step) -> str:
    """The task text is model output, so it is omitted if it claims that an action has run."""
    specialist = f"**{step.specialist.replace('_', '-').capitalize()}**"
    if has_action_claim(step.task):
        return specialist
    task = strip_placeholder_numbers(mask_text(truncate_to_line(step.task, _MAX_TASK_CHARACTERS)))
    return f"{specialist}: {escape_markdown(task)}"
