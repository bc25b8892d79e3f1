"""Finds email addresses, phone numbers, cards, bank accounts and national ids.

A pattern finds candidates and a library validates them. One number in ten passes any check digit,
so digits without a distinctive layout also require a preceding keyword.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import phonenumbers
from stdnum import iban, luhn
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.cn import ric
from stdnum.de import idnr
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.gb import nhs
from stdnum.in_ import aadhaar, pan
from stdnum.it import codicefiscale
from stdnum.kr import rrn
from stdnum.mx import curp
from stdnum.nl import bsn
from stdnum.pl import pesel
from stdnum.se import personnummer
from stdnum.tr import tckimlik
from stdnum.us import itin, ssn

from crew.masking.findings import Finding, SensitiveDataKind

# Scripts without spaces are excluded, since their text directly adjoins an address.
_LETTER = r"0-9A-Za-zÀ-ɏЀ-ӿ"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}])[{_LETTER}][{_LETTER}._%+'-]{{0,63}}+[@＠]"
    rf"(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}[A-Za-zЀ-ӿ]{{2,24}}(?![{_LETTER}])"
)
_NOT_EMAIL = re.compile(r"^git@|\.(?:png|jpe?g|gif|svg|webp|js|ts|css|service|jar)$|@\d+\.\d")
# In "https://user:pass@example.com", the part after the user name is no address.
_URL_USER = re.compile(r"://[\w.%+-]{0,100}:\Z")
_DIGIT_SEPARATOR = r"[ \u00a0\u202f.\u2010-\u2013-]"
_DIGITS = re.compile(
    rf"(?<![0-9A-Za-z])(?<!\d[.,:/-])(?:\+ ?)?\(?\d++"
    rf"(?:(?:\){_DIGIT_SEPARATOR}?| ?\(| ?/ ?|{_DIGIT_SEPARATOR})\d++)*+",
)
_DIGIT_GROUP = re.compile(r"\S+")
_MAX_DIGIT_GROUPS = 7
_MAX_CUE_DISTANCE_CHARACTERS = 40
_REFERENCE = re.compile(
    r"(?:\b(?:order|invoice|ticket|tracking|case|ref(?:erence)?|serial|imei|build|version|error"
    r"|code|request|transaction|booking|confirmation|sku|isbn|part|line|pid|port|bestell\w*|pedido"
    r"|commande)\b(?:\W{1,3}(?:number|no|nr|id|is|was)\b){0,2}\W{0,3}|[#$€£¥] ?|[A-Za-z][-_/])$",
    re.IGNORECASE,
)
_PHONE_CUE = re.compile(
    r"phone|\b(?:call|ring|cell|mobile?|tel|fax|text|sms|dial|reach|contact|whatsapp|handy|anruf"
    r"|my number|(?:help|hot|direct |support |land)line)|tel[eé]f|t[eé]l[eé]ph|m[oó]vil|celular"
    r"|portable|ll[aá]m|appel|телефон|звон|电话|手机|電話|携帯|전화",
    re.IGNORECASE,
)
_CARD_CUE = re.compile(r"card|visa|amex|karte|tarjeta|carte|cartão|карт|卡|カード", re.IGNORECASE)
_CARD_DIGITS = re.compile(r"(?:4\d{12}(?:\d{3}){0,2}|(?:5[0-8]|2[2-7]|6\d|3[04-9])\d{12,17})")
_CARD_LAYOUT = re.compile(r"\d{13,19}|\d{4}(?:\D\d{4}){2,3}\D\d{1,4}|\d{4}\D\d{6}\D\d{4,5}")
_NORTH_AMERICAN = re.compile(
    rf"(?:1{_DIGIT_SEPARATOR}?)?(?:\(\d{{3}}\) ?|\d{{3}}{_DIGIT_SEPARATOR})"
    rf"\d{{3}}{_DIGIT_SEPARATOR}\d{{4}}"
)
_NOT_PHONE = re.compile(
    r"\d{1,3}(?:\.\d{1,3}){3}|\d{1,2}[./-]\d{1,2}[./-]\d{2}(?:\d\d)?(?: .*)?|\d+\.\d+"
    r"|(?:19|20)\d\d[./-]\d\d[./-]\d\d(?: .*)?|\d{4}\D\d{4}|[\d.]+[–-]\d+\.\d\d"
)
_TRUNK_ZERO_REGIONS = ("GB", "DE", "FR", "AU", "IN", "JP", "NL", "IT", "BR", "TR", "KR", "ZA")
_IBAN = re.compile(r"(?<![A-Z0-9])[A-Z]{2}\d\d(?=((?:[ -]?[A-Z0-9]){11,30}))", re.I | re.ASCII)
_WORD_END = re.compile(r"\w\b", re.ASCII)


class _NationalIdFormat(NamedTuple):
    layout: str
    is_valid: Callable[[str], bool]
    cue: str = ""
    """A pattern that must precede the number, if `layout` is not distinctive."""


def _accept_any_number(_: str) -> bool:
    """For numbers without a check digit."""
    return True


_NATIONAL_ID_FORMATS = (
    _NationalIdFormat(
        r"\d{3}-\d\d-\d{4}", lambda number: ssn.is_valid(number) or itin.is_valid(number)
    ),
    _NationalIdFormat(
        r"\d{3}[ -]?\d\d[ -]?\d{4}", _accept_any_number, r"\bssn|social security|\bitin"
    ),
    _NationalIdFormat(r"\d{3}[ -]?\d{3}[ -]?\d{3}", sin.is_valid, r"\bsin\b|social insurance"),
    _NationalIdFormat(r"\d{3}[ -]?\d{3}[ -]?\d{4}", nhs.is_valid, r"\bnhs"),
    _NationalIdFormat(r"[A-CEGHJ-PR-TW-Z]{2}(?: ?\d\d){3} ?[A-D]", _accept_any_number),
    _NationalIdFormat(r"\d{8}-?[A-Z]", dni.is_valid),
    _NationalIdFormat(r"[XYZ]-?\d{7}-?[A-Z]", nie.is_valid),
    _NationalIdFormat(r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", codicefiscale.is_valid),
    _NationalIdFormat(r"[12](?: ?\d\d){2} ?\d[\dAB](?: ?\d{3}){2} ?\d\d", nir.is_valid),
    _NationalIdFormat(r"\d\d(?: ?\d{3}){3}", idnr.is_valid, r"steuer|idnr|tax id"),
    _NationalIdFormat(r"\d{4}\.?\d\d\.?\d{3}", bsn.is_valid, r"\bbsn|burgerservice"),
    _NationalIdFormat(r"\d{3}\.\d{3}\.\d{3}-\d\d", cpf.is_valid),
    _NationalIdFormat(r"\d{11}", cpf.is_valid, r"\bcpf"),
    _NationalIdFormat(r"\d{11}", pesel.is_valid, r"pesel"),
    _NationalIdFormat(r"\d{11}", tckimlik.is_valid, r"kimlik|\btc"),
    _NationalIdFormat(r"\d{4} \d{4} \d{4}", aadhaar.is_valid),
    _NationalIdFormat(r"\d{4}-?\d{4}-?\d{4}", aadhaar.is_valid, r"aadha|आधार"),
    _NationalIdFormat(r"[A-Z]{5}\d{4}[A-Z]", pan.is_valid),
    _NationalIdFormat(r"\d{17}[\dX]", ric.is_valid),
    _NationalIdFormat(r"[A-Z]{4}\d{6}[A-Z]{6}[A-Z\d]\d", curp.is_valid),
    _NationalIdFormat(r"\d{6}(?:\d\d)?-\d{4}", personnummer.is_valid),
    _NationalIdFormat(r"\d{6}-\d{7}", rrn.is_valid),
    _NationalIdFormat(
        r"[A-Z]{0,3}\d[A-Z\d]{5,12}",
        _accept_any_number,
        r"(?:passport|reisepass|pasaporte|passeport|national id|driv\S+ licen[cs]e|\bmrn"
        r"|medical record)(?:\W{1,3}(?:number|no|nr|is|ist|es|est)){0,2}\W{0,3}$",
    ),
)
_NATIONAL_ID_PATTERNS = tuple(
    re.compile(rf"(?<![A-Za-z\d])(?<!\d[.-]){id_format.layout}(?![A-Za-z\d]|[.-]\d)")
    for id_format in _NATIONAL_ID_FORMATS
)
_MANY_DIGITS = re.compile(r"\d(?:[A-Z .-]{0,2}\d){3}")


def find_personal_data(text: str) -> Iterator[Finding]:
    yield from find_emails(text)
    if _MANY_DIGITS.search(text):
        yield from _find_bank_accounts(text)
        yield from _find_national_ids(text)
        yield from _find_cards_and_phones(text)


def find_emails(text: str) -> Iterator[Finding]:
    if "@" in text or "＠" in text:
        for match in _EMAIL.finditer(text):
            is_in_url = _URL_USER.search(text, max(0, match.start() - 104), match.start())
            if not is_in_url and not _NOT_EMAIL.search(match[0]):
                yield Finding(*match.span(), "EMAIL")


def find_number_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans that could be one number, the longest first for each start.

    A run of digits and spaces may hold several: a card and its expiry, or two phone numbers.
    """
    for run in _DIGITS.finditer(text):
        if len(run[0]) < 7:
            continue
        groups = [group.span() for group in _DIGIT_GROUP.finditer(text, *run.span())]
        for index, (start, _) in enumerate(groups):
            for _, end in reversed(groups[index : index + _MAX_DIGIT_GROUPS]):
                if 7 <= end - start <= 25:
                    unclosed = text[start] == "(" and ")" not in text[start:end]
                    yield start + unclosed, end


