"""Recorded requests, scripted replies and scripted failures of the fake Messages API."""

import bisect
import html
import itertools
import json
import re
from dataclasses import dataclass, field, replace

from tests.fakes.anthropic.validation import find_search_results, get_content_blocks

MAX_WEB_CITED_CHARACTERS = 150
_ids = itertools.count(1)


@dataclass
class ScriptedReply:
    content: list
    stop_reason: str = "end_turn"
    fault: str | None = None
    """Halfway through the stream: `cut`, `end` (cleanly), `silence`, or an API error's type."""
    output_tokens: int | None = None
    searches: int = 0
    preamble: tuple = ()
    """Events before `message_start`. The API may add new kinds at any time."""
    pause_seconds: float = 0
    """The time without any event, halfway through the stream."""


@dataclass
class ScriptedFailure:
    """An HTTP error, such as `ScriptedFailure(429, retry_after=1)`."""

    status: int
    retry_after: int | None = None
    error_code: str | None = None
    message: str = "Scripted failure"
    headers: dict = field(default_factory=dict)


@dataclass
class ScriptedOutput:
    """A structured output, sent as JSON text or as a tool call, whichever the request asks for."""

    fields: dict
    output_tokens: int | None = None

    def build_reply(self, request):
        if request.output_format or not request.tools:
            reply = build_text_reply(json.dumps(self.fields))
        else:
            reply = build_tool_call(request.tools[0], **self.fields)
        return replace(reply, output_tokens=self.output_tokens)


class NoResponse:
    """Accepts the request and never responds."""


def build_text_reply(text, stop_reason="end_turn", **options):
    return ScriptedReply([{"type": "text", "text": text}], stop_reason, **options)


def build_citing_reply(request, *parts):
    """Each part is text, or `(text, words)` to cite the evidence that contains `words`.

    `(text, words, number)` looks only in the evidence with that number.
    The citations are native if `request` enables them, and `[n]` markers otherwise.
    """
    content = []
    for part in parts:
        text, *target = (part,) if isinstance(part, str) else part
        if not target:
            content.append({"type": "text", "text": text})
        elif request.has_native_citations:
            citations = [request.build_native_citation(*target)]
            content.append({"type": "text", "text": text, "citations": citations})
        else:
            content.append({"type": "text", "text": f"{text} {request.find_citation(*target)}"})
    return ScriptedReply(content)


def build_tool_call(tool, /, **arguments):
    block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": tool, "input": arguments}
    return ScriptedReply([block], "tool_use")


def build_output_reply(**fields):
    return ScriptedOutput(fields)


def combine_replies(*replies):
    return ScriptedReply([block for reply in replies for block in reply.content], "tool_use")


def build_plan_reply(kind, *steps, is_independent=False):
    """Each step is a specialist's name, or a pair of that and its task."""
    pairs = [(step, "Meet the request.") if isinstance(step, str) else step for step in steps]
    return build_output_reply(
        kind=kind,
        steps=[{"specialist": s, "task": t, "is_independent": is_independent} for s, t in pairs],
    )


def build_web_search_reply(url, title, quote):
    """One web search that returns one page, and an answer that cites it."""
    key = f"srvtoolu_{next(_ids)}"
    page = {"url": url, "title": title}
    result = {"type": "web_search_result", "encrypted_content": "x", **page}
    is_truncated = len(quote) > MAX_WEB_CITED_CHARACTERS
    cited_text = quote[:MAX_WEB_CITED_CHARACTERS] + "..." * is_truncated
    citation = {
        "type": "web_search_result_location",
        "encrypted_index": "x",
        "cited_text": cited_text,
    }
    content = [
        {"type": "server_tool_use", "id": key, "name": "web_search", "input": {"query": title}},
        {"type": "web_search_tool_result", "tool_use_id": key, "content": [result]},
        {"type": "text", "text": quote, "citations": [citation | page]},
    ]
    return ScriptedReply(content, searches=1)


