"""The sample hospital's tools: a personal lookup and an action that needs approval."""

import asyncio
import json
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, Field

from crew.tools.action_files import write_file_once
from crew.tools.tool import Tool, ToolContext

_CLINICS = ("Cardiology", "Dermatology", "Imaging", "Orthopaedics", "Physiotherapy")


class NoArguments(BaseModel, frozen=True, extra="forbid"):
    """Whose appointment it is comes from the platform, so there is nothing to ask for."""


class Refill(BaseModel, frozen=True, extra="forbid"):
    prescription: str = Field(
        min_length=1, max_length=80, description="The number on the label, such as RX-20417."
    )


async def _look_up_appointment(_: NoArguments, context: ToolContext) -> str:
    """Return a fictional appointment next week, derived from a hash of the requester's id."""
    seed = zlib.crc32(context.asker.id.encode())
    today = datetime.now(UTC).date()
    day = today + timedelta(days=7 - today.weekday() + seed % 5)
    return (
        f"Your next appointment is in {_CLINICS[seed // 5 % 5]} on {day:%A} {day.day} {day:%B %Y} "
        f"at {8 + seed // 25 % 9:02}:{seed // 225 % 4 * 15:02}. This is sample data."
    )


def build_hospital_tools(data_dir: Path) -> list[Tool]:
    async def stage_refill(refill: Refill, context: ToolContext) -> str:
        record = json.dumps({"patient": context.asker.id, "prescription": refill.prescription})
        path = data_dir / "refills" / f"{context.digest}.json"
        await asyncio.to_thread(write_file_once, path, record.encode())
        return (
            f"A refill of {refill.prescription} is staged for the sample hospital's pharmacist, "
            f"as refills/{path.name} in the data directory."
        )

    return [
        Tool(
            name="look_up_appointment",
            description="Look up the asker's own next appointment.",
            arguments=NoArguments,
            run=_look_up_appointment,
            read_only=True,
            personal=True,
        ),
        Tool(
            name="stage_refill",
            description="Stage a refill of one of the asker's prescriptions for the pharmacist.",
            arguments=Refill,
            run=stage_refill,
            idempotent=True,
            personal=True,
        ),
    ]
