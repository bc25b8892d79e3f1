import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chat.commands.arguments import ArgumentsError, parse_pairs


@pytest.mark.parametrize(
    ("text_input", "expected"),
    [
        (
            'to=a@example.com subject="Hi there" body="Hello"',
            {"to": "a@example.com", "subject": "Hi there", "body": "Hello"},
        ),
        ("subject=“Hi there” body=‘It’s fine’", {"subject": "Hi there", "body": "It’s fine"}),
        ("subject=Hi there body=don't worry", {"subject": "Hi there", "body": "don't worry"}),
        ('body="one\ntwo x=1" n=2', {"body": "one\ntwo x=1", "n": "2"}),
        ('body="say \\"hi\\" now"', {"body": 'say "hi" now'}),
        (
            "url=https://example.com/?a=b&c=d note= n=1",
            {"url": "https://example.com/?a=b&c=d", "note": "", "n": "1"},
        ),
        ("", {}),
    ],
)
def test_parses_quoted_and_unquoted_pairs(text_input, expected):
    assert parse_pairs(text_input) == expected


@pytest.mark.parametrize("text_input", ["just words", 'body="never closed', "to=a to=b"])
def test_rejects_ambiguous_arguments(text_input):
    with pytest.raises(ArgumentsError):
        parse_pairs(text_input)


@given(st.dictionaries(st.from_regex(r"[a-z]{1,5}", fullmatch=True), st.text('ab ="\\\n')))
def test_quoted_values_round_trip(pairs):
    def quoted(value):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    assert parse_pairs(" ".join(f"{key}={quoted(value)}" for key, value in pairs.items())) == pairs


def test_the_number_of_arguments_is_limited():
    with pytest.raises(ArgumentsError, match="at most 100"):
        parse_pairs(" ".join(f"a{number}='x" for number in range(2000)))
