"""Maps exceptions to error responses: a status code and a `detail` message."""

import json
from collections.abc import Mapping

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from redis.exceptions import RedisError

from crew.validation import format_validation_errors
from knowledge.errors import KnowledgeError
from workers.errors import OperationRejectedError, RejectionCode

_STATUS_BY_ERROR_CODE: Mapping[RejectionCode, int] = {
    "not_found": 404,
    "not_allowed": 403,
    "outdated": 409,
    "closed": 409,
    "invalid": 422,
    "limit": 429,
}
_MAX_REPORTED_ERRORS = 5


class ErrorResponse(BaseModel):
    detail: str


class StrictBody(BaseModel, extra="forbid"):
    """A request body. An unknown field causes a 422."""


def build_error_response(status: int, detail: str) -> Response:
    # ASCII output, because an unknown field's name may contain a lone surrogate.
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")


def build_not_found_error(resource_name: str) -> HTTPException:
    """Build a 404, which is also the response for another user's resource."""
    return HTTPException(404, f"There is no such {resource_name}, or not any more.")


def register_exception_handlers(app: FastAPI) -> None:
    @app.exception_handler(OperationRejectedError)
    async def handle_rejection(_: Request, error: OperationRejectedError) -> Response:
        return build_error_response(_STATUS_BY_ERROR_CODE[error.code], str(error))

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        # FastAPI leaves the body as bytes if its content type is not JSON.
        if isinstance(error.body, bytes) or error.errors()[0]["type"] == "json_invalid":
            return build_error_response(
                422, "Send valid JSON, with `Content-Type: application/json`."
            )
        detail = format_validation_errors(error.errors(), max_errors=_MAX_REPORTED_ERRORS)
        return build_error_response(422, detail)

    @app.exception_handler(RedisError)
    async def handle_redis_error(_: Request, __: RedisError) -> Response:
        return build_error_response(503, "Redis does not answer. Try again in a moment.")

    @app.exception_handler(KnowledgeError)
    async def handle_store_error(_: Request, __: KnowledgeError) -> Response:
        return build_error_response(
            503, "The search store cannot be used. `deskcrew doctor` says why."
        )
