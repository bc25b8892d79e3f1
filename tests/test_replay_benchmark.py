import pytest

from benchmarks.replays import is_answer_whole

ANSWER = "Leave is paid {{leave.md: paid leave}}. It lasts ten days {{leave.md: ten days}}."


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Leave is paid [1]. It lasts ten days [1][2].", True),
        ("Leave is paid [1]. It lasts ten days [1].\n\nA notice.", True),
        ("Leave is paid [1].", False),
        ("It lasts ten days [1].", False),
        ("Leave is paid [1]. It lasts two days [1].", False),
    ],
)
def test_answer_is_whole_only_if_reply_has_all_of_its_text(reply, expected):
    assert is_answer_whole(ANSWER, reply) is expected
