"""Figures, printed as they are measured."""

import math
from statistics import median


def compute_p95(values):
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def format_duration(seconds):
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_distribution(seconds):
    return (
        f"median {format_duration(median(seconds))}, "
        f"p95 {format_duration(compute_p95(seconds))}, n={len(seconds)}"
    )


def print_result(label, figure, target=None, *, met=None):
    verdict = f"  [target {target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"  {label:<52} {figure}{verdict}", flush=True)
