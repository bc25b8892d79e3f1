"""Keeps private text out of the URLs and queries that a model sends to external services."""

import json
import re
from collections.abc import Iterator
from typing import Any, get_args
from urllib.parse import unquote_plus

from crew.masking.findings import SensitiveDataKind
from crew.outcomes import Evidence
from crew.pipeline.context import RequestContext
from crew.tools.tool import Tool, ToolArgumentsError

_EGRESS_ERROR_MESSAGE = "Text from the documents may not leave. Use only the person's own words."
_PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(get_args(SensitiveDataKind))})(?:_\d+)?\]")
_PHRASE_WORDS = 4


def unmask_arguments(context: RequestContext, arguments: dict[str, Any]) -> dict[str, Any]:
    """Replace the placeholders in `arguments` with their values, for an operator's tool."""

    def unmask_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: unmask_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [unmask_value(item) for item in value]
        return context.masker.unmask_text(value) if isinstance(value, str) else value

    unmasked: dict[str, Any] = unmask_value(arguments)
    if unresolved := _PLACEHOLDER.search(" ".join(_extract_strings(unmasked))):
        raise ToolArgumentsError(
            f"What {unresolved[0]} stands for is unknown. Ask for it, or omit it."
        )
    return unmasked


def unmask_table_values(context: RequestContext, code: object) -> object:
    """Unmask the placeholders in `code`, since the sandbox's rows are unmasked. Blocking.

    Only values that occur in an upload are restored: `code` could leak any other to the model.
    """
    if not isinstance(code, str) or not _PLACEHOLDER.search(code):
        return code
    upload_text = "\n".join(
        upload.document.render_text() for upload in context.request.uploads if upload.document
    )

    def unmask_placeholder(placeholder: re.Match[str]) -> str:
        value = context.masker.unmask_text(placeholder[0])
        if value not in upload_text:
            return placeholder[0]
        return value.replace("\\", "\\\\").replace("'", "\\'").replace('"', '\\"')

    return _PLACEHOLDER.sub(unmask_placeholder, code)


def require_public_words(context: RequestContext, tool: Tool, arguments: dict[str, Any]) -> None:
    """Validate `arguments` of a tool that reaches the internet.

    Once the model has seen private text, each argument must occur verbatim in public text, so
    that no encoding can exfiltrate anything.
    """
    if not _has_seen_private_text(context):
        return
    schema = json.dumps(tool.arguments.model_json_schema())
    public = " ".join([tool.description, schema, *_collect_public_texts(context)]).casefold()
    public_urls = {_normalize_url(word) for word in re.split(r"[\s<>\"()\[\]]+", public)}
    for text in map(str.casefold, _extract_strings(arguments)):
        is_public = (
            _normalize_url(text) in public_urls
            if "/" in text
            else _normalize_words(text) in _normalize_words(public)
        )
        if not is_public:
            raise ToolArgumentsError(_EGRESS_ERROR_MESSAGE)


def require_no_private_text(context: RequestContext, arguments: dict[str, Any]) -> None:
    """Reject free-text `arguments` with a phrase or identifier found only in private text."""
    documents = [
        entry.text
        for entry in context.evidence.entries
        if entry.kind == "document" and not _is_public(context, entry)
    ] + _collect_private_replies(context)
    tool_results = [entry.text for entry in context.evidence.entries if entry.kind == "tool"]
    private, public = (
        _normalize_words(" ".join(documents)),
        _normalize_words(" ".join(_collect_public_texts(context) + tool_results)),
    )
    for text in _extract_strings(arguments):
        if re.search(r"\[(?:SECRET|CARD)_\d+\]", text):
            raise ToolArgumentsError("Secrets and card numbers may not leave without approval.")
        words = _normalize_words(unquote_plus(text)).split()
        phrases = zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False)
        parts = [f" {' '.join(phrase)} " for phrase in phrases]
        parts += [f" {code} " for code in _extract_identifiers(text)]
        if any(part in private and part not in public for part in parts):
            raise ToolArgumentsError(_EGRESS_ERROR_MESSAGE)


def _extract_identifiers(text: str) -> Iterator[str]:
    """Yield the tokens that are long, in upper case, or contain digits."""
    for token in re.findall(r"[^\W_]+(?:[-_][^\W_]+)*", unquote_plus(text)):
        is_code_like = token.isupper() or any(map(str.isdigit, token))
        if len(token) >= (5 if is_code_like else 14):
            yield _normalize_words(token).strip()


def _is_public(context: RequestContext, entry: Evidence) -> bool:
    return entry.kind == "web" or entry.collection in context.services.model.public_collections


def _collect_public_texts(context: RequestContext) -> list[str]:
    user_texts = [context.question, *(turn.text for turn in context.history if turn.role == "user")]
    return user_texts + [
        f"{e.url or ''} {e.text}" for e in context.evidence.entries if _is_public(context, e)
    ]


def _has_seen_private_text(context: RequestContext) -> bool:
    evidence = any(not _is_public(context, entry) for entry in context.evidence.entries)
    return evidence or bool(_collect_private_replies(context) or context.request.preferences)


def _collect_private_replies(context: RequestContext) -> list[str]:
    """Return earlier replies and the summary if they may quote a private collection."""
    request = context.request
    if set(request.asker.collections) <= set(context.services.model.public_collections):
        return []
    replies = [turn.text for turn in context.history if turn.role == "assistant"]
    return list(filter(None, [*replies, request.summary]))


def _extract_strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _extract_strings(item)
    elif isinstance(value, str) or (isinstance(value, int | float) and len(str(value)) > 2):
        yield str(value)


def _normalize_words(text: str) -> str:
    """Delimit each word with single spaces, so that `in` matches whole words only."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _normalize_url(url: str) -> str:
    return re.sub(r"^https?://", "", url).rstrip(".,;:!?/")
