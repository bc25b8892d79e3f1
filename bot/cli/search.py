"""`deskcrew search`."""

from collections.abc import Iterable, Sequence
from contextlib import closing

import click

from bot.cli.question_io import (
    Question,
    add_question_options,
    print_json,
    print_text,
    read_questions,
    resolve_collections,
)
from bot.config.knowledge_base_factory import create_knowledge_base
from bot.config.settings import load_settings
from bot.runtime.local_indexing import index_empty_collections
from bot.runtime.preflight import ensure_data_directory


@click.command(name="search")
@add_question_options
def search_documents(
    question: tuple[str, ...], collections: tuple[str, ...], *, jsonl: bool
) -> None:
    """Show the passages that a model would be given for QUESTION."""
    _search_questions(read_questions(question, jsonl=jsonl), collections, jsonl=jsonl)


def _search_questions(questions: Iterable[Question], names: Sequence[str], *, jsonl: bool) -> None:
    settings = load_settings()
    collections = resolve_collections(settings, names)
    ensure_data_directory(settings)
    with closing(create_knowledge_base(settings)) as knowledge_base:
        index_empty_collections(settings, knowledge_base)
        for question in questions:
            passages = knowledge_base.search_passages(
                question.question, collections, question.history or ()
            ).passages
            if jsonl:
                records = [p.model_dump(include={"source", "text", "score"}) for p in passages]
                print_json({"id": question.id, "passages": records})
                continue
            for rank, passage in enumerate(passages, start=1):
                label = " › ".join(filter(None, (passage.source, passage.location)))
                print_text(f"{rank}. {label} ({passage.score:.2f})\n{passage.text}\n")
            if not passages:
                print_text("Nothing was found.")
