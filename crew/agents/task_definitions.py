"""The goal of each agent, and the description and expected output of each kind of task."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from crew.plans import Plan

GOALS = {
    "supervisor": "Meet the request with the least work, and say only what the evidence says.",
    "researcher": "Find what answers the request.",
    "analyst": "Get every figure and comparison right.",
    "reader": "Report what the person's own files say.",
    "action_taker": "Propose exactly the action that was asked for.",
    "reviewer": "Let no unsupported statement through.",
    "escalation": "Give a colleague all that they need to take over.",
}


class Review(BaseModel):
    supported_ids: list[int] = Field(description="The sentences that their sources fully support.")
    essential_ids: list[int] = Field(
        description="The other sentences without which the rest of the draft would mislead."
    )


class HandOver(BaseModel):
    summary: str = Field(min_length=1)


class TaskDefinition(NamedTuple):
    role: str
    """A key of `GOALS`."""
    prompt_names: tuple[str, ...]
    """The files in crew/prompts that form the agent's backstory."""
    description: str
    expected_output: str
    output_type: type[BaseModel] | None = None


_CITED_REPLY = "A short, cited answer, or one of the signal words."
_CITED_ANSWER = (
    "A short, cited answer to this task alone, or one of the signal words. The person reads it "
    "after the earlier notes, so do not repeat them."
)

PLAN_TASK = TaskDefinition("supervisor", ("supervisor",), "Plan the request.", "The plan.", Plan)
TRANSCRIPTION_TASK = TaskDefinition(
    "reader", ("screenshot",), "Transcribe the images.", "Their exact text, or UNREADABLE."
)
DRAFT_TASK = TaskDefinition(
    "supervisor", ("answering",), "Write the reply to the request.", _CITED_REPLY
)
CORRECTION_TASK = TaskDefinition(
    "supervisor", ("correction", "answering"), "Correct the draft.", _CITED_REPLY
)
REVIEW_TASK = TaskDefinition(
    "reviewer", ("reviewer",), "Judge the sentences.", "The verdicts.", Review
)
STEP_TASKS = {
    "researcher": TaskDefinition(
        "researcher", ("researcher", "answering"), "Research this:", _CITED_ANSWER
    ),
    "analyst": TaskDefinition("analyst", ("analyst", "answering"), "Analyse this:", _CITED_ANSWER),
    "reader": TaskDefinition(
        "reader", ("reader", "answering"), "Answer this from the uploads:", _CITED_ANSWER
    ),
    "action_taker": TaskDefinition(
        "action_taker",
        ("action_taker",),
        "Propose this action:",
        "One tool call, or CLARIFY or NO_ANSWER.",
    ),
    "escalation": TaskDefinition(
        "escalation", ("escalation",), "Hand this to a person:", "The summary.", HandOver
    ),
}
