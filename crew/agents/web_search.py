"""Claude's server-side web search, in a separate model call.

The query is generated on the server, where it cannot be checked. The call therefore receives
only the user's masked messages, and no private text.
"""

import re
from collections import defaultdict

from anthropic.types import WebSearchTool20250305Param

from crew.llm.client import ModelCall, ModelClient
from crew.llm.prompts import wrap_untrusted_text
from crew.llm.session import ModelSession
from crew.outcomes import Evidence
from crew.pipeline.context import RequestContext
from crew.stop_causes import RequestAbortedError
from crew.tools.tool import ToolError

MAX_CITED_CHARACTERS = 150
# A word or number. Scripts without spaces have no word boundary, so their characters are kept.
_LAST_WORD = re.compile(r"[^\s\u0e00-\u0eff\u3000-\u9fff]*$")


async def search_web(context: RequestContext, client: ModelClient) -> list[Evidence]:
    """Return the quoted text of each cited page whose URL is in the search results."""
    settings = context.services.model
    tool = WebSearchTool20250305Param(type="web_search_20250305", name="web_search", max_uses=1)
    if settings.web_search_domains:
        tool["allowed_domains"] = list(settings.web_search_domains)
    user_turns = [
        wrap_untrusted_text("turn", turn.text, role="user")
        for turn in context.history
        if turn.role == "user"
    ]
    content = "\n".join([*user_turns[-2:], wrap_untrusted_text("request", context.question)])
    prompt = context.services.prompts.build_prompt("data", "web_search")
    call = ModelCall(
        settings.crew_model_id,
        prompt,
        [{"role": "user", "content": content}],
        [tool],
        searches_web=True,
    )
    session = ModelSession(client, context.budget, call)
    try:
        await session.request_reply()
    except RequestAbortedError as error:
        if error.cause in ("steps", "seconds", "cap_reached"):
            raise
        raise ToolError("The web could not be searched.") from None

    # A second search fails with `max_uses_exceeded`, which leaves the first one's results valid.
    result_lists = [
        block.content for block in session.blocks if block.type == "web_search_tool_result"
    ]
    if result_lists and not any(isinstance(results, list) for results in result_lists):
        raise ToolError("The web could not be searched.")
    titles = {
        result.url: result.title
        for results in result_lists
        if isinstance(results, list)
        for result in results
    }
    quotes: defaultdict[str, list[str]] = defaultdict(list)
    for block in session.blocks:
        if block.type == "text":
            for citation in block.citations or ():
                if citation.type == "web_search_result_location" and citation.url in titles:
                    quotes[citation.url].append(_remove_truncated_word(citation.cited_text))
    return [
        context.evidence.add_entry(
            kind="web",
            source=url,
            url=url,
            title=titles[url],
            text=context.services.mask_document("\n".join(dict.fromkeys(texts))),
        )
        for url, texts in quotes.items()
    ]


def _remove_truncated_word(cited_text: str) -> str:
    """The API truncates `cited_text`, which can turn 1,250 into 1,25. Keep only whole words."""
    if len(cited_text) < MAX_CITED_CHARACTERS:
        return cited_text
    return f"{_LAST_WORD.sub('', cited_text[:MAX_CITED_CHARACTERS]).rstrip()} …"
