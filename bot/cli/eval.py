"""`deskcrew eval`."""

import asyncio
import itertools
import sys
from pathlib import Path

import click

from bot.cli.fractions import parse_fraction
from bot.cli.question_io import print_text, resolve_collections
from bot.config.settings import load_settings
from bot.evaluation.formatting import format_report
from bot.evaluation.report import MEASURES, Measure
from bot.evaluation.runner import evaluate_suite
from bot.evaluation.suite import load_suite
from bot.telemetry.logs import configure_logs

_PROGRESS_INTERVAL_QUESTIONS = 25


@click.command(name="eval")
@click.argument(
    "directory",
    metavar="[FOLDER]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option(
    "--min",
    "minimums",
    multiple=True,
    metavar="MEASURE=SHARE",
    help="Fail below this, as in source_accuracy=0.8. May be repeated.",
)
@click.option(
    "--report",
    "report_file",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write the report, with every question, to this JSON file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print that JSON in place of the table.")
@click.option("--collection", metavar="NAME", help="Add this collection's learned answers.")
@click.option("--no-learned", is_flag=True, help="Leave out learned answers and their questions.")
def evaluate_answers(
    directory: Path | None,
    minimums: tuple[str, ...],
    report_file: Path | None,
    collection: str | None,
    *,
    as_json: bool,
    no_learned: bool,
) -> None:
    """Measure the answers to labelled questions.

    Runs FOLDER/questions.jsonl against FOLDER/docs, or by default the sample's questions. Uses a
    temporary index, and sends, runs and files nothing. Exits with 1 if a question ends in an error
    or a threshold is missed.
    """
    thresholds = dict(map(_parse_threshold, minimums))
    if report_file and not report_file.parent.is_dir():
        raise click.BadParameter(
            f"There is no directory {report_file.parent}.", param_hint="--report"
        )
    settings = load_settings()
    resolve_collections(settings, [collection] if collection else [])
    configure_logs("eval", settings.core.log_level)

    suite = asyncio.run(load_suite(settings, directory, collection, learned=not no_learned))
    counter = itertools.count(1)

    def show_progress(_: object) -> None:
        if (completed_count := next(counter)) % _PROGRESS_INTERVAL_QUESTIONS == 0:
            click.echo(f"{completed_count} of {len(suite.questions)} questions", err=True)

    report = asyncio.run(evaluate_suite(settings, suite, thresholds, show_progress))
    report_json = report.model_dump_json(indent=2, ensure_ascii=True)
    print_text(report_json if as_json else format_report(report))
    if report_file:
        try:
            report_file.write_text(report_json + "\n", encoding="utf-8")
        except OSError as error:
            raise click.FileError(str(report_file), error.strerror) from error
    sys.exit(1 if report.failures else 0)


def _parse_threshold(text: str) -> tuple[Measure, float]:

    name, _, fraction = text.partition("=")
    for measure in MEASURES:
        if measure == name.strip().replace("-", "_"):
            return measure, parse_fraction(fraction, "--min")
    raise click.BadParameter(f"The measures are {', '.join(MEASURES)}.", param_hint="--min")
