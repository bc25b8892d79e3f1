"""Reads questions from arguments or JSON Lines, and prints results."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence

import click
from pydantic import BaseModel, JsonValue

from bot.config.settings import Settings
from bot.errors import SetupError
from bot.json_lines import parse_json_lines
from knowledge.results import Turn

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Question(BaseModel, frozen=True):
    id: JsonValue = None
    question: str
    history: tuple[Turn, ...] | None = None


def add_question_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--collection",
            "collections",
            multiple=True,
            metavar="NAME",
            help="Use only this collection. May be repeated.",
        ),
        click.option("--jsonl", is_flag=True, help="Read and write JSON Lines."),
        click.argument("question", nargs=-1),
    ):
        command = option(command)
    return command


def read_questions(words: Sequence[str], *, jsonl: bool) -> Iterable[Question]:
    text = " ".join(words).strip()
    if bool(text) == jsonl:
        raise click.UsageError("Give either a question, or --jsonl and lines on standard input.")
    if text:
        return [Question(question=text)]
    advice = 'Write UTF-8, with one {"id": …, "question": "…"} a line.'
    return (
        question
        for _, question in parse_json_lines(sys.stdin.buffer, Question, "Standard input", advice)
    )


def resolve_collections(settings: Settings, names: Sequence[str]) -> tuple[str, ...]:
    known = settings.policy.collections
    if unknown := [name for name in names if name not in known]:
        raise SetupError(f"There is no collection {unknown[0]!r}. There are: {', '.join(known)}.")
    return tuple(names or known)


def print_json(result: object) -> None:
    click.echo(json.dumps(result))


def print_text(text: str) -> None:
    """Print `text` without control characters, so that a document cannot control the terminal."""
    click.echo(_CONTROL_CHARACTER_PATTERN.sub("", text))
