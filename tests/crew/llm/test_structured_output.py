"""`ModelCall.output_type` gives the same validated result on every provider."""

import pytest
from pydantic import BaseModel, Field

from crew.llm.budget import RequestBudget
from crew.llm.client import ModelCall
from crew.llm.prompts import Prompt
from crew.llm.session import ModelSession
from crew.settings import LimitSettings, ModelSettings
from crew.stop_causes import RequestAbortedError
from tests.fakes.anthropic.server import build_output_reply

pytestmark = pytest.mark.parametrize("provider", ["anthropic", "bedrock", "local"])


class Room(BaseModel):
    name: str = Field(max_length=10)


class Booking(BaseModel):
    rooms: tuple[Room, ...] = Field(max_length=2)


VALID_REPLY = build_output_reply(rooms=[{"name": "Birch"}])


def require_rooms(booking):
    if not booking.rooms:
        raise ValueError("Name a room.")


@pytest.fixture
def session(create_client, provider):
    call = ModelCall(
        ModelSettings(provider=provider).direct_model_id,
        Prompt("test.v1", "Book rooms."),
        [{"role": "user", "content": "Birch, please."}],
        output_type=Booking,
        check_output=require_rooms,
    )
    return lambda: ModelSession(create_client(provider), RequestBudget(LimitSettings()), call)


async def test_returns_validated_output(session, model, provider):
    model.enqueue_replies(VALID_REPLY)

    reply = await session().request_reply()

    assert (reply.output, reply.calls) == (Booking(rooms=(Room(name="Birch"),)), ())
    [recorded] = model.requests
    assert recorded.output_name == "Booking"
    assert bool(recorded.tools) == (provider == "local") != bool(recorded.output_format)


@pytest.mark.parametrize(
    ("invalid_reply", "expected_correction"),
    [
        (build_output_reply(rooms=[{"name": "x" * 11}]), "rooms.0.name: String should have"),
        (build_output_reply(rooms=[]), "Name a room."),
    ],
)
async def test_corrects_invalid_output(session, model, invalid_reply, expected_correction):
    model.enqueue_replies(invalid_reply, VALID_REPLY)

    reply = await session().request_reply()

    assert reply.output.rooms[0].name == "Birch"
    assert expected_correction in model.requests[1].text


async def test_aborts_after_two_corrections(session, model):
    model.default_responder = "Birch is booked."

    with pytest.raises(RequestAbortedError, match="malformed"):
        await session().request_reply()

    assert len(model.requests) == 3
