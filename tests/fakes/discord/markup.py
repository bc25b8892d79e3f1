"""Parses Markdown as a Discord client does, independently of the adapter's renderer."""

import re
from dataclasses import dataclass, field

_ESCAPED = r"(?:\\[\s\S]|[^\\])"
_RULES = re.compile(
    "|".join(
        [
            r"```(?:[a-zA-Z0-9_+\-.#]+?\n)?\n*(?P<block>[^\n][\s\S]*?)\n*```",
            r"(?P<ticks>`+)(?P<code>[\s\S]*?[^`])(?P=ticks)(?!`)",
            r"\\(?P<escape>[^0-9A-Za-z\s])",
            r"(?P<ping><@[!&]?\d+>|@everyone|@here)",
            r"<(?P<quiet_link>https?://[^ >]+)>",
            r"(?P<bare_link>https?://[^\s<]+[^<.,:;\"')\]\s])",
            r"\[(?P<label>(?:\\[\s\S]|[^\\\[\]])*)\]\(<?(?P<target>https?://[^\s()<>]+)>?\)",
            r"\*(?=\S)(?P<italic>(?:\*\*|\\[\s\S]|\s+(?:\\[\s\S]|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
            rf"\*\*(?P<bold>{_ESCAPED}+?)\*\*(?!\*)",
            rf"(?P<pair>__|~~|\|\|)(?P<paired>{_ESCAPED}+?)(?P=pair)",
            r"\b_(?P<underscored>(?:\\[\s\S]|[^\\_])+?)_\b",
        ]
    )
)
_BOLD = re.compile(rf"\*\*(?P<bold>{_ESCAPED}+?)\*\*(?!\*)")
_LINE_MARK = re.compile(r"(?:>>> |> |#{1,3} |-# | *[-*] | *\d+\. )")


@dataclass
class ParsedText:
    text: str = ""
    links: list[str] = field(default_factory=list)
    unfurls: bool = False
    mentions: bool = False


def parse_discord_markdown(content):
    parsed = ParsedText()
    _parse_fragment(content, parsed, top=True)
    parsed.text = parsed.text.replace("\u200b", "").strip()
    return parsed


def _parse_fragment(source, parsed, *, top=False):
    position = 0
    while position < len(source):
        line_start = top and (position == 0 or source[position - 1] == "\n")
        while line_start and (prefix := _LINE_MARK.match(source, position)):
            position = prefix.end()
        match = _RULES.match(source, position)
        # Of italic and bold, the longer match wins.
        bold = _BOLD.match(source, position)
        if bold and (not match or bold.end() > match.end()):
            match = bold
        if match is None:
            parsed.text += source[position : position + 1]
            position += 1
        else:
            _apply_match({k: v for k, v in match.groupdict().items() if v is not None}, parsed)
            position = match.end()


def _apply_match(parts, parsed):
    for name, value in parts.items():
        if name in ("block", "escape"):
            parsed.text += value
        elif name == "code":
            padded = len(parts["ticks"]) > 1 and value[0] == value[-1] == " "
            parsed.text += value[1:-1] if padded else value
        elif name == "ping":
            parsed.text += value
            parsed.mentions = True
        elif name in ("quiet_link", "bare_link", "target"):
            parsed.text += "" if name == "target" else value
            parsed.links.append(value)
            parsed.unfurls = True
        elif name not in ("ticks", "pair"):
            _parse_fragment(value, parsed)
