"""Finds keys, tokens and passwords."""

import re
from collections.abc import Iterator

from detect_secrets.plugins.aws import AWSKeyDetector
from detect_secrets.plugins.azure_storage_key import AzureStorageKeyDetector
from detect_secrets.plugins.discord import DiscordBotTokenDetector
from detect_secrets.plugins.github_token import GitHubTokenDetector
from detect_secrets.plugins.gitlab_token import GitLabTokenDetector
from detect_secrets.plugins.jwt import JwtTokenDetector
from detect_secrets.plugins.mailchimp import MailchimpDetector
from detect_secrets.plugins.openai import OpenAIDetector
from detect_secrets.plugins.pypi_token import PypiTokenDetector
from detect_secrets.plugins.sendgrid import SendGridDetector
from detect_secrets.plugins.slack import SlackDetector
from detect_secrets.plugins.square_oauth import SquareOAuthDetector
from detect_secrets.plugins.stripe import StripeDetector
from detect_secrets.plugins.telegram_token import TelegramBotTokenDetector
from detect_secrets.plugins.twilio import TwilioKeyDetector

from crew.masking.findings import Finding

# Only the detectors' patterns are used: their own scan would send a key to its issuer to test it.
# The entropy detectors are left out, because they flag commit hashes and request ids.
_DETECTORS = (
    AWSKeyDetector, AzureStorageKeyDetector, DiscordBotTokenDetector, GitHubTokenDetector,
    GitLabTokenDetector, JwtTokenDetector, MailchimpDetector, OpenAIDetector, PypiTokenDetector,
    SendGridDetector, SlackDetector, SquareOAuthDetector, StripeDetector,
    TelegramBotTokenDetector, TwilioKeyDetector,
)  # fmt: skip
_ADDITIONAL_KEY_PATTERN = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-(?:ant|proj|svcacct)-|github_pat_|xapp-\d-|[rs]k_test_|whsec_|AIza"
    r"|ya29\.|GOCSPX-)[\w-]{16,}|(?<![\w-])(?:sk-|hf_|npm_)[A-Za-z0-9]{20,}",
    re.ASCII,
)
_KEY_PATTERNS = (
    _ADDITIONAL_KEY_PATTERN,
    *(pattern for detector in _DETECTORS for pattern in detector.denylist),
)
# Some of those patterns backtrack, so they see only the start of each long word.
_LONG_WORD = re.compile(r"[\w.:/+=-]{20,}", re.ASCII)
_MAX_SEARCH_CHARACTERS = 2000
_MAX_EXAMPLE_CHARACTERS = 120
_KEY_SUFFIX = re.compile(r"(?:\.?[\w+/=-])*+", re.ASCII)

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:\s|\\n)*+(?:[A-Za-z0-9+/=]{16,}+|[A-Z][A-Za-z-]{3,12}: [^\n]{0,80}))*+"
    r"(?:[\s\w+/=\\]{0,40}-----END [A-Z ]{0,30}-----)?"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}:([^\s/]{1,200})@[\w\[]")
_BEARER_TOKEN = re.compile(r"\bBearer ([\w.~+/=-]{12,})", re.IGNORECASE)
# A header in HTTP, a dictionary, an assignment or a call such as setHeader("Authorization", "…").
_HEADER_TOKEN = re.compile(
    r"(?P<name>authorization|\bx-(?:[a-z]{1,20}-){0,3}(?:key|token|secret|auth)"
    r"|private-token|api-key)"
    r"""(?:\\?["'`]\]? {0,3}(?:=>|[:=,])| {0,3}[:=]) {0,3}(?P<quote>[bf]?\\?["'`])?"""
    r"(?P<scheme>(?:Bearer|Basic|Token|Bot|ApiKey|Key|OAuth|SSWS) )?+"
    r"(?P<value>[\w.~+/=:|-]{3,}+)(?![(\[])",
    re.IGNORECASE | re.ASCII,
)
_PROSE_PASSWORD = re.compile(
    r"\b(?:(?:my|our|his|her)(?: [\w-]{1,20}){0,2}? pass(?:word|phrase|code)"
    r"(?: (?:for|to|on)(?: [\w.@-]{1,40}){1,3}?)? (?:is|was)(?: now| still)?"
    r"|(?:changed?|set|reset) (?:my|our|his|her) pass(?:word|phrase|code) to)"
    r" (?P<value>[^\W\d_]{4,40})"
    r"(?=[.,;!?)]*(?:\n|$)|[.,;!?)]+\s| (?:and|but|so|can|could|please|i|it|why|how|if)\b)",
    re.IGNORECASE,
)
# Words that describe a password instead of stating it: participles, adverbs and adjectives.
_PREDICATE = re.compile(
    r"\w+(?:ed|ing|ly|[ai]ble|less|ful|ive|ous|ical|ient)|(?:in|un)?(?:correct|valid|secure|safe"
    r"|known|set|sent|clear|usual)|wrong|right|fine|okay|good|weak(?:er)?|strong(?:er)?|short(?:er)?"
    r"|long(?:er)?|simple|complex|easy|hard|blank|empty|null|none|gone|lost|stolen|forgotten|broken"
    r"|hidden|shown|taken|reset|(?:over)?(?:due|written)|stale|dead|stuck|different|same|similar"
    r"|temporary|permanent|current|private|public|secret|unique|random|numeric|(?:lower|upper)case"
    r"|plaintext|optional|mandatory|necessary|ready|enough|what|that|this|there|here|where|below"
    r"|above|again|also|still|down|back|mine|something|nothing|default|today|tomorrow|work|expire"
    r"|obsolete|fake|false|true|real|awful|weird|strange|rubbish|garbage|toast|compliant",
    re.IGNORECASE,
)
# A documentation example names the credential ("pass", "my_token") or says that it is one.
_EXAMPLE_VALUE = re.compile(
    r"(?:(?:my|your|some|the|an?|new|old|db|proxy|user|api|app|access|auth|bearer|client|secret"
    r"|sample|dummy|fake|insert|top|super)[_-]?){0,4}"
    r"(?:pass(?:word|wd|phrase)?|pwd?|secret|token|key|credentials?)(?:[_-]?(?:goes[_-])?here)?"
    r"|(?:.*[_-])?your[_-].*|.*(?:x{6}|\*{4}|(?-i:EXAMPLE)).*|example|placeholder|redacted|foo|bar",
    re.IGNORECASE,
)
_LABELED_SECRET = re.compile(
    r"(?:pass(?:word|wd|phrase|code|wort)|(?<![a-z])(?:pwd?|pin|cv[vc]|otp)|kennwort|contraseña"
    r"|senha|mot de passe|пароль|密码|パスワード|(?<!:)secret"
    r"|(?:api|secret|access|private)[ _-]?key|token)"
    r"(?: (?:for|to|on)(?: [\w.@-]{1,40}){1,3}?(?= is | was |:))?"
    r"""["'*`]{0,2}(?: {0,3}(?P<sign>[:=：是は])|(?: (?:is|was|ist|lautet|es|est|é):?)? )"""
    r"""[ *]{0,3}(?:(?P<quote>["'`])(?P<quoted>[^\n"'`]{3,200})(?P=quote)|(?P<bare>[!-~]{3,}))""",
    re.IGNORECASE,
)
_SHARED_NETWORK = re.compile(r"wi-?fi|wlan", re.IGNORECASE)
# Variables, calls, paths, links, options, our own placeholders, lengths ("8-64") and standards.
_NOT_A_VALUE = re.compile(
    r"[<\[{(/]|\$[{(A-Z_]|[*x.]+$|https?:|[\w.]+[(\[]|\d+(?:-\d+|\+|-[a-z]+|[a-z]{1,3})$"
    r"|[A-Z]+(?:_[A-Z]+)+$|(?i:base64|sha-?\d+|utf-?8|oauth2|2fa|v\d[\d.]*)$"
    r"|(?i:true|false|null|none|string)$|--|arn:|.*\]\("
    r"""|[\w.]+=(?:\{|\[|[\w.]+\()|.*["'](?i:(?:proxy-)?authorization|x-[a-z-]+)$"""
)
_HEADER_NAME = re.compile(
    r"(?:proxy-)?authorization|(?:x|content|accept|user)(?:-[a-z]+)+|accept|cookie|host|origin"
    r"|bearer|basic|",
    re.IGNORECASE,
)
_VARIABLE_NAME = re.compile(r"[A-Z]+(?:_[A-Z]+)+")
_DIGIT = re.compile(r"\d")
_PLAIN_WORDS = re.compile(r"(?:[^\W\d]|[ './\\<>()*`,-])+")


def find_credentials(text: str) -> Iterator[Finding]:
    for finding in _find_candidates(text):
        value = text[finding.start : finding.end]
        if len(value) > _MAX_EXAMPLE_CHARACTERS or not _EXAMPLE_VALUE.fullmatch(value):
            yield finding
    for match in _PROSE_PASSWORD.finditer(text):
        if not _PREDICATE.fullmatch(match["value"]) and not _SHARED_NETWORK.search(match[0]):
            yield Finding(*match.span("value"), "SECRET")


def _find_candidates(text: str) -> Iterator[Finding]:
    for word in _LONG_WORD.finditer(text):
        search_end = min(word.end(), word.start() + _MAX_SEARCH_CHARACTERS)
        for pattern in _KEY_PATTERNS:
            if key := pattern.search(text, word.start(), search_end):
                suffix = _KEY_SUFFIX.match(text, key.end()) or key
                yield Finding(key.start(), suffix.end(), "SECRET")
    for block in _PRIVATE_KEY.finditer(text):
        yield Finding(*block.span(), "SECRET")
    for pattern in (_URL_PASSWORD, _BEARER_TOKEN):
        for match in pattern.finditer(text):
            if not _NOT_A_VALUE.match(match[1]) and not (
                pattern is _BEARER_TOKEN and match[1].islower() and match[1].isalpha()
            ):
                yield Finding(*match.span(1), "SECRET")
    yield from _find_header_tokens(text)
    yield from _find_labeled_secrets(text)


def _find_header_tokens(text: str) -> Iterator[Finding]:
    for match in _HEADER_TOKEN.finditer(text):
        value, start = match["value"].rstrip(".:"), match.start("value")
        if _HEADER_NAME.fullmatch(value) or _VARIABLE_NAME.fullmatch(value):
            continue
        # Without a scheme or quotes, it may be prose: "Return authorization: RMA1234".
        min_length = 6 if "-" in match["name"] else 16
        if match["scheme"] or match["quote"] or (len(value) >= min_length and _DIGIT.search(value)):
            yield Finding(start, start + len(value), "SECRET")


def _find_labeled_secrets(text: str) -> Iterator[Finding]:
    """Find values after a label such as "password", except prose: "my password is expired"."""
    position = 0
    while match := _LABELED_SECRET.search(text, position):
        group = "quoted" if match["quoted"] else "bare"
        value = match["quoted"] or match["bare"].rstrip(".,;:?)*\"'`\\")
        start = match.start(group)
        # A word that is no value may be the next label, as in "secret password: …".
        position = start if len(value) < 20 else match.end()
        if _SHARED_NETWORK.search(text, max(0, match.start() - 12), start):
            continue
        if len(value) < 3 or _NOT_A_VALUE.match(value):
            continue
        if _is_secret(match, value):
            position = match.end()
            yield Finding(start, start + len(value), "SECRET")


def _is_secret(match: re.Match[str], value: str) -> bool:
    label = match.string[match.start() : match.start("quote" if match["quote"] else "bare")].lower()
    if "token" in label or "key" in label:
        # "Token" also occurs in text about parsers and language models.
        return len(value) >= 12 and not _PLAIN_WORDS.fullmatch(value)
    has_separator = bool(match["sign"]) or " " in label.strip()
    if value.isdigit():
        return has_separator or len(value) >= 4 or label.startswith("cv")
    if _PLAIN_WORDS.fullmatch(value.rstrip("!")):
        ends_line = match.string[match.end() : match.end() + 1] in ("", "\n")
        is_assignment = label.endswith("=") or (
            match["sign"] and ends_line and value == match["bare"]
        )
        return bool(is_assignment or (match["quoted"] and has_separator)) and "." not in value
    return has_separator or len(value) >= 6
