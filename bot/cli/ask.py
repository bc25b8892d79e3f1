"""`deskcrew ask`: answers through the running desk if there is one, otherwise in this process."""

import asyncio
import json
import secrets
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from functools import partial

import click

from bot.chat.rendering import format_citation_label
from bot.chat.rpc import AnswerFunction, choose_answer_function
from bot.cli.question_io import (
    Question,
    add_question_options,
    print_json,
    print_text,
    read_questions,
    resolve_collections,
)
from bot.config.settings import Settings, load_settings
from bot.runtime.preflight import ensure_data_directory
from bot.storage.redis_connection import create_redis_client
from crew.outcomes import Answer, Outcome, Proposal
from crew.request import Request, Requester


@click.command(name="ask")
@add_question_options
def ask_question(question: tuple[str, ...], collections: tuple[str, ...], *, jsonl: bool) -> None:
    """Answer QUESTION as the bot would. Nothing is sent, run or filed for review."""
    asyncio.run(_answer_questions(read_questions(question, jsonl=jsonl), collections, jsonl=jsonl))


async def _answer_questions(
    questions: Iterable[Question], names: Sequence[str], *, jsonl: bool
) -> None:
    settings = load_settings()
    collections = resolve_collections(settings, names)
    requester = Requester(id="cli:operator", member=True, private=True, collections=collections)
    remaining = iter(questions)
    async with create_redis_client(settings.core) as redis, AsyncExitStack() as exit_stack:
        answer_request = await choose_answer_function(
            settings, redis, partial(_load_local_responder, settings, exit_stack)
        )
        # Reading standard input may block, and the model client's connections need this loop.
        while question := await asyncio.to_thread(next, remaining, None):
            request = Request(
                id=secrets.token_hex(12),
                asker=requester,
                question=question.question,
                history=question.history or (),
            )
            _print_outcome(question, await answer_request(request), jsonl=jsonl)


async def _load_local_responder(
    settings: Settings, exit_stack: AsyncExitStack, has_redis: bool
) -> AnswerFunction:
    # Imported late: a question that a running desk answers needs neither the crew nor the store.
    from bot.container import open_container
    from bot.runtime.local_indexing import index_empty_collections

    ensure_data_directory(settings)
    container = await exit_stack.enter_async_context(open_container(settings))
    await asyncio.to_thread(index_empty_collections, settings, container.knowledge_base)
    return container.select_responder(has_redis=has_redis).answer_request


def _print_outcome(question: Question, outcome: Outcome, *, jsonl: bool) -> None:
    citations = outcome.citations if isinstance(outcome, Answer) else ()
    if jsonl:
        print_json(
            {
                "id": question.id,
                "decision": outcome.decision,
                "reply": outcome.reply,
                "citations": [
                    citation.model_dump(include={"source", "text"}) for citation in citations
                ],
            }
        )
        return
    lines = [outcome.reply, ""] if citations else [outcome.reply]
    lines += [
        f"[{citation.number}] {format_citation_label(citation)} {citation.url or ''}".rstrip()
        for citation in citations
    ]
    if isinstance(outcome, Proposal):
        lines.append(json.dumps(outcome.arguments, indent=2, ensure_ascii=False))
        lines.append("This command files no request. Ask in chat or on the page for that.")
    print_text("\n".join(lines))
