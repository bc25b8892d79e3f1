"""Renders learned answers for reviewers and admins."""

from collections.abc import Sequence

from adapters.core.replies import (
    MAX_INITIAL_CHARACTERS,
    Button,
    Form,
    FormInput,
    LabeledValue,
    Reply,
)
from workers.cases.formatting import build_withheld_field
from workers.learned_answers.models import LearnedAnswer

PAGE_SIZE = 8


def render_card(learned_answer: LearnedAnswer) -> Reply:
    if learned_answer.state == "removed":
        return render_redacted_card(learned_answer)
    facts = [
        LabeledValue(label="Question", value=learned_answer.question),
        LabeledValue(label="Answer", value=learned_answer.answer),
    ]
    inputs = (
        _build_input("question", learned_answer.question),
        _build_input("answer", learned_answer.answer),
    )
    edit = learned_answer.build_button(
        "Edit", "edit", form=Form(title="Edit the answer", inputs=inputs)
    )
    if learned_answer.collection:
        facts.append(LabeledValue(label="Collection", value=learned_answer.collection))
        buttons: tuple[Button, ...] = (
            edit,
            learned_answer.build_button("Remove", "remove", "danger"),
        )
        footer = f"Cited as {learned_answer.source_name}"
    else:
        facts.append(
            LabeledValue(label="Asked in", value=", ".join(learned_answer.scope) or "No collection")
        )
        buttons = (
            _build_approve_button(learned_answer),
            edit,
            learned_answer.build_button("Discard", "remove", "danger"),
        )
        footer = "Check that nothing personal is left: everyone in the collection will read it."
    return Reply(
        title=f"Learned answer {learned_answer.id}",
        markdown=f"**{learned_answer.state.capitalize()}**",
        facts=tuple(facts),
        footer=footer,
        buttons=buttons,
    )


def render_restricted_card(learned_answer: LearnedAnswer, reviewer_id: str) -> Reply:
    card = render_redacted_card(learned_answer)
    if learned_answer.state == "removed":
        return card
    withheld = build_withheld_field("The text", learned_answer.document_collections, reviewer_id)
    remove = learned_answer.build_button(
        "Remove" if learned_answer.collection else "Discard", "remove", "danger"
    )
    return card.model_copy(update={"facts": (withheld,), "buttons": (remove,)})


def render_redacted_card(learned_answer: LearnedAnswer) -> Reply:
    return Reply(
        title=f"Learned answer {learned_answer.id}",
        markdown=f"**{learned_answer.state.capitalize()}**",
        buttons=()
        if learned_answer.state == "removed"
        else (learned_answer.build_button("Show", "show"),),
    )


def render_overview(learned_answers: Sequence[LearnedAnswer], page: int, *, more: bool) -> Reply:
    """Each button opens that answer's card, where it can be edited or removed."""
    buttons = [
        learned_answer.build_button(f"Open {learned_answer.id}", "show")
        for learned_answer in learned_answers
    ]
    if more:
        buttons.append(Button(label="Next page", action=f"learn:page:all:{page + 1}"))
    return Reply(
        title="Learned answers",
        markdown=""
        if learned_answers
        else "There are none here. They start as a reply to a ticket.",
        facts=tuple(
            LabeledValue(label=f"{item.id} ({item.collection or 'draft'})", value=item.question)
            for item in learned_answers
        ),
        footer=f"Page {page}" if more or page > 1 else "",
        buttons=tuple(buttons),
    )


def _build_input(name: str, text: str) -> FormInput:
    if len(text) > MAX_INITIAL_CHARACTERS:
        return FormInput(name=name, label=f"{name.capitalize()} (empty: unchanged)", required=False)
    return FormInput(name=name, label=name.capitalize(), initial=text)


def _build_approve_button(learned_answer: LearnedAnswer) -> Button:
    if len(learned_answer.scope) == 1:
        return learned_answer.build_button("Approve", "approve", "primary")
    choice = FormInput(name="collection", label="For which collection?", multiline=False)
    return learned_answer.build_button(
        "Approve", "approve", "primary", Form(title="Approve the answer", inputs=(choice,))
    )
