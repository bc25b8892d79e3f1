"""Renders approval requests. User text goes in labeled values, never in Markdown."""

from adapters.core.replies import Button, Form, FormInput, LabeledValue, Reply
from workers.approvals.editing import build_edit_form, format_argument
from workers.approvals.models import Approval
from workers.cases.formatting import (
    build_withheld_field,
    format_conversation,
    format_timestamp,
    format_user,
)

REVOKED_WARNING = "The requester's access was revoked after this request was filed."
_REASON_FORM = Form(title="Reject the request", inputs=(FormInput(name="reason", label="Why?"),))


def format_state(approval: Approval) -> str:
    match approval.state:
        case "pending":
            return f"Pending ({len(approval.votes)} of {approval.required})"
        case "approved" if approval.attempts:
            return f"Approved, waiting for attempt {approval.attempts + 1}"
        case "approved":
            return "Approved, not started yet"
        case "unknown":
            return "Outcome unknown"
        case state:
            return state.capitalize()


def list_warnings(approval: Approval) -> list[str]:
    warnings = [REVOKED_WARNING] if approval.requester_revoked else []
    return warnings + [
        format_link_warning(voter.id)
        for voter in approval.votes
        if voter.id in approval.linked_voter_ids
    ]


def format_link_warning(reviewer_id: str) -> str:
    return (
        f"{reviewer_id} and the requester are linked by an invitation or a token, and may be one "
        "person. The decision counts because there is no other reviewer."
    )


def render_card(approval: Approval) -> Reply:
    facts = [
        LabeledValue(label="Asked by", value=format_user(approval.asker)),
        LabeledValue(label="Where", value=format_conversation(approval.origin.conversation)),
        LabeledValue(label="Why", value=approval.reason or "No reason was given."),
        LabeledValue(label="Tool", value=approval.tool),
        # Prefixed, so that no argument name can spoof one of the card's own labels.
        *(
            LabeledValue(label=f"Argument {name}", value=format_argument(value))
            for name, value in approval.arguments.items()
        ),
    ]
    facts += (LabeledValue(label="Warning", value=warning) for warning in list_warnings(approval))
    if approval.edited_by:
        facts.append(LabeledValue(label="Edited by", value=format_user(approval.edited_by)))
    if approval.votes:
        facts.append(
            LabeledValue(label="Approved by", value=", ".join(map(format_user, approval.votes)))
        )
    if approval.closed_by:
        verb = approval.state if approval.state in ("rejected", "cancelled") else "settled"
        facts.append(
            LabeledValue(label=f"{verb.capitalize()} by", value=format_user(approval.closed_by))
        )
    if approval.result:
        facts.append(
            _build_result_field(
                approval, "Shown only to the asker." if approval.personal_result else ""
            )
        )
    advice = ". Check whether it took effect, then say so." if approval.state == "unknown" else ""
    expiry = (
        f", expires {format_timestamp(approval.expires_at)}" if approval.state == "pending" else ""
    )
    return Reply(
        title=f"Request {approval.id}: {approval.tool}",
        markdown=f"**{format_state(approval)}**{advice}",
        facts=tuple(facts),
        footer=f"Version {approval.version}{expiry}",
        buttons=_build_buttons(approval),
    )


def render_restricted_card(approval: Approval, reviewer_id: str) -> Reply:
    """Omit the arguments and the result, and the buttons that need them."""
    card = render_card(approval.copy_with(arguments={}, result=""))
    withheld = build_withheld_field("Any argument", approval.document_collections, reviewer_id)
    # A button with a form would disclose `seal`, which also opens the prefilled Edit form.
    reject = approval.build_button("Reject", "reject", "danger")
    buttons = (reject,) if approval.state == "pending" else card.buttons
    return card.model_copy(update={"facts": (*card.facts, withheld), "buttons": buttons})


def format_delivery_failure(approval: Approval, *, is_final: bool) -> str:
    retry = "I will not try again" if is_final else "I keep trying"
    return (
        f"I could not deliver request {approval.id} to the reviewers' chat, and {retry}. Nothing "
        "has run. Reviewers can find it with `pending`, so tell one of them another way."
    )


def render_redacted_card(approval: Approval) -> Reply:
    return approval.render_redacted_card(f"Request {approval.id}", format_flagged_state(approval))


def format_flagged_state(approval: Approval) -> str:
    return format_state(approval) + (", requester revoked" if approval.requester_revoked else "")


def render_status(approval: Approval) -> Reply:
    """Render the requester's status message, which is edited as the state changes."""
    footer = f"Request {approval.id} for {approval.tool}"
    if approval.state != "pending":
        # One text for "approved" and "running", because platforms rate-limit edits.
        line = "Approved" if approval.state in ("approved", "running") else format_state(approval)
        return Reply(markdown=f"**{line}**", footer=footer)
    if approval.reviewable:
        pending_text = f"**{format_state(approval)}**. Nothing runs until a reviewer approves it."
        if not approval.has_reader:
            pending_text += (
                " No reviewer may read the documents that it draws on, so none can approve it "
                "yet: ask an admin to give one of them access."
            )
        text = f"{approval.preface}\n\n{pending_text}".strip()
    else:
        missing = "nobody is listed to give it" if approval.channel else "nobody has been told"
        setting = "the reviewers" if approval.channel else "a reviewers' channel"
        text = f"Nothing has run. This needs approval, and {missing}: an admin must set {setting}."
    return Reply(markdown=text, footer=footer, buttons=(approval.build_button("Cancel", "cancel"),))


def render_outcome(approval: Approval) -> Reply:
    """Render the new message that notifies the requester of the outcome."""
    is_manually_resolved = approval.closed_by is not None
    text = {
        "done": "A reviewer checked: it took effect."
        if is_manually_resolved
        else "Approved and done.",
        "failed": "A reviewer checked: it had no effect."
        if is_manually_resolved
        else "Approved, but it failed.",
        "rejected": "A reviewer rejected your request. Nothing ran.",
        "expired": "Your request expired before it was approved. Nothing ran.",
        "unknown": "Your request was approved and started, but I cannot tell whether it took "
        "effect. It will not run again by itself; a reviewer has to check.",
    }[approval.state]
    if approval.edited_by and approval.attempts:
        text += " A reviewer had edited its arguments."
    if approval.resume is not None and approval.state != "done":
        text += " I have not gone on with the remaining steps."
    return Reply(
        markdown=text,
        facts=(_build_result_field(approval),) if approval.result else (),
        footer=f"Request {approval.id} for {approval.tool}",
    )


def _build_result_field(approval: Approval, replacement: str = "") -> LabeledValue:
    if approval.state == "rejected":
        return LabeledValue(label="Reason", value=approval.result)
    label = "Result" if approval.state == "done" else "Problem"
    return LabeledValue(label=label, value=replacement or approval.result)


def _build_buttons(approval: Approval) -> tuple[Button, ...]:
    if approval.state == "pending":
        return (
            approval.build_button("Approve", "approve", "primary"),
            approval.build_button("Reject", "reject", "danger", _REASON_FORM),
            approval.build_button("Edit", "edit", form=build_edit_form(approval.arguments)),
        )
    if approval.state == "unknown":
        return (
            approval.build_button("It took effect", "happened"),
            approval.build_button("It had no effect", "nothing"),
        )
    return ()
