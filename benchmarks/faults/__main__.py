"""`python -m benchmarks.faults actions | machine | fleet`. Exits with 1 if a promise was broken."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.faults.fleet import run_fleet
from benchmarks.faults.invariants import FAILURES
from benchmarks.faults.machine import run_machine
from benchmarks.faults.process_kills import run_actions

_COLUMNS = (
    "questions", "answered", "quoted", "apologised", "lost", "doubled", "untrue",
    "repeated on Telegram", "no recovery",
)  # fmt: skip
_MUST_BE_ZERO = (
    *FAILURES, "no recovery", "processes left behind", "hosts that took no share",
    "workers that did not take over",
)  # fmt: skip


def main() -> None:
    arguments = _build_parser().parse_args()
    if arguments.run == "fleet" and not shutil.which("weaviate"):
        sys.exit("The fleet needs `weaviate` on PATH.")
    directory = Path(tempfile.mkdtemp(prefix="deskcrew-faults-"))
    rows: dict[str, Counter[str]] = {}
    counts: Counter[str] = Counter()
    seed, rate = arguments.seed, arguments.per_second
    if arguments.run == "actions":
        count, honors_keys = arguments.count, not arguments.break_ledger
        counts = asyncio.run(
            run_actions(directory, count, seed, per_second=rate, honor_keys=honors_keys)
        )
    elif arguments.run == "machine":
        rows = asyncio.run(run_machine(directory, seed, rate, arguments.only))
    else:
        rows, counts = asyncio.run(run_fleet(directory, seed, rate))
    _print_results(rows, counts)
    if any(each[name] for each in (counts, *rows.values()) for name in _MUST_BE_ZERO):
        sys.exit(f"FAILED. The logs are in {directory}")
    shutil.rmtree(directory)


def _build_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--seed", type=int, default=1)
    common.add_argument("--per-second", type=float, default=5, help="requests or questions")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults")
    runs = parser.add_subparsers(dest="run", required=True)
    actions = runs.add_parser("actions", parents=[common], help="approvals under random SIGKILL")
    actions.add_argument("--count", type=int, default=1000)
    actions.add_argument(
        "--break-ledger", action="store_true", help="it ignores keys, so the run must fail"
    )
    machine = runs.add_parser("machine", parents=[common], help="each fault of one machine")
    machine.add_argument("only", nargs="*", help="words in the faults to run, such as: model disk")
    runs.add_parser("fleet", parents=[common], help="two of each role, on Redis and Weaviate")
    return parser


def _print_results(rows: Mapping[str, Counter[str]], counts: Counter[str]) -> None:
    if rows:
        print(f"\n| Fault | {' | '.join(_COLUMNS)} |\n|{'---|' * (len(_COLUMNS) + 1)}")
        for name, row in {**rows, "all": sum(rows.values(), Counter[str]())}.items():
            print(f"| {name} | {' | '.join(f'{row[column]:,}' for column in _COLUMNS)} |")
    for name, number in sorted(counts.items()):
        print(f"{number:>7,}  {name}")


if __name__ == "__main__":
    main()