def _get_preceding_text(text: str, position: int) -> str:
    return text[max(0, position - _MAX_CUE_DISTANCE_CHARACTERS) : position]


def _find_bank_accounts(text: str) -> Iterator[Finding]:
    for match in _IBAN.finditer(text):
        for word in _WORD_END.finditer(text, match.start(1) + 10, match.end(1)):
            if iban.is_valid(text[match.start() : word.end()], check_country=False):
                yield Finding(match.start(), word.end(), "IBAN")


def _find_national_ids(text: str) -> Iterator[Finding]:
    for id_format, layout in zip(_NATIONAL_ID_FORMATS, _NATIONAL_ID_PATTERNS, strict=True):
        for match in layout.finditer(text):
            preceding_text = _get_preceding_text(text, match.start())
            if id_format.cue:
                is_likely = bool(re.search(id_format.cue, preceding_text, re.IGNORECASE))
            else:
                is_likely = not _REFERENCE.search(preceding_text)
            if is_likely and id_format.is_valid(match[0]):
                yield Finding(*match.span(), "ID")


def _find_cards_and_phones(text: str) -> Iterator[Finding]:
    position = 0
    for start, end in find_number_spans(text):
        if start >= position and (
            kind := _classify_number(text[start:end], _get_preceding_text(text, start))
        ):
            position = end
            yield Finding(start, end, kind)


