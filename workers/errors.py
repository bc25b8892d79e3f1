"""The error for an operation that a user requested and that was rejected."""

from typing import Literal

RejectionCode = Literal["not_found", "not_allowed", "outdated", "closed", "invalid", "limit"]


class OperationRejectedError(Exception):
    """No state changed. The message is only for that user, and is never logged."""

    def __init__(self, code: RejectionCode, message: str) -> None:
        super().__init__(message)
        self.code = code
