"""The Bolt app and its listeners. An envelope is acknowledged unless storing its event failed."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError

from adapters.core.errors import PlatformError
from adapters.core.protocols import Host
from adapters.core.replies import Form
from adapters.slack import parser
from adapters.slack.client import BotIdentity, Json, SlackClient, configure_sdk_logger
from adapters.slack.ingestion import EventIngestor
from adapters.slack.membership_cache import MembershipCache
from adapters.slack.renderer import build_modal
from adapters.transport.background_tasks import BackgroundTasks

logger = logging.getLogger(__name__)

_MATCH_ALL_PATTERN = re.compile("")


class _MalformedPayloadError(Exception):
    """The payload is invalid, so a redelivery would fail too."""


class EventListener:
    def __init__(
        self,
        api: SlackClient,
        identity: BotIdentity,
        host: Host,
        membership_cache: MembershipCache,
        ingestor: EventIngestor,
        background: BackgroundTasks,
    ) -> None:
        self._api = api
        self._identity = identity
        self._host = host
        self._membership_cache = membership_cache
        self._ingestor = ingestor
        self._background = background
        self.app = AsyncApp(
            name="deskcrew",
            client=api.client,
            logger=configure_sdk_logger(),
            authorize=_build_authorize_result,
            # A listener stores its event before the envelope is acknowledged.
            process_before_response=True,
            raise_error_for_unhandled_request=True,
            # The parser ignores the bot's messages; its membership events update the cache.
            ignoring_self_events_enabled=False,
            # Socket Mode and this app need none of these, and each would run for every event.
            request_verification_enabled=False,
            ssl_check_enabled=False,
            url_verification_enabled=False,
            attaching_function_token_enabled=False,
            attaching_conversation_kwargs_enabled=False,
        )
        # Bolt runs only the first listener that matches.
        self.app.event("message")(self._handle_message)
        self.app.event("app_mention")(self._handle_message)
        self.app.event(_MATCH_ALL_PATTERN)(self._update_membership_cache)
        self.app.command(_MATCH_ALL_PATTERN)(self._handle_command)
        self.app.block_action(_MATCH_ALL_PATTERN)(self._handle_click)
        self.app.view_submission(_MATCH_ALL_PATTERN)(self._handle_submission)
        self.app.error(self._handle_error)

    async def _update_membership_cache(self, body: Json) -> None:
        with _translate_payload_errors():
            self._membership_cache.apply_event(body)

    async def _handle_message(self, body: Json) -> None:
        await self._update_membership_cache(body)
        with _translate_payload_errors():
            event = parser.parse_message(body["event"], self._identity.user, self._identity.team)
        if event:
            await self._ingestor.ingest_event(event)

    async def _handle_command(self, body: Json, ack: AsyncAck) -> None:
        with _translate_payload_errors():
            event = parser.parse_command(body, self._identity.user, self._identity.team)
        await self._ingestor.ingest_event(event)
        await ack()

    async def _handle_click(self, body: Json, ack: AsyncAck) -> None:
        with _translate_payload_errors():
            click = parser.parse_click(body, self._identity.team)
            event = parser.parse_button_press(body, click)
        if form := await self._host.get_form(click.action):
            # `trigger_id` expires after 3 s, so no lookup precedes opening the modal.
            self._background.start_task(self._open_modal(form, click, body))
        else:
            await self._ingestor.ingest_event(event)
        await ack()

    async def _handle_submission(self, body: Json, ack: AsyncAck) -> None:
        with _translate_payload_errors():
            click = parser.Click.model_validate_json(body["view"]["private_metadata"])
            event = parser.parse_button_press(body, click)
        await self._ingestor.ingest_event(event)
        await ack()

    async def _handle_error(self, error: Exception) -> BoltResponse:
        if isinstance(error, BoltUnhandledRequestError | _MalformedPayloadError):
            logger.info("Ignored a payload of an unknown type or structure")
            return BoltResponse(status=200)
        logger.error("Could not store an event: %s", type(error).__name__)
        return BoltResponse(status=500)

    async def _open_modal(self, form: Form, click: parser.Click, body: Json) -> None:
        view = build_modal(form, click.model_dump_json())
        try:
            await self._api.call_method("views.open", trigger_id=body.get("trigger_id"), view=view)
        except PlatformError as error:
            logger.warning("Could not open a form: %s", error)
            with suppress(PlatformError):
                await self._api.call_method(
                    "chat.postEphemeral",
                    channel=click.conversation.chat,
                    user=body["user"]["id"],
                    text="The form did not open. Please press the button again.",
                )


async def _build_authorize_result(team_id: str | None) -> AuthorizeResult:
    """Avoid Bolt's own `auth.test` call before the first acknowledgement."""
    return AuthorizeResult(enterprise_id=None, team_id=team_id)


@contextmanager
def _translate_payload_errors() -> Iterator[None]:
    try:
        yield
    except LookupError, TypeError, AttributeError, ValidationError:
        raise _MalformedPayloadError from None
