"""Parses the thresholds of `deskcrew eval` and `deskcrew compare`."""

import math

import click


def parse_fraction(text: str, option: str) -> float:
    try:
        fraction = float(text)
    except ValueError:
        fraction = math.nan
    if not 0 <= fraction <= 1:
        raise click.BadParameter("Give a number from 0 to 1, such as 0.8.", param_hint=option)
    return fraction
