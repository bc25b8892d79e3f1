"""The YAML, TOML or JSON fields at the start of a static site's source file."""

import json
import re
import tomllib
from contextlib import suppress

import yaml

from knowledge.parsers.builder import DocumentBuilder

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_DRAFT_FIELD = re.compile(
    r"""^["']?(?:draft["']? *[:=]\s*["']?(?:true|yes|on|1)"""
    r"""|publish(?:ed)?["']? *[:=]\s*["']?(?:false|no|off|0))["']?[ \t]*(?:#|$)""",
    re.IGNORECASE | re.MULTILINE,
)
_STRING_OR_COMMENT = re.compile(r"""(?<!\w)(?:"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')|(?<!\S)(#.*)""")


def detect_draft(text: str, builder: DocumentBuilder) -> None:
    """Set `builder.skip_reason` for a draft, even if another of its fields has a syntax error."""
    match = _FRONT_MATTER.match(text)
    if _DRAFT_FIELD.search(match[2] if match else _extract_json_fields(text)):
        builder.skip_reason = "its front matter marks it as a draft or as not published"


def _extract_json_fields(text: str) -> str:
    """Return the top-level fields of Hugo's JSON front matter as `name: value` lines."""
    if text.startswith("{"):
        with suppress(json.JSONDecodeError):
            fields, _ = json.JSONDecoder().raw_decode(text)
            return "\n".join(f"{name}: {value!r}" for name, value in fields.items())
    return ""


def split_front_matter(text: str, builder: DocumentBuilder) -> tuple[str, str, str]:
    """Return the title, the source of the other fields without comments, and the body."""
    detect_draft(text, builder)
    if not (match := _FRONT_MATTER.match(text)):
        return "", "", text
    fence, source = match.groups()
    if (fields := _parse_fields(fence, source)) is None:
        return "", "", text
    uncommented = _STRING_OR_COMMENT.sub(lambda token: "" if token[1] else token[0], source)
    if uncommented != source:
        # A `#` in a multi-line string starts no comment.
        strings = "\n".join(value for value in fields.values() if isinstance(value, str))
        uncommented = _STRING_OR_COMMENT.sub(
            lambda token: "" if token[1] and token[1] not in strings else token[0], source
        )
    if uncommented != source:
        builder.warn_omitted("comments")
    title = fields.get("title", "")
    if not isinstance(title, str):
        return "", uncommented, text[match.end() :]
    return title, re.sub(r"(?m)^title *[:=].*", "", uncommented), text[match.end() :]


def _parse_fields(fence: str, source: str) -> dict[str, object] | None:
    try:
        # The base loader leaves every value a string.
        fields = tomllib.loads(source) if fence == "+++" else yaml.load(source, yaml.BaseLoader)  # noqa: S506
    except yaml.YAMLError, tomllib.TOMLDecodeError:
        return None
    return fields if isinstance(fields, dict) else None
