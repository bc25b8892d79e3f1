"""Native citations become markers that the verifier reads and that keep the Markdown intact."""

import re

import pytest

from crew.llm.citation_markers import insert_markers


def parse_spans(annotated):
    """`«2,3:text»` is a span that cites evidence 2 and 3."""
    return [
        (cited_text or plain_text, [int(number) for number in numbers.split(",") if number])
        for numbers, cited_text, plain_text in re.findall(r"«([\d,]+):([^»]*)»|([^«]+)", annotated)
    ]


@pytest.mark.parametrize(
    ("annotated", "expected"),
    [
        ("«2:Wards open at 9.»", "Wards open at 9 [2]."),
        ("Yes, «2:wards open at 9», daily. Call us.", "Yes, wards open at 9, daily [2]. Call us."),
        ("«1:It costs $5» and «3,1:takes a day».", "It costs $5 and takes a day [1][3]."),
        (
            "«1:It is free. It is quick. »«2:Ask us!»",
            "It is free [1]. It is quick [1]. Ask us [2]!",
        ),
        ("It is «1:1,2»50 metres.", "It is 1,250 metres [1]."),
        ("«1:It opens at 9 a.m.»", "It opens at 9 a.m. [1]"),
        (
            "See [«1:the form. Part B»](https://a.example/x).",
            "See [the form. Part B](https://a.example/x) [1].",
        ),
        ("Use `«1:a ? B» : rows[1]`.", "Use `a ? B : rows[1]` [1]."),
        ("It is **«1:free»**.", "It is **free** [1]."),
        ("«1:It is free [1].»", "It is free [1]."),
        ("«1:探视时间是十点。»«2:停车免费。»", "探视时间是十点 [1]。停车免费 [2]。"),
        ("«1:One.\r\n\r\nTwo.»\r\n", "One [1].\n\nTwo [1].\n"),
        (
            "Bring:\n«1:- a card\n- a list\n»- «2:a pen»",
            "Bring:\n- a card [1]\n- a list [1]\n- a pen [2]",
        ),
        ("«1:1. Sign in.\n   1. Open Billing.»", "1. Sign in [1].\n   1. Open Billing [1]."),
        (
            "«1:| Day | Hours |\n|---|---|\n| Mon. Early | 9 |»\n| Tue | «2:10» |",
            "| Day | Hours |\n|---|---|\n| Mon. Early | 9 [1] |\n| Tue | 10 [2] |",
        ),
        ("Day | Hours\n-|-\nMon | «1:9»", "Day | Hours\n-|-\nMon | 9 [1]"),
        ("«1:Run:\n```sh\nls. Foo\n```»", "Run [1]:\n```sh\nls. Foo\n```\n[1]"),
        ("```\n«1:rows[1]»\n```\n«2:Done.»", "```\nrows[1]\n```\n[1]\n\nDone [2]."),
        (
            "1. Run\n   ```\n   «1:ls»\n   ```\n\n2. Stop",
            "1. Run\n   ```\n   ls\n   ```\n   [1]\n\n2. Stop",
        ),
        ("> ```\n> «1:ls»\n> ```", "> ```\n> ls\n> ```\n> [1]"),
        ("```\n«1:ls»", "```\nls\n```\n[1]"),
        ("Run\n\n    «1:ls»", "Run\n\n    ls\n\n[1]"),
        ("NO_ANSWER", "NO_ANSWER"),
    ],
)
def test_inserts_marker_at_end_of_each_cited_unit(annotated, expected):
    assert insert_markers(parse_spans(annotated)) == expected
