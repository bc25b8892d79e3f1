"""Formats a cell's value as Excel displays it: 0.15 with a percent format is 15%."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import from_excel

# Quoted text, an escaped character, a currency, things that print nothing, any other character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|(.)')
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
_EXCEL_DIGITS = 15


def format_cell_value(value: object, number_format: str) -> str:
    """Apply `number_format` to `value`. Dates are always ISO 8601, since 01/02 is ambiguous."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case datetime() | time():
            return value.isoformat(timespec="seconds").replace("T", " ").removesuffix(":00")
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removesuffix(":00")
        case int() | float() if is_date_format(number_format) and value >= 1:
            return format_cell_value(from_excel(value), "")
        case int() | float():
            return _format_number(Decimal(f"{value:.{_EXCEL_DIGITS}g}"), number_format)
    return value.isoformat() if isinstance(value, date) else str(value)


def get_stored_number(value: object, number_format: str) -> float | None:
    """Return `value` at Excel's precision, or None if the cell holds no quantity."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return None if is_date_format(number_format) else float(f"{value:.{_EXCEL_DIGITS}g}")


def _format_number(value: Decimal, number_format: str) -> str:
    tokens = _TOKEN.findall(next(iter(_SECTION.findall(number_format)), ""))
    codes = "".join(code for *_, code in tokens)
    # Fractions, exponents, conditions and scaling by thousands are left as the plain number.
    if (
        not re.search(r"[0#]", codes)
        or re.search(r"[Ee/@]|,(?![0#])", codes)
        or "[<" in number_format
    ):
        return f"{value:f}"
    digit_indexes = [
        index for index, token in enumerate(tokens) if token[3] and token[3] in "0#?.,"
    ]
    texts = ["".join(token) for token in tokens]
    prefix, suffix = "".join(texts[: digit_indexes[0]]), "".join(texts[digit_indexes[-1] + 1 :])
    integer_format, _, fraction_format = "".join(texts[index] for index in digit_indexes).partition(
        "."
    )
    magnitude = (abs(value) * (100 if "%" in codes else 1)).quantize(
        Decimal(1).scaleb(-len(fraction_format)), ROUND_HALF_UP, Context(prec=400)
    )
    digits, _, decimals = f"{magnitude:{',' if ',' in integer_format else ''}f}".partition(".")
    digits = digits.zfill(integer_format.count("0"))
    if (
        not fraction_format
        and len(digits) == len(digit_indexes) < digit_indexes[-1] - digit_indexes[0] + 1
    ):
        # A mask, as for a telephone number or a postcode.
        for index, digit in zip(digit_indexes, digits, strict=True):
            texts[index] = digit
        return "".join(texts).strip()
    decimals = decimals.rstrip("0").ljust(fraction_format.count("0"), "0")
    sign = "-" if value < 0 and magnitude else ""
    return f"{sign}{prefix.lstrip()}{digits}{'.' if decimals else ''}{decimals}{suffix}".strip()
