"""Parses Slack payloads into events. Sender and audience are least privileged until resolved."""

import re
import time

from pydantic import BaseModel

from adapters.core.events import (
    Attachment,
    ButtonPressed,
    CommandReceived,
    Conversation,
    MessageReceived,
    PlatformUser,
)
from adapters.slack.client import Json

PLATFORM = "slack"

_USER_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast", "me_message")
_MARKUP_PATTERN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_ESCAPES = {"&lt;": "<", "&gt;": ">", "&amp;": "&"}


class ReplyToken(BaseModel, frozen=True):
    """The user and Unix time of a command or click."""

    user: str
    issued: float
    url: str | None = None
    """A command's `response_url`. A click's is never used: it could overwrite the card."""
    command: str | None = None
    """The command's event id."""


class Click(BaseModel, frozen=True):
    """A pressed button and its location. A modal stores it in `private_metadata`."""

    action: str
    conversation: Conversation
    message: str | None


def qualify_id(slack_id: str) -> str:
    return f"{PLATFORM}:{slack_id}"


def unqualify_id(qualified_id: str) -> str:
    return qualified_id.removeprefix(f"{PLATFORM}:")


def parse_message(event: Json, bot_user: str, team: str) -> MessageReceived | None:
    """Return None for edits, system notices and bot messages."""
    user = event.get("user")
    if event.get("subtype") not in _USER_MESSAGE_SUBTYPES or event.get("bot_id"):
        return None
    if user in (None, bot_user, "USLACKBOT"):
        return None
    raw_text, is_direct = event.get("text") or "", event.get("channel_type") == "im"
    mentioned = {
        target for target, _ in _MARKUP_PATTERN.findall(raw_text) if target[:1] in ("@", "!")
    }
    # A forwarded message is not in `text`, and has its own files.
    forwards = [
        attachment for attachment in event.get("attachments") or () if attachment.get("is_share")
    ]
    forwarded_texts = [
        decode_text(forward["text"], bot_user) for forward in forwards if forward.get("text")
    ]
    files = [file for message in (event, *forwards) for file in message.get("files") or ()]
    return MessageReceived(
        # One mention arrives as `message` and as `app_mention`, under different event ids.
        id=qualify_id(f"{event['channel']}:{event['ts']}"),
        sender=PlatformUser(id=qualify_id(user)),
        conversation=Conversation(
            platform=PLATFORM,
            chat=event["channel"],
            thread=event.get("thread_ts") or event["ts"],
            server=team,
            audience="private" if is_direct else "mixed",
        ),
        message=event["ts"],
        text="\n".join([decode_text(raw_text, bot_user), *forwarded_texts]).strip(),
        addressed=is_direct or event["type"] == "app_mention" or f"@{bot_user}" in mentioned,
        to_others=bool(mentioned - {f"@{bot_user}"}),
        forwarded=bool(forwarded_texts),
        attachments=tuple(map(parse_attachment, files)),
    )


def parse_attachment(file: Json) -> Attachment:
    """A file from another organisation may have only its `id`."""
    return Attachment(
        name=file.get("name") or file["id"],
        media_type=file.get("mimetype") or "",
        size=file.get("size") or 0,
        handle=file.get("url_private") or file["id"],
    )


def parse_command(body: Json, bot_user: str, team: str) -> CommandReceived:
    event_id = qualify_id(f"command:{body['trigger_id']}")
    return CommandReceived(
        id=event_id,
        sender=PlatformUser(id=qualify_id(body["user_id"])),
        conversation=Conversation(platform=PLATFORM, chat=body["channel_id"], server=team),
        reply_token=_serialize_reply_token(body["user_id"], body.get("response_url"), event_id),
        text=decode_text(body.get("text") or "", bot_user) or "help",
    )


def parse_click(body: Json, team: str) -> Click:
    container, message = body.get("container", {}), body.get("message", {})
    return Click(
        action=body["actions"][0]["value"],
        conversation=Conversation(
            platform=PLATFORM,
            chat=container.get("channel_id") or body["channel"]["id"],
            thread=container.get("thread_ts") or message.get("thread_ts"),
            server=team,
        ),
        message=message.get("ts"),
    )


def parse_button_press(body: Json, click: Click) -> ButtonPressed:
    """`body` is the click's payload, or the submission of the modal that the click opened."""
    user, view = body["user"]["id"], body.get("view")
    inputs = view["state"]["values"] if view else {}
    return ButtonPressed(
        id=qualify_id(f"click:{user}:{view['id'] if view else body['actions'][0]['action_ts']}"),
        sender=PlatformUser(id=qualify_id(user)),
        conversation=click.conversation,
        message=click.message,
        reply_token=_serialize_reply_token(user),
        action=click.action,
        values={name: block["value"].get("value") or "" for name, block in inputs.items()},
    )


def decode_text(text: str, bot_user: str) -> str:
    text = re.sub(rf"^\s*<@{bot_user}(\|[^<>]*)?>[,:]?|<@{bot_user}(\|[^<>]*)?> ?", "", text)
    text = _MARKUP_PATTERN.sub(lambda match: _decode_markup(match[1], match[2]), text)
    return re.sub("|".join(_ESCAPES), lambda match: _ESCAPES[match[0]], text).strip()


def _decode_markup(target: str, label: str | None) -> str:
    if target[:1] in ("@", "#"):
        return target[0] + (label or target[1:])
    if target[:1] == "!":
        return label or f"@{target[1:]}"
    # Slack auto-links URLs, email addresses and phone numbers; the label is the typed text.
    if label and (target.endswith(label) or target.startswith("tel:")):
        return label
    return f"{label} ({target})" if label else target.removeprefix("mailto:")


def _serialize_reply_token(user: str, url: str | None = None, command: str | None = None) -> str:
    return ReplyToken(user=user, issued=time.time(), url=url, command=command).model_dump_json()
