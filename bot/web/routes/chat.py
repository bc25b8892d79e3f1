"""Routes for questions, plans and uploads."""

import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field

from adapters.core.events import MAX_ATTACHMENT_BYTES, MessageReceived
from adapters.web.upload_store import PendingUploadStore, UploadQuotaError
from bot.chat.attachments import MAX_ATTACHMENTS
from bot.web import sse
from bot.web.authentication import Caller, ChatCaller, build_invalid_token_error
from bot.web.chat_service import ChatProgress, ChatResult, ChatService
from bot.web.dependencies import ChatServiceDep, RedisDep
from bot.web.errors import ErrorResponse, StrictBody
from bot.web.routes.parameters import Id

router = APIRouter(tags=["Chat"])

_Conversation = Annotated[Id | None, Field(description="Continues it. Left out, one is started.")]
_REPLY_TIMEOUT_MESSAGE = "The desk has not replied yet. Its reply will appear in conversation {}."
_BINARY_CONTENT_SCHEMA = {
    "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
}


class Question(StrictBody):
    # The constraint also makes pydantic reject text that is not valid Unicode.
    question: str = Field(min_length=0, description="May be empty where files are attached.")
    conversation: _Conversation = None
    uploads: list[Id] = Field([], max_length=MAX_ATTACHMENTS, description="From `/api/uploads`.")


class PlanRequest(StrictBody):
    question: str = Field(pattern=r"\S")
    conversation: _Conversation = None


class Accepted(BaseModel):
    conversation: str


class Uploaded(BaseModel):
    id: str


@router.post("/chat", name="chat", responses={504: {"model": ErrorResponse}})
async def ask_question(
    caller: ChatCaller, chat_service: ChatServiceDep, body: Question
) -> ChatResult:
    """Ask, and wait for the verified reply. Chat commands work here too."""
    question = await chat_service.submit_question(
        caller, body.question, body.conversation, body.uploads
    )
    return await _wait_for_result(chat_service, caller, question)


@router.post(
    "/chat/stream",
    name="chat_stream",
    responses=sse.build_openapi_responses(
        "`accepted`, any number of `progress`, then `reply` or `error`."
    ),
)
async def stream_answer(
    caller: ChatCaller, chat_service: ChatServiceDep, body: Question
) -> sse.EventStream:
    """Ask, and get server-sent events. Text comes only once it is verified, in `reply`."""
    question = await chat_service.submit_question(
        caller, body.question, body.conversation, body.uploads
    )
    return sse.EventStream(_stream_reply_events(chat_service, caller, question))


@router.post("/plan", name="plan", responses={504: {"model": ErrorResponse}})
async def preview_plan(
    caller: ChatCaller, chat_service: ChatServiceDep, body: PlanRequest
) -> ChatResult:
    """The steps that a request would take. None of them is taken."""
    question = await chat_service.submit_question(
        caller, f"/plan {body.question}", body.conversation
    )
    return await _wait_for_result(chat_service, caller, question)


@router.post(
    "/uploads",
    name="upload",
    status_code=201,
    max_body_size=MAX_ATTACHMENT_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": _BINARY_CONTENT_SCHEMA}},
)
async def upload_file(
    caller: ChatCaller,
    redis: RedisDep,
    request: Request,
    name: Annotated[str, Query(min_length=1, max_length=255)],
) -> Uploaded:
    """The body is the file. Attach it to a question within ten minutes."""
    try:
        upload_id = await PendingUploadStore(redis).add_upload(
            caller.user.id, name, await request.body()
        )
    except UploadQuotaError as error:
        raise HTTPException(429, str(error)) from error
    return Uploaded(id=upload_id)


async def _wait_for_result(
    chat_service: ChatService, caller: Caller, question: MessageReceived
) -> ChatResult:
    results = [
        update
        async for update in chat_service.poll_for_reply(caller, question)
        if isinstance(update, ChatResult)
    ]
    if await caller.is_expired_or_revoked():
        raise build_invalid_token_error()
    if not results:
        raise HTTPException(504, _REPLY_TIMEOUT_MESSAGE.format(question.conversation.chat))
    return results[0]


async def _stream_reply_events(
    chat_service: ChatService, caller: Caller, question: MessageReceived
) -> AsyncIterator[bytes]:
    yield sse.encode_event("accepted", Accepted(conversation=question.conversation.chat))
    update, last_sent_at = None, time.monotonic()
    async for update in chat_service.poll_for_reply(caller, question):
        if await caller.is_expired_or_revoked():
            yield sse.encode_event(
                "error", ErrorResponse(detail=build_invalid_token_error().detail)
            )
            return
        if update:
            yield sse.encode_event(
                "progress" if isinstance(update, ChatProgress) else "reply", update
            )
        elif time.monotonic() - last_sent_at > sse.KEEP_ALIVE_INTERVAL_SECONDS:
            last_sent_at = time.monotonic()
            yield sse.KEEP_ALIVE
    if not isinstance(update, ChatResult):
        yield sse.encode_event(
            "error", ErrorResponse(detail=_REPLY_TIMEOUT_MESSAGE.format(question.conversation.chat))
        )