def build_failed_web_search(error_code):
    """The content blocks of a web search that fails, such as with `max_uses_exceeded`."""
    key = f"srvtoolu_{next(_ids)}"
    error = {"type": "web_search_tool_result_error", "error_code": error_code}
    return [
        {"type": "server_tool_use", "id": key, "name": "web_search", "input": {"query": "more"}},
        {"type": "web_search_tool_result", "tool_use_id": key, "content": error},
    ]


def _format_content(content):
    """Return the text of `content`, with each search result as its equivalent `<data>` block."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(map(_format_content, content))
    if content["type"] != "search_result":
        return _format_content(content.get("text") or content.get("content") or "")
    kind, _, number = content["source"].rpartition(":")
    kind = kind or "document"
    text = "".join(block["text"] for block in content["content"])
    return (
        f'<data kind="{kind}" n="{number}" of="{html.escape(content["title"])}">\n{text}\n</data>'
    )


@dataclass
class DataBlock:
    kind: str
    text: str
    labels: dict

    @property
    def number(self):
        return self.labels.get("n")


@dataclass
class RecordedRequest:
    body: dict
    headers: dict = field(default_factory=dict)
    path: str = "/v1/messages"

    @property
    def system(self):
        system = self.body.get("system", "")
        return system if isinstance(system, str) else "\n".join(b["text"] for b in system)

    @property
    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", ())]

    @property
    def output_format(self):
        return self.body.get("output_config", {}).get("format")

    @property
    def output_schema(self):
        """The schema of the requested structured output, or an empty dictionary."""
        if self.tools == ["submit_output"]:
            return self.body["tools"][0]["input_schema"]
        return self.output_format["schema"] if self.output_format else {}

    @property
    def output_name(self):
        """The class name of the requested structured output, or an empty string."""
        return self.output_schema.get("title", "")

    @property
    def role(self):
        """`routine`, a specialist such as `action-taker`, or an empty string."""
        named = re.match(r"You are the ([\w-]+)\.", self.system)
        return named[1] if named else "routine" if "hand_to_crew" in self.tools else ""

    @property
    def blocks(self):
        """The content blocks of the user messages."""
        return [
            b for m in self.body["messages"] if m["role"] == "user" for b in get_content_blocks(m)
        ]

    @property
    def text(self):
        """The text of the user messages, including tool results and search results."""
        return _format_content(self.blocks)

    @property
    def search_results(self):
        return find_search_results(self.blocks)

    @property
    def has_native_citations(self):
        return any(result.get("citations", {}).get("enabled") for result in self.search_results)

    def build_native_citation(self, words, number=None):
        """Cite the text blocks that hold `words`, in the first search result that has them."""
        for index, result in enumerate(self.search_results):
            texts = [block["text"] for block in result["content"]]
            offset = "".join(texts).find(words)
            if offset >= 0 and number in (None, result["source"].rpartition(":")[2]):
                block_ends = list(itertools.accumulate(map(len, texts)))
                start = bisect.bisect_right(block_ends, offset)
                end = bisect.bisect_left(block_ends, offset + len(words)) + 1
                return {
                    "type": "search_result_location",
                    "source": result["source"],
                    "title": result["title"],
                    "search_result_index": index,
                    "start_block_index": start,
                    "end_block_index": end,
                    "cited_text": "".join(texts[start:end]),
                }
        raise LookupError(f"No search result contains {words!r}.")

    def find_data_blocks(self, *kinds):
        """Return the `<data>` blocks and search results of `kinds`, or all of them."""
        matches = re.findall(r'<data kind="(\w+)"([^>]*)>\n(.*?)\n</data>', self.text, re.DOTALL)
        return [
            DataBlock(
                kind,
                text,
                {k: html.unescape(v) for k, v in re.findall(r'(\w+)="(.*?)"', attributes)},
            )
            for kind, attributes, text in matches
            if kind in kinds or not kinds
        ]

    @property
    def question(self):
        requests = self.find_data_blocks("request")
        return requests[-1].text if requests else self.text

    def find_citation(self, words, number=None):
        """The citation of the first numbered block that holds these words."""
        return next(
            f"[{b.number}]"
            for b in self.find_data_blocks()
            if b.number and words in b.text and number in (None, b.number)
        )
