"""`deskcrew compare`."""

import sys
from pathlib import Path

import click

from bot.cli.fractions import parse_fraction
from bot.cli.question_io import print_text
from bot.evaluation.comparison import compare_reports, read_report
from bot.evaluation.formatting import format_comparison

_REPORT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(name="compare")
@click.argument("before", type=_REPORT_FILE)
@click.argument("after", type=_REPORT_FILE)
@click.option(
    "--tolerance",
    default="0",
    metavar="SHARE",
    help="How far a measure may fall, as in 0.02. By default not at all.",
)
def compare_report_files(before: Path, after: Path, tolerance: str) -> None:
    """Compare two reports of `eval`, question by question. Exits with 1 if AFTER is worse."""
    max_drop = parse_fraction(tolerance, "--tolerance")
    comparison = compare_reports(read_report(before), read_report(after), max_drop)
    print_text(format_comparison(comparison))
    sys.exit(1 if comparison.failures else 0)
