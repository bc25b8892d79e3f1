"""Parses numbers, times, dates, phone numbers, email addresses and URLs in any notation."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import unquote

from text_to_num import alpha2digit


@dataclass(frozen=True, slots=True)
class Value:
    kind: str
    text: str
    readings: frozenset[str]
    """What it may mean: "8:00" is morning or evening. One must stand in the evidence."""
    implies: frozenset[str] = frozenset()
    """What else it supports: "5 March" supports "March"."""
    unit: str = ""
    rate_unit: str = ""
    is_figurative: bool = False
    """Often a mere figure of speech, such as "one" or "first"."""


_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = rf"(?:{'|'.join(_MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)(?![a-z])"
_DAY = rf"(?:(?:{'|'.join(_DAYS)})s?|(?-i:Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun))(?![a-z])"
_RANGE_SEPARATOR = r" ?(?:[–—-]|to|through|thru|until|till) ?"
_MERIDIEM = r" ?[ap]\.? ?m\b| in the (?:morning|afternoon|evening)| at night"
_SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_MONTHS_PER_UNIT = {"month": 1, "year": 12}
_SCALES = {"k": 3, "thousand": 3, "million": 6, "millionen": 6, "billion": 9, "万": 4, "亿": 8}
_UNITS = {
    "second": "seconds?|secs?", "minute": "minutes?|mins?", "hour": "hours?|hrs?", "day": "days?",
    "week": "weeks?", "month": "months?", "year": "years?|yrs?", "ms": "ms|milliseconds?",
    "%": "%|percent|per cent", "$": r"\$|dollars?|usd", "€": "€|euros?|eur", "£": "£|gbp",
    "kb": "ki?b|kilobytes?", "mb": "mi?b|megabytes?", "gb": "gi?b|gigabytes?",
    "tb": "ti?b|terabytes?", "mg": "mg|milligrams?", "kg": "kg|kilograms?|kilos?",
    "km": "km|kilomet(?:er|re)s?", "mile": "miles?",
}  # fmt: skip
_UNIT = re.compile(
    r"\)? ?-? ?(?:(?:business|working|calendar|full|consecutive) )?(?:"
    + "|".join(f"({pattern})" for pattern in _UNITS.values())
    + r")(?![a-z])",
    re.IGNORECASE,
)
_RATE_UNIT = re.compile(
    r"(?: ?[a-z€$%]{1,10})?(?: (?:per|an?|each|every) | ?/ ?)"
    r"(second|minute|hour|day|week|month|year)\b"
)
_ENUMERATION_NOUN = re.compile(
    r" (?:\w+ ){0,2}(?:ways|steps|options|things|methods|choices|reasons|plans|types|kinds)\b"
)
_IDIOMS = {
    "half an hour": "30 minutes", "an hour and a half": "90 minutes", "a fortnight": "2 weeks",
    "a dozen": "12", "twice": "2 times", "around the clock": "24 hours", "24/7": "24 hours daily",
}  # fmt: skip
_IDIOM = re.compile(rf"\b(?:{'|'.join(_IDIOMS)})\b", re.IGNORECASE)
_SCALED = re.compile(r"(?<=\d) (?=(?:thousand|million|billion)\b)", re.IGNORECASE)


def convert_number_words(text: str) -> str:
    """Convert English number words to digits, except "one" and "first"."""
    # Joined to its figure, the scale of "2.5 million" is not read as a second number.
    text = _SCALED.sub("", _IDIOM.sub(lambda found: _IDIOMS[found[0].casefold()], text))
    return str(alpha2digit(text, "en", 2))


def _parse_link(found: re.Match[str]) -> Value:
    text = found[0].rstrip(".,;:!?*_")
    host, slash, path = re.sub(r"(?i)^(?:https?://)?(?:www\.)?", "", text).partition("/")
    whole = unquote(f"{host.lower()}{slash}{path}").rstrip("/")
    page = whole.partition("#")[0].rstrip("/")
    return Value("link", text, frozenset({whole}), frozenset({page, host.lower()}))


def _parse_email(found: re.Match[str]) -> Value:
    return Value("address", found[0], frozenset({found[0].lower()}))


def _parse_phone(found: re.Match[str]) -> Value:
    digits = re.sub(r"\(0\)|\D", "", found[0]).lstrip("0")
    code = 3 if found[0].startswith("+") else int(bool(re.match(r"1\D", found[0])))
    readings = {f"#{digits[start:]}" for start in range(code + 1)}
    endings = {f"#{digits[start:]}" for start in range(len(digits) - 6)}
    groups = {f"#{int(group)}" for group in re.findall(r"\d+", found[0])}
    return Value("phone number", found[0], frozenset(readings), frozenset(endings | groups))


def _parse_time(found: re.Match[str]) -> Value:
    text = found[0].lower()
    figures = re.findall(r"\d+", text) or ["0" if "night" in text else "12"]
    hour, minute = int(figures[0]), int(figures[1]) if len(figures) > 1 else 0
    if hour > 12:
        hours = {0 if text.startswith("24:00") else hour}
    elif re.search(r"p\.? ?m|afternoon|evening|at night|下午|晚上|午後", text):
        hours = {hour % 12 + 12}
    elif re.search(r"a\.? ?m|morning|上午|早上|午前", text):
        hours = {hour % 12}
    elif text[0] in "123456789" and hour < 12:
        hours = {hour, hour + 12}
    else:
        hours = {hour % 24}
    readings = frozenset(f"{each}:{minute:02}" for each in hours)
    bare = {f"#{figure}" for each in hours for figure in (each, each % 12 or 12)}
    return Value("time", found[0], readings, frozenset(bare if not minute else ()))


def _parse_date(found: re.Match[str]) -> Value:
    figures = [int(figure) for figure in re.findall(r"\d+", found[0])]
    year = ""
    if name := re.search(_MONTH, found[0], re.IGNORECASE):
        days = {(_parse_month_number(name[0]), figures[0])}
    elif len(figures) == 2:
        days = {(figures[0], figures[1])}
    elif figures[0] > 31:
        year, days = f"{figures[0]}/", {(figures[1], figures[2])}
    else:
        year = f"{figures[2] + 2000 * (figures[2] < 100)}/"
        days = {(figures[0], figures[1]), (figures[1], figures[0])}
    implies = {f"#{figure}" for figure in figures} | {f"#{year[:-1]}"}
    for month, day in days:
        implies |= {f"month {month}", f"{month}/{day}"}
    if name and len(figures) > 1:
        year = f"{figures[1]}/"
    readings = frozenset(f"{year}{month}/{day}" for month, day in days)
    return Value("date", found[0], readings, frozenset(implies))


def _parse_month_number(name: str) -> int:
    return [month[:3] for month in _MONTHS].index(name.casefold()[:3]) + 1


def _parse_month(found: re.Match[str]) -> Value:
    return Value("month", found[0], frozenset({f"month {_parse_month_number(found[0])}"}))


def _parse_weekday(found: re.Match[str]) -> Value:
    text = found[0].casefold()
    named = [
        [day[:3] for day in _DAYS].index(name[:3].casefold()) for name in _find_day_names(found[0])
    ]
    if len(named) == 1:
        return Value("day", found[0], frozenset({f"days {named[0]}"}))
    first, last = named or (
        (5, 6) if "weekend" in text else (0, 4) if "weekday" in text else (0, 6)
    )
    days = [(first + step) % 7 for step in range((last - first) % 7 + 1)]
    spans = {
        "days " + "".join(map(str, days[start:end]))
        for start in range(len(days))
        for end in range(start + 1, len(days) + 1)
    }
    whole = frozenset({"days " + "".join(map(str, days))})
    return Value("day", found[0], whole, frozenset(spans), is_figurative=len(days) == 7)


def _find_day_names(text: str) -> list[str]:
    return re.findall(rf"(?<![a-z]){_DAY}", text, re.IGNORECASE)


def _parse_identifier(found: re.Match[str]) -> Value:
    text = found[0].lower().removeprefix("v") if found[0][1].isdigit() else found[0].lower()
    readings = {text, f"#{text}"} if text[0].isdigit() else {text}
    return Value("identifier", found[0], frozenset(readings))


def _parse_number(found: re.Match[str]) -> Value:
    text = found[0]
    figure = re.search(r"\d(?:[\d.,\s]*\d)?", text)
    scale = _SCALES.get(text[figure.end() :].strip().casefold(), 0) if figure else 0
    amounts = {amount.scaleb(scale) for amount in _parse_amounts(figure[0] if figure else "1")}
    magnitudes = frozenset(f"#{amount.normalize():f}" for amount in amounts)
    if figure and re.search(r"\.\d{4}", figure[0]):  # A calculation's result may be rounded.
        rounded = (f"{amount:.{places}f}" for amount in amounts for places in range(4))
        magnitudes |= {f"#{Decimal(each).normalize():f}" for each in rounded}
    amounts = {-amount if text[0] == "-" else amount for amount in amounts}
    unit = text.lstrip("-")[0] if text.lstrip("-")[0] in "$€£" else ""
    if not unit and (named := _UNIT.match(found.string, found.end())):
        unit = list(_UNITS)[(named.lastindex or 1) - 1]
    readings = {f"#{amount.normalize():f}" for amount in amounts}
    if unit == "%":
        readings |= {f"#{amount.scaleb(-2).normalize():f}" for amount in amounts if amount % 100}
    for name, sizes in (("seconds", _SECONDS_PER_UNIT), ("months", _MONTHS_PER_UNIT)):
        if unit in sizes:
            readings |= {f"{(amount * sizes[unit]).normalize():f} {name}" for amount in amounts}
    ordinal = text.lower().endswith(("st", "nd", "rd", "th"))
    loose = (not figure and not (unit and text.lower() == "one")) or (ordinal and len(text) == 3)
    loose = loose or (len(text) == 1 and bool(_ENUMERATION_NOUN.match(found.string, found.end())))
    per = rate[1] if (rate := _RATE_UNIT.match(found.string, found.end())) else ""
    return Value("number", text, frozenset(readings), magnitudes, unit, per, loose)


def _parse_amounts(figure: str) -> set[Decimal]:
    figure = re.sub(r"\s", "", figure)
    whole, mark, fraction = re.split(r"([.,])(?=\d+$)", figure) + ["", ""] * figure.isdigit()
    as_decimal = Decimal(f"{re.sub('[.,]', '', whole)}.{fraction or 0}")
    if len(fraction) != 3 or whole == "0":
        return {as_decimal}
    # 1,500 is a whole number. So is 1.500 in much of the world.
    grouped = Decimal(re.sub("[.,]", "", figure))
    return {grouped} if mark == "," else {grouped, as_decimal}


_HOST = r"(?:[a-z0-9-]{1,63}\.){1,8}"
_PATH = r"[^\s<>()\[\]\"'`|，。）]"
_ORDINAL = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?: ?,? (?:19|20)\d\d(?!\d))?"
_VALUE_PARSERS: tuple[tuple[str, Callable[[re.Match[str]], Value]], ...] = (
    (rf"[a-z0-9][a-z0-9.+_'-]{{0,63}}@{_HOST}[a-z]{{2,24}}", _parse_email),
    (
        rf"(?:[a-z]{{2,10}}://|www\.){_PATH}+|{_HOST}(?:(?:com|org|net|gov)|(?-i:[a-z]{{2,24}}))\b"
        rf"(?:[/?]{_PATH}*)?",
        _parse_link,
    ),
    (
        r"\d{4}[/-]\d\d?[/-]\d\d?(?!\d)|\d\d?/\d\d?/\d\d(?:\d\d)?(?!\d)|\d\d?\.\d\d?\.\d{4}(?!\d)"
        r"|(?:\d{4} ?年 ?)?\d\d? ?月 ?\d\d?"
        rf"|{_MONTH} (?:the )?{_ORDINAL}(?![\da-z:]){_YEAR}"
        rf"|{_ORDINAL} (?:of )?(?!may [a-z]){_MONTH}{_YEAR}",
        _parse_date,
    ),
    (
        rf"(?:\d\d?(?:[:.]\d\d)?(?:{_MERIDIEM}| o'clock| uhr\b)|(?:12 )?(?:noon|midday|midnight)\b"
        r"|(?-i:T)?\d\d?:\d\d(?::\d\d)?(?!\d)|\d\d?h\d\d\b"
        r"|(?:上午|下午|晚上|早上|午前|午後)? ?\d\d? ?[点時](?!間)(?:\d\d分)?"
        rf"|\d\d?(?=(?:{_RANGE_SEPARATOR}| and )\d\d?(?::\d\d)?(?:{_MERIDIEM})))",
        _parse_time,
    ),
    (
        r"\+\d{1,3}(?:[ .()-]{0,3}\d){7,12}(?!\d)|0\d{1,4}(?:[ -]\d{2,8}){2,4}(?!\d)"
        r"|(?:1[ .-]{1,3})?\(? ?\d{3}[ ).-]{1,3}\d{3}[ .-]{1,3}\d{4}(?!\d)"
        r"|\d{3}-(?!\d000)\d{4}(?!\d)",
        _parse_phone,
    ),
    (
        rf"{_DAY}(?:{_RANGE_SEPARATOR}{_DAY})?"
        r"|week(?:day|end)s?\b|daily\b|every day\b|7 days a week",
        _parse_weekday,
    ),
    (rf"(?-i:(?=[A-Z]))(?!may\b(?! \d)|mar\b){_MONTH}", _parse_month),
    (
        r"v?\d{1,9}(?:\.\d{1,9}){2,9}(?![\d,])|v\d+\.\d+|[a-z]{1,20}\d[a-z\d]{0,60}",
        _parse_identifier,
    ),
    (
        r"(?:(?<![^\s(])-(?<!\d -))?(?:[$€£] ?)?"
        r"(?:\d{1,3}(?:[,.\u00a0\u202f ]\d{3}(?!\d)){1,5}|\d{1,30})(?:[.,]\d{1,20})?"
        rf"(?:st|nd|rd|th| ?(?:{'|'.join(_SCALES)})(?![a-z]))?"
        r"|(?:one|1st|first|once|single)\b|an?(?= (?:minute|hour|day|week|month|year)\b)",
        _parse_number,
    ),
)
_VALUE = re.compile(
    r"(?:(?<![a-z\d])|(?=T\d\d:)|(?<=\d[x×])|(?=[$€£]))(?:"
    + "|".join(f"({pattern})" for pattern, _ in _VALUE_PARSERS)
    + ")",
    re.IGNORECASE | re.ASCII,
)


def extract_values(text: str) -> Iterator[tuple[int, int, Value]]:
    """Return each value with its span, in text from `convert_number_words`."""
    for found in _VALUE.finditer(text):
        value = _VALUE_PARSERS[(found.lastindex or 1) - 1][1](found)
        yield found.start(), found.start() + len(value.text), value
