"""Removing failed sentences, with the offsets and roles of the real parser. `BAD` marks them."""

import pytest

from crew.pipeline.omission_checks import is_omission_misleading, is_question_part_removed
from crew.pipeline.sentence_removal import remove_sentences
from crew.verifier.statement_parser import parse_statements
from crew.verifier.verifier import SentenceVerdict

FIRST = "Lockers are free [1]."
TABLE = "| Size | Fee |\n|---|---|\n"
CODE = "```py\n# Setup:\nif ready:\n\n\n    run()\n```\n[1]"


def split_draft(draft):
    """Return the kept and the removed sentences. Those without a marker cite the last one."""
    last_cites = [one.cites for one in parse_statements(draft) if one.cites][-1]
    sentences = [
        SentenceVerdict(
            start=one.start,
            end=one.end,
            text=one.text,
            cites=one.cites or last_cites,
            role=one.role,
            verdict="unsupported" if "BAD" in one.text else "supported",
        )
        for one in parse_statements(draft)
    ]
    return (
        [sentence for sentence in sentences if sentence.verdict == verdict]
        for verdict in ("supported", "unsupported")
    )


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        (f"{FIRST} Keys are BAD [2]. Doors lock [3].", f"{FIRST} Doors lock [3]."),
        (f"{FIRST} Keys are BAD. [2]", FIRST),
        (f"{FIRST}\n\nKeys are BAD [2].\n\nDoors lock [3].", f"{FIRST}\n\nDoors lock [3]."),
        (f"{FIRST}\n\nKeys are BAD.\n\n[1]", FIRST),
        ("Lockers are free. Keys are BAD [1].", FIRST),
        ("- Towels [1]\n- BAD [2]\n- Soap [3]", "- Towels [1]\n- Soap [3]"),
        ("- Towels\n- BAD [2]", "- Towels [2]"),
        ("- Towels [1].\n- BAD one [2]. BAD two [2].", "- Towels [1]."),
        ("- Keys are BAD [2]. Doors lock [3].", "- Doors lock [3]."),
        (f"{FIRST}\n\nOther perks:\n- BAD [2]\n- BAD too [2]", FIRST),
        (f"{FIRST} Other perks:\n\n- BAD [2]\n\nDoors lock [3].", f"{FIRST}\n\nDoors lock [3]."),
        ("- Towels [1]\n- Extras:\n  - BAD [2]\n- Soap [3]", "- Towels [1]\n- Soap [3]"),
        ("Perks:\n- BAD [2]\n- Soap [3]", "Perks:\n- Soap [3]"),
        (f"## Fees\n{FIRST}\n\n## Keys\n### Spare\nKeys are BAD [2].", f"## Fees\n{FIRST}"),
        (f"{FIRST}\n\n**Keys**\n\nKeys are BAD [2].", FIRST),
        (f"{TABLE}| Small | $2 |\n| BAD | $4 [2] |", f"{TABLE}| Small | $2 [2] |"),
        (f"{FIRST}\n\nFees:\n\n{TABLE}| BAD | $4 [2] |", FIRST),
        (f"{FIRST}\n\n> Keys are BAD [2].", FIRST),
        (f"{FIRST}\n\n{CODE}\n\nKeys are BAD [2].", f"{FIRST}\n\n{CODE}"),
    ],
)
def test_leaves_tidy_markdown(draft, expected):
    text, remaining = remove_sentences(draft, *split_draft(draft))

    assert text == expected
    assert [one.text for one in remaining] == [one.text for one in parse_statements(expected)]


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        (" Keys are BAD [2].", False),
        (" If you have more questions, ask BAD.", False),
        ("\n\nPerks:\n- Soap [1]\n- BAD [1]", False),
        (" Keys are BAD [2]. There are showers [1].", False),
        ("\n\n1. Open it [1].\n2. Press BAD [1].", True),
        (" Keys are not BAD [2].", False),
        (" The offer does not apply to BAD [1].", True),
        (" Never store BAD [1].", True),
        (" Then press BAD [1].", True),
        (" BAD approval is required [1].", True),
        (" Visitors pay unless BAD agrees [1].", True),
        (" Das gilt nur für BAD [1].", True),
        (" Safes are BAD [1]. They cost $4 [2].", True),
        ("\n\nYou must bring:\n- A badge [1]\n- BAD [1]", True),
        ("\n\nThere are two sizes:\n\n- Small [1]\n- BAD [1]", True),
        ("\n\n- BAD sizes [1]\n  - Small [1]", True),
        ("\n\nFor BAD members:\n- Soap [1]", True),
        ("\n\n```\nlock --BAD\n```", True),
    ],
)
def test_detects_misleading_omission(rest, expected):
    assert is_omission_misleading(FIRST + rest, *split_draft(FIRST + rest)) == expected


@pytest.mark.parametrize(
    ("question", "expected"), [("Are the lockers free?", False), ("Lockers, and a key?", True)]
)
def test_detects_unanswered_part_of_question(question, expected):
    draft = f"{FIRST} The locker keys are BAD [2]."

    assert is_question_part_removed(question, *split_draft(draft)) == expected
