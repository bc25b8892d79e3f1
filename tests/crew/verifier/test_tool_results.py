from types import SimpleNamespace

import pytest

from crew.outcomes import Evidence
from crew.pipeline.tool_result_checks import apply_tool_result_checks, extract_model_literals
from crew.verifier.verifier import SentenceVerdict


@pytest.mark.parametrize(
    ("arguments", "result", "verdict"),
    [
        ({"expression": "40 + 15"}, "55", "supported"),
        ({"expression": "40 * 12"}, "480", "supported"),
        ({"expression": "40 * 1.08"}, "43.2", "supported"),
        ({"expression": "(40 + 15) / 2"}, "27.5", "supported"),
        ({"expression": "40 + 23"}, "63", "unsupported"),
        ({"expression": "sum(310, 23)"}, "333", "unsupported"),
        ({"expression": "40 × 9"}, "360", "unsupported"),
        ({"code": "print(sum([310, 23]))"}, "333", "unsupported"),
    ],
)
def test_result_needs_operands_with_a_source(arguments, result, verdict):
    evidence = [
        Evidence(number=1, source="a.md", text="A desk is $40 and a locker $15, plus 8% tax."),
        Evidence(number=2, kind="tool", source="calculate", text=f"total = {result}"),
    ]
    context = SimpleNamespace(
        question="What is the total?",
        history=(),
        evidence=SimpleNamespace(entries=evidence),
        local_tool_inputs={2: extract_model_literals(arguments)},
    )
    text = f"The total is ${result}."
    sentence = SentenceVerdict(start=0, end=len(text), text=text, verdict="supported", cites=(2,))
    assert apply_tool_result_checks(context, [sentence])[0].verdict == verdict
