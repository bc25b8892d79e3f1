"""Slack's validation and rendering rules, written from its documentation, not from the adapter."""

import html
import json
import re
from functools import cache
from pathlib import Path

SPEC_DIRECTORY = (
    Path(__file__).resolve().parents[4] / "shared" / "specs" / "slack-methods" / "methods"
)

_READ = ("channels:read", "groups:read", "im:read", "mpim:read")
_HISTORY = ("channels:history", "groups:history", "im:history", "mpim:history")
# Calls per minute (None if unlimited), and the scopes of which one is required.
METHODS = {
    "apps.connections.open": (50, ()),
    "auth.test": (None, ()),
    "chat.delete": (50, ("chat:write",)),
    "chat.postEphemeral": (100, ("chat:write",)),
    "chat.postMessage": (None, ("chat:write",)),
    "chat.update": (50, ("chat:write",)),
    "conversations.history": (50, _HISTORY),
    "conversations.info": (50, _READ),
    "conversations.members": (100, _READ),
    "conversations.open": (50, ("im:write",)),
    "conversations.replies": (50, _HISTORY),
    "files.completeUploadExternal": (100, ("files:write",)),
    "files.getUploadURLExternal": (100, ("files:write",)),
    "files.info": (100, ("files:read",)),
    "reactions.add": (50, ("reactions:write",)),
    "reactions.remove": (20, ("reactions:write",)),
    "usergroups.list": (20, ("usergroups:read",)),
    "usergroups.users.list": (20, ("usergroups:read",)),
    "users.info": (100, ("users:read",)),
    "users.list": (20, ("users:read",)),
    "views.open": (100, ()),
}

_PING = re.compile(r"<(!(channel|here|everyone|subteam)|@)")
_MRKDWN_LINK = re.compile(r"<(\w+:[^|>]+)(?:\|([^>]*))?>")


class ApiError(Exception):
    """Becomes `ok: false`. A `violation` says that the request itself was wrong."""

    def __init__(self, code, violation=None, **extra):
        super().__init__(violation or code)
        self.code, self.violation, self.extra = code, violation, extra


def require_condition(condition, violation, code="invalid_blocks"):
    if not condition:
        raise ApiError(code, violation)


@cache
def _load_spec(method):
    path = SPEC_DIRECTORY / f"{method}.json"
    return json.loads(path.read_text()) if path.exists() else None


def check_against_spec(method, arguments, as_json):
    """Does nothing where the method reference is not beside the checkout."""
    if (spec := _load_spec(method)) is None:
        return
    unknown = set(arguments) - set(spec["args"]["properties"])
    missing = set(spec["args"]["required"]) - {"token", *arguments}
    require_condition(not unknown, f"unknown arguments {unknown}", "invalid_arguments")
    require_condition(not missing, f"missing arguments {missing}", "invalid_arguments")
    require_condition(
        not as_json or spec["json_input_supported"], "takes no JSON", "invalid_arguments"
    )


def check_message(message, *, update=False):
    text, blocks = message.get("text", ""), message.get("blocks") or []
    require_condition(text or blocks, "no text", "no_text")
    require_condition(len(text) <= 40_000, "text that would be truncated", "msg_too_long")
    require_condition(
        not update or len(text.encode()) <= 4000, "text over 4,000 bytes", "msg_too_long"
    )
    require_condition(len(blocks) <= 50, "more than 50 blocks")
    size = len(json.dumps(blocks, ensure_ascii=False))
    require_condition(size <= 40_000, "blocks too large", "msg_blocks_too_long")
    for block in blocks:
        _check_block(block)


def check_view(view):
    require_condition(view["type"] == "modal", "not a modal")
    for name in ("title", "submit", "close"):
        if name in view:
            _check_text(view[name], 24)
    require_condition(1 <= len(view["blocks"]) <= 100, "a modal takes 1 to 100 blocks")
    require_condition(len(view.get("private_metadata", "")) <= 3000, "private_metadata too long")
    require_condition(len(json.dumps(view)) <= 250_000, "view too large")
    ids = [block["block_id"] for block in view["blocks"] if "block_id" in block]
    require_condition(len(ids) == len(set(ids)), "repeated block_id")
    for block in view["blocks"]:
        require_condition(
            block["type"] != "input" or "submit" in view, "inputs need a submit button"
        )
        _check_block(block)


def _check_text(text, limit):
    require_condition(1 <= len(text["text"]) <= limit, f"text must have 1 to {limit} characters")


def _check_block(block):
    require_condition(len(block.get("block_id", "")) <= 255, "block_id too long")
    match block["type"]:
        case "section":
            _check_text(block["text"], 3000)
        case "header":
            _check_text(block["text"], 150)
        case "input":
            _check_text(block["label"], 2000)
            require_condition(
                len(block["element"].get("initial_value", "")) <= 3000, "initial_value"
            )
        case "actions":
            ids = [button["action_id"] for button in block["elements"]]
            require_condition(1 <= len(ids) <= 25, "an actions block takes 1 to 25 elements")
            require_condition(
                len(ids) == len(set(ids)) and max(map(len, ids)) <= 255, "bad action_id"
            )
            for button in block["elements"]:
                _check_text(button["text"], 75)
                require_condition(len(button.get("value", "")) <= 2000, "button value too long")
                require_condition(
                    button.get("style") in (None, "primary", "danger"), "unknown style"
                )
        case "rich_text":
            require_condition(block["elements"], "empty rich text")
            for part in block["elements"]:
                kinds = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
                require_condition(part["type"] in kinds and part["elements"], "bad rich text part")
                for element in part["elements"]:
                    require_condition(element.get("text") != "", "empty text element")
                    require_condition(
                        element["type"] != "link" or 0 < len(element["url"]) <= 3000, "url"
                    )
                    styles = set(element.get("style", ()))
                    require_condition(
                        styles <= {"bold", "italic", "strike", "code"}, "unknown style"
                    )
        case kind:
            require_condition(False, f"unknown block type {kind}")


def parse_visible_content(message):
    """Return the visible text, the links, and whether the message notifies anyone."""
    fallback = message.get("text", "")
    pings = bool(_PING.search(fallback) or (message.get("link_names") and "@" in fallback))
    blocks = message.get("blocks") or [{"type": "section", "text": {"text": fallback}}]
    lines, links = [], []
    for block in blocks:
        if block["type"] == "rich_text":
            for part in block["elements"]:
                elements = part["elements"]
                text = "".join(
                    element.get("text") or element.get("url", "") for element in elements
                )
                lines.append(text.removesuffix("\n") if part["type"].endswith("section") else text)
                links += [element["url"] for element in elements if element["type"] == "link"]
                pings |= any(
                    element["type"] not in ("text", "link", "emoji") for element in elements
                )
        elif "text" in block:
            text = block["text"]["text"]
            pings |= bool(_PING.search(text))
            links += [url for url, _ in _MRKDWN_LINK.findall(text)]
            lines.append(html.unescape(_MRKDWN_LINK.sub(lambda link: link[2] or link[1], text)))
    return "\n".join(lines), tuple(links), pings


def encode_typed_text(text):
    """Encode `text` as Slack's client does. Write mentions as `<@U1>`."""
    escaped = html.escape(text, quote=False)
    escaped = re.sub(r"https?://[^\s|]+", r"<\g<0>>", escaped)
    escaped = re.sub(r"(?<![\w./:-])[\w.+-]+@[\w-]+(\.[\w-]+)+", r"<mailto:\g<0>|\g<0>>", escaped)
    return re.sub(r"&lt;([@#][UWC]\w+)&gt;", r"<\1>", escaped)
