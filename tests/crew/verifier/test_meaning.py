"""Paraphrases are supported. Drafts that have the evidence's words with another meaning are not."""

import pytest

from crew.outcomes import Evidence
from tests.crew.verifier.verdicts import get_worst_verdict

HANDBOOK = """The company pays 80% of the dental premium. You pay the rest through payroll.
Primary caregivers receive 18 weeks of paid leave.
Secondary caregivers receive 8 weeks of paid leave.
Book economy class for flights within Europe.
Employees may work from abroad for 20 days a year if their manager agrees.
We match 403B contributions up to 4% of salary.
Register with your work address, not with a personal address.
Do not:
- Share customer data with vendors
- Install browser extensions

Office | Opening hours | Contact
Leeds | 8 am to 4 pm | Priya
Porto | 10 am to 6 pm | Duarte"""
MANUAL = """Requests time out after five seconds. To disable the timeout, set it to None:

```python
client = fetchkit.Client(timeout=None)
fetchkit.get("https://example.com/items", timeout=10.0)
```

Run `fetchkit sync --depth 2` to copy a site."""


def verify_draft(verifier, text, question, draft):
    return verifier.verify_draft(question, draft, [Evidence(number=1, source="a.md", text=text)])


@pytest.mark.parametrize(
    ("question", "faithful", "wrong"),
    [
        (
            "Who pays for dental?",
            "The company covers 80% of the dental premium",
            "You pay 80% of the dental premium",
        ),
        (
            "How much caregiver leave?",
            "As a secondary caregiver, you get 8 weeks of paid leave",
            "As a secondary caregiver, you get 18 weeks of paid leave",
        ),
        (
            "When is the Porto office open?",
            "The Porto office is open from 10 am to 6 pm",
            "The Porto office is open from 8 am to 4 pm",
        ),
        (
            "Who is the contact in Leeds?",
            "Your contact in Leeds is Priya",
            "Your contact in Leeds is Duarte",
        ),
        (
            "Which class can I fly?",
            "For flights within Europe, you should book economy class",
            "For flights within Europe, you should book business class",
        ),
        (
            "Can I work from abroad?",
            "You can work from abroad for 20 days a year, as long as your manager agrees",
            "You can work from abroad for 20 days a year",
        ),
        (
            "Can I install extensions?",
            "You shouldn't install browser extensions",
            "You can install browser extensions",
        ),
        (
            "What may I share?",
            "Don't do the following:\n\n- Share customer data with vendors",
            "You may do the following:\n\n- Share customer data with vendors",
        ),
        (
            "Are contributions matched?",
            "We match your 403(b) contributions up to 4% of your salary",
            "We match your 457(b) contributions up to 4% of your salary",
        ),
        (
            "Which address do I register with?",
            "Register with your work address, not a personal one",
            "Register with a personal address, not your work one",
        ),
    ],
)
def test_supports_paraphrase_but_not_changed_meaning(verifier, question, faithful, wrong):
    results = [
        verify_draft(verifier, HANDBOOK, question, f"{one} [1].") for one in (faithful, wrong)
    ]
    assert {sentence.problem for sentence in results[0].sentences} == {""}
    assert get_worst_verdict(results[1]) != "supported"


@pytest.mark.parametrize(
    ("draft", "verdict", "is_adapted"),
    [
        ("Set `timeout=None` to disable timeouts [1].", "supported", False),
        ("```python\nclient = fetchkit.Client(timeout=None)\n```\n[1]", "supported", False),
        ("```python\nclient = fetchkit.Client(timeout=45.0)\n```\n[1]", "supported", True),
        ("```\nfetchkit.get('https://shop.test/cart', timeout=45)\n```\n[1]", "supported", True),
        ("Use `fetchkit.Client(timeout=45)` to set the timeout [1].", "supported", True),
        ("```python\nclient = fetchkit.Client(retries=45)\n```\n[1]", "doubtful", True),
        ("```python\nclient = fetchkit.Client(timeout=60)\n```\n[1]", "unsupported", False),
        ("```python\nclient = fetchkit.Client(deadline=45)\n```\n[1]", "unsupported", False),
        ("```\nfetchkit.get('https://other.test/cart')\n```\n[1]", "unsupported", False),
        ("```\nfetchkit.get(address, timeout=45)\n```\n[1]", "doubtful", True),
        ("```\nfetchkit.get('https://example.com/a')\n```\n[1]", "doubtful", True),
        ("```\nfetchkit.get('https://example.com.test/a')\n```\n[1]", "unsupported", False),
        ("```\nprint(len(fetchkit.get('my page')))\n```\n[1]", "doubtful", True),
        ("```\nfetchkit purge\n```\n[1]", "unsupported", False),
        ("There are four ways to set a timeout [1]:", "doubtful", False),
        ("Run `fetchkit sync --retries 2` to copy a site [1].", "unsupported", False),
    ],
)
def test_code_may_use_only_cited_and_requested_tokens(verifier, draft, verdict, is_adapted):
    question = "How do I set a client timeout of 45 seconds for https://shop.test/cart, or retries?"
    [sentence] = verify_draft(verifier, MANUAL, question, draft).sentences
    assert (sentence.verdict, sentence.is_adapted_code) == (verdict, is_adapted)


@pytest.mark.parametrize(
    ("code", "verdict"), [("", "unsupported"), ("\n\n```\nfetchkit.Client()\n```\n[1]", "doubtful")]
)
def test_score_alone_does_not_reject_a_sentence_beside_code(verifier, code, verdict):
    draft = (
        f"Wrap the whole migration inside a dedicated database transaction afterwards [1].{code}"
    )
    result = verify_draft(verifier, MANUAL, "How do I create a client?", draft)
    assert result.sentences[0].verdict == verdict
