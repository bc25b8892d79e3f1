"""Platform errors, classified by the caller's response. Adapters translate SDK errors to these."""


class PlatformError(Exception):
    """The message is for operators and contains no token and no user text."""


class RetryLaterError(PlatformError):
    """A rate limit, an outage or a lost connection. The call may have taken effect."""

    def __init__(self, reason: str, delay: float | None = None) -> None:
        super().__init__(reason)
        self.delay = delay


class UndeliverableError(PlatformError):
    """A permanent failure: the chat does not exist, or the bot lacks permission there."""


class ConversationDeletedError(UndeliverableError):
    """The owner deleted the conversation, so no later attempt can succeed either."""


class MisconfiguredError(PlatformError):
    """A token, scope or intent is invalid. The message names the setting and the fix."""
