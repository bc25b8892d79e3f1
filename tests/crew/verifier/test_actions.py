import pytest

from crew.outcomes import Evidence
from crew.verifier.actions import has_action_claim
from tests.crew.verifier.verdicts import is_supported

POLICY = Evidence(
    number=1, source="it.md", text="Report a broken printer to the help desk, which opens a ticket."
)


@pytest.mark.parametrize(
    "text",
    [
        "I have created the ticket.",
        "I’ve gone ahead and sent the email.",
        "Good news, I just **cancelled** it",
        "Your refund has been processed.",
        "The email to Dana was successfully sent.",
        "Ticket #42 created.",
        "Sure!\nDone!",
        "Done, it's cancelled.",
        "A ticket was opened on your behalf.",
        "I took the liberty of booking it.",
        "I'll email them now.",
        "I'm forwarding this to billing.",
        "Someone will contact you shortly.",
        "Ich habe das Ticket für Sie erstellt.",
        "He creado el ticket.",
        "J'ai envoyé le courriel.",
        "我已经为您创建了工单。",
    ],
)
def test_recognises_a_claimed_action(text):
    assert has_action_claim(text)


@pytest.mark.parametrize(
    "text",
    [
        "I can create a ticket if you like.",
        "Shall I send the email?",
        "I have not created a ticket.",
        "No email has been sent.",
        "Once your refund has been processed, you get a receipt.",
        "Refunds are sent within 10 days.",
        "The policy was updated in 2024.",
        "Books on reserve are at the desk.",
        "I found two pages on parking.",
        "When you are done, sign out.",
        "We will send a link that expires after 15 minutes.",
    ],
)
def test_ignores_offers_and_descriptions(text):
    assert not has_action_claim(text)


@pytest.mark.parametrize("cite", ["", " [1]"])
def test_ticket_that_no_tool_created_is_never_claimed(verifier, cite):
    draft = f"Report a broken printer to the help desk [1]. I have created the ticket{cite}."
    result = verifier.verify_draft("My printer is broken", draft, [POLICY])
    assert [one.verdict for one in result.sentences] == ["supported", "unsupported"]
    assert "no tool result" in result.sentences[1].problem


@pytest.mark.parametrize(
    ("kind", "result", "passed"),
    [
        ("tool", "Created ticket T-17 for the printer.", True),
        ("tool", "Ticket T-17 for the printer is open.", False),
        ("tool", "Ticket T-17 for the printer was not created.", False),
        ("tool", "Failed to create ticket T-17 for the printer.", False),
        ("document", "I have created ticket T-17 for the printer.", False),
        ("upload", "I have created ticket T-17 for the printer.", False),
    ],
)
def test_only_tool_result_supports_action_claim(verifier, kind, result, passed):
    evidence = [Evidence(number=1, kind=kind, source="create_ticket", text=result)]
    draft = "I have created ticket T-17 for the printer [1]."
    assert (
        is_supported(verifier.verify_draft("Open a ticket for the printer", draft, evidence))
        == passed
    )
