"""Parses numbers as users type them, and infers the decimal separator of a column."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

DecimalSeparator = Literal[".", ","]
DECIMAL_SEPARATORS: tuple[DecimalSeparator, ...] = (".", ",")

_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY "
    "KES KRW KWD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD THB TRY TWD "
    "UAH USD VND ZAR"
)
_CURRENCY = (
    rf"[A-Z]{{0,2}}\$|[¢-¥฿\u20a0-\u20c0円元원]|{_CURRENCY_CODES.replace(' ', '|')}"
    r"|(?i:kr|zł|kč|ft|lei|s?fr|rs|rp|rm|tl|руб|грн|euros?|dollars?)\.?|R"
)
_MEASURE = r"(?i:[km]?g|[kcm]m|m?l|lbs?|kwh|h|hrs?|hours?|mins?|days?|pcs|miles?|std|stk)\.?"
_NUMBER = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<prefix>{_CURRENCY}|%)? ?(?P<inner_sign>[-+(]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][-+][0-9]{1,2})?(?:[.,]--?|\.)?"
    rf"(?P<inner_end>\)?) ?(?P<suffix>{_CURRENCY}|{_MEASURE}|%)? ?(?P<end>[-)]?)"
)
# The common case, which needs none of the steps below.
_PLAIN_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,2})?")
_SIGN_VARIANTS = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u2019\u2018\u02bc\u066c", "'")
    | dict.fromkeys("\u200e\u200f\u061c")
    | {"\u066b": ".", "\u066a": "%"}
)
_UNIT_ALIASES = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£", "INR": "₹", "JPY": "¥"}
# The whole part has no groups, groups of three, or Indian groups of two before the last three.
_DIGIT_PATTERNS = {
    separator: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{group}' ])(?:(?:[0-9]{{3}}\2)*|(?:[0-9]{{2}}\2)+)[0-9]{{3}})"
        rf"(?:[{separator}]([0-9]+))?"
    )
    for separator, group in (".,", ",.")
}
# Leading zeros, or more digits than a float holds.
_IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")
# Amounts in these currencies are not written with three decimal places.
_CURRENCY_SEPARATORS: dict[tuple[str, str], DecimalSeparator] = {
    **{(currency, ","): "." for currency in "$£¥₹₩円元원"},
    **{(currency, "."): "," for currency in ("Rp", "₫")},
}
# Usually written with a decimal comma, but `€1.659` is also a fuel price.
_DECIMAL_COMMA_CURRENCIES = ("€", "R$", "₺", "kr", "kr.")


class ParsedNumber(NamedTuple):
    values: dict[DecimalSeparator, Decimal]
    """The value under each decimal separator that fits the text. 15% is 0.15."""
    digits: str
    unit: str

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1

    def get_value(self, separator: DecimalSeparator) -> Decimal:
        return self.values.get(separator, next(iter(self.values.values())))


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


def parse_number(text: str) -> ParsedNumber | None:
    """Return None unless all of `text` is one number, with an optional sign and unit."""
    if _PLAIN_NUMBER.fullmatch(text):
        value = Decimal(text)
        return ParsedNumber({".": value} if "." in text else {".": value, ",": value}, text, "")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGN_VARIANTS)
        text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    if len(text) > 60 or not (match := _NUMBER.fullmatch(text.removeprefix("'"))):
        return None
    signs = "".join(match.group("sign", "inner_sign", "inner_end", "end"))
    if signs not in ("", "+", "-", "()"):
        return None
    unit = match["prefix"] or match["suffix"] or ""
    values = {}
    for separator in DECIMAL_SEPARATORS:
        if parts := _DIGIT_PATTERNS[separator].fullmatch(match["digits"]):
            whole = parts[1].replace(parts[2], "") if parts[2] else parts[1]
            value = Decimal(f"{whole}.{parts[3] or ''}{match['exponent'] or ''}")
            value = value.scaleb(-2) if unit == "%" else value
            values[separator] = -value if signs in ("-", "()") else value
    return ParsedNumber(values, match["digits"], _UNIT_ALIASES.get(unit, unit)) if values else None


def find_proven_separators(numbers: Sequence[ParsedNumber]) -> set[DecimalSeparator]:
    """Return the decimal separators of those `numbers` that fit only one, such as `2,5`."""
    return {next(iter(number.values)) for number in numbers if len(number.values) == 1}


def infer_separator(
    numbers: Sequence[ParsedNumber],
    file_separators: set[DecimalSeparator],
    delimiter: str,
    *,
    is_english: bool,
) -> DecimalSeparator | None:
    """Return the decimal separator of a column, or None if the evidence is absent or conflicts.

    `file_separators` are those that other columns prove, and `delimiter` is the CSV delimiter.
    In a file that `is_english`, a comma before three digits separates thousands.
    """
    ambiguous = [number for number in numbers if number.is_ambiguous]
    if not ambiguous:
        return "."
    candidates = find_proven_separators(numbers)
    if not candidates:
        has_integer = any(number.digits.isdigit() and number.digits != "0" for number in numbers)
        weak_hints = _collect_weak_hints(ambiguous, has_integer=has_integer)
        marks = {number.digits[-4] for number in ambiguous}
        # Locales with a decimal comma delimit fields with a semicolon, and others with a comma.
        # Neither the delimiter nor a weak hint decides alone.
        if candidates := file_separators | _collect_unit_hints(ambiguous):
            candidates |= weak_hints
        elif delimiter == ";":
            if marks == {"."} and (has_integer or weak_hints):
                return ","
        elif marks == {","} and (is_english or (delimiter == "," and weak_hints)):
            return "."
    return candidates.pop() if len(candidates) == 1 else None


def _collect_unit_hints(numbers: Sequence[ParsedNumber]) -> set[DecimalSeparator]:
    """Return the decimal separators that the units of the ambiguous `numbers` imply."""
    hints: set[DecimalSeparator] = set()
    for number in numbers:
        mark = number.digits[-4]
        if separator := _CURRENCY_SEPARATORS.get((number.unit, mark)):
            hints.add(separator)
        elif number.unit == "%":
            hints.add("." if mark == "." else ",")
    return hints


def _collect_weak_hints(
    numbers: Sequence[ParsedNumber], *, has_integer: bool
) -> set[DecimalSeparator]:
    """Return the decimal separators suggested by signs that a mark separates thousands."""
    hints: set[DecimalSeparator] = set()
    for number in numbers:
        mark = number.digits[-4]
        # A format that pads 1.2 to `1.200` would also pad 300 to `300.000`.
        is_unpadded = has_integer and number.digits.endswith("0") and number.unit != "%"
        if is_unpadded or (mark == "." and number.unit in _DECIMAL_COMMA_CURRENCIES):
            hints.add("," if mark == "." else ".")
    return hints
