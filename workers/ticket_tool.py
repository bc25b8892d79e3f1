"""The `create_ticket` tool, which opens a ticket once its request is approved."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from crew.tools.registry import ToolRegistry
from crew.tools.tool import Tool, ToolContext, ToolError
from workers.case_manager import CaseManager
from workers.cases.formatting import MAX_TEXT_CHARACTERS
from workers.tickets.cards import format_confirmation
from workers.tickets.masking import mask_secrets

TOOL_NAME = "create_ticket"

# Masked during validation, so that the approval card and the audit log hold the masked text too.
MaskedText = Annotated[str, AfterValidator(mask_secrets)]


class TicketArguments(BaseModel, frozen=True, extra="forbid"):
    subject: MaskedText = Field(
        min_length=1, max_length=300, description="What is needed, in one line."
    )
    details: MaskedText = Field(
        "", max_length=MAX_TEXT_CHARACTERS, description="What the team needs to know."
    )
    urgent: bool = Field(False, description="Whether it cannot wait.")


def register_ticket_tool(registry: ToolRegistry, case_manager: CaseManager) -> None:
    """Add `create_ticket` to `registry`, from which `case_manager` was constructed."""

    async def create_ticket(arguments: TicketArguments, context: ToolContext) -> str:
        tickets = case_manager.tickets
        approval = await case_manager.approvals.find_request(context.approval_id or "")
        if approval is None:
            raise ToolError("A ticket is created only for an approved request.")
        ticket = tickets.build_ticket(
            context.idempotency_key,
            approval.asker,
            approval.origin,
            context.asker,
            question=arguments.subject,
            reason=f"Requested, and approved as {approval.id}",
        ).copy_with(
            summary=arguments.details,
            urgent=arguments.urgent,
            personal=approval.personal,
            request_collections=approval.collections,
            confirmed=True,
        )
        return format_confirmation(await tickets.submit_ticket(ticket))

    tool = Tool(
        name=TOOL_NAME,
        description="Open a ticket for the support team, who reply in this conversation.",
        arguments=TicketArguments,
        run=create_ticket,
        idempotent=True,
    )
    registry.register_tool(tool)
