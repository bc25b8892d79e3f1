"""`deskcrew verify`."""

import sys

import click

from bot.cli.question_io import Question, print_json
from bot.config.settings import load_settings
from bot.json_lines import parse_json_lines
from crew.moderation.weights import MODERATION_EMBEDDING_MODEL
from crew.outcomes import Evidence
from crew.verifier.verifier import Verifier
from knowledge.embedding.embedder import Embedder

_INPUT_ADVICE = (
    'Write UTF-8, with one {"id": …, "question": "…", "passages": ["…"], "answer": "…"} a line.'
)


class AnswerToVerify(Question, frozen=True):
    passages: tuple[str, ...]
    answer: str


@click.command(name="verify")
@click.option("--jsonl", is_flag=True, help="Read and write JSON Lines. Required.")
def verify_answers(*, jsonl: bool) -> None:
    """Check answers against their passages, sentence by sentence."""
    if not jsonl:
        raise click.UsageError("Give --jsonl and lines on standard input.")
    embedder = Embedder(MODERATION_EMBEDDING_MODEL)
    verifier = Verifier(load_settings().policy.verifier, embedder.embed_texts)
    for _, item in parse_json_lines(
        sys.stdin.buffer, AnswerToVerify, "Standard input", _INPUT_ADVICE
    ):
        evidence = [
            Evidence(number=number, source="", text=text)
            for number, text in enumerate(item.passages, start=1)
        ]
        verification = verifier.verify_draft(
            item.question, item.answer, evidence, item.history or (), require_markers=False
        )
        records = [
            sentence.model_dump(include={"start", "end", "verdict", "cites", "problem", "support"})
            for sentence in verification.sentences
        ]
        # A problem of the whole draft keeps all of it from being shown.
        records += (
            {"start": 0, "end": len(item.answer), "verdict": "unsupported", "problem": problem}
            for problem in verification.problems
        )
        print_json({"id": item.id, "sentences": records})
