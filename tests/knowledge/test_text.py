import pytest

from knowledge.text import replace_surrogates, truncate_middle


@pytest.mark.parametrize(("max_length", "expected"), [(6, "abcdef"), (5, "ab ef"), (1, " ")])
def test_truncate_middle_keeps_head_and_tail(max_length, expected):
    assert truncate_middle("abcdef", max_length) == expected


def test_truncate_middle_counts_bytes():
    assert truncate_middle("äöü".encode(), 4, b"-") == "ä-ü".encode()


def test_replaces_lone_surrogates():
    assert replace_surrogates("a\ud83d😀") == "a?😀"