def _classify_number(number: str, preceding_text: str) -> SensitiveDataKind | None:
    digits = re.sub(r"\D", "", number)
    if _CARD_LAYOUT.fullmatch(number) and _CARD_DIGITS.fullmatch(digits):
        # A card with one digit mistyped still reveals the other digits.
        mistyped = len(digits) == 16 and _CARD_CUE.search(preceding_text)
        if (luhn.is_valid(digits) or mistyped) and not _REFERENCE.search(preceding_text):
            return "CARD"
    return "PHONE" if 7 <= len(digits) <= 15 and _is_phone(number, preceding_text) else None


def _is_phone(number: str, preceding_text: str) -> bool:
    if _NOT_PHONE.fullmatch(number):
        return False
    if number.startswith(("+", "(+")):
        return phonenumbers.is_possible_number_string(number, phonenumbers.UNKNOWN_REGION)
    if _NORTH_AMERICAN.fullmatch(number):
        return not _REFERENCE.search(preceding_text) or preceding_text.lower().rstrip(
            " :"
        ).endswith("line")
    if _PHONE_CUE.search(preceding_text):
        plausible = len(number) >= 9 or re.fullmatch(r"\d{3}-\d{4}", number)
        return bool(plausible) and not _REFERENCE.search(preceding_text)
    if number.isdigit() or not re.match(r"\(?0[1-9]", number) or _REFERENCE.search(preceding_text):
        return False
    return len(number) >= 11 and any(
        _is_valid_phone(number, region) for region in _TRUNK_ZERO_REGIONS
    )


def _is_valid_phone(number: str, region: str) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False
