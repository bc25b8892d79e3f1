"""Loads an evaluation suite: a directory's documents and questions, and the learned answers."""

from pathlib import Path

from bot.config.policy import DEFAULT_COLLECTION, SAMPLE_COLLECTION
from bot.config.settings import Settings
from bot.container import open_container
from bot.errors import SetupError
from bot.evaluation.questions import LabeledQuestion, read_labeled_questions
from bot.evaluation.runner import Suite
from bot.sample import HANDBOOK_DIRECTORY
from bot.storage.redis_connection import is_redis_reachable, require_redis
from knowledge.sources.directory import DirectorySource


async def load_suite(
    settings: Settings, directory: Path | None, collection: str | None, *, learned: bool
) -> Suite:
    """`directory` defaults to the sample handbook. An explicit `collection` requires Redis."""
    documents = directory / "docs" if directory else HANDBOOK_DIRECTORY
    if not documents.is_dir():
        raise SetupError(f"There is no folder {documents}. Put the documents there, or a link.")
    name = collection or (DEFAULT_COLLECTION if directory else SAMPLE_COLLECTION)
    questions = read_labeled_questions(documents.parent / "questions.jsonl")
    source = DirectorySource(documents.absolute())
    configured = settings.policy.collections.get(name)
    is_configured = (
        configured and configured.path and configured.path.resolve() == documents.resolve()
    )
    scope = settings.scope if is_configured else None
    if not learned or name not in settings.policy.collections:
        return Suite(name, [source], questions, scope=scope)
    async with open_container(settings, tools=False) as container:
        if collection:
            await require_redis(container.redis, settings.core)
        elif not await is_redis_reachable(container.redis):
            note = "Learned answers were left out, since the service's Redis is not running."
            return Suite(name, [source], questions, (note,), scope)
        learned_answers = container.case_manager.learned_answers
        questions += (
            LabeledQuestion(
                id=entry.source,
                question=entry.question,
                sources=(entry.source,),
                answers=(entry.answer,),
            )
            for entry in await learned_answers.list_regression_questions(name)
        )
        return Suite(
            name, [source, await learned_answers.load_source(name)], questions, scope=scope
        )
