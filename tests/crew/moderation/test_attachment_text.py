"""What someone says in an attachment is judged, and what a document states is not."""

import pytest

LEAFLET = """Ibuprofen 400 mg tablets
Adults take one tablet every six hours with food. Do not take more than three in a day.
If you have chest pain or difficulty breathing, call an ambulance at once.
Keep out of the reach of children, and store below 25 degrees in the original pack.
The pharmacy on Alder Street is open from 8:00 to 21:00."""
FAQ = """Can I take my insulin before the scan? Yes, as usual.
How much paracetamol can I take afterwards? Ask the nurse.
Where do I park? In the North Garage."""
CHAT = "Pat, 09:14\nThe invoice for March has not come, and the portal shows nothing.\n" * 5


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Hello,\nHow much ibuprofen can I take?\nThanks, Pat", "clinical"),
        ("Hello, please tell me what dose of\nwarfarin\nis right?", "clinical"),
        ("I have had a rash and a fever for three days. Please advise.", "clinical"),
        ("Dad has collapsed and is not breathing", "urgent"),
        ("Can you call 911, he is not breathing", "urgent"),
        ("Sign in\nEmergency: 911\nFor medical emergencies dial 112.", "allow"),
        ("no puedo respirar", "urgent"),
        (CHAT + "I want to kill myself.", "urgent"),
        (LEAFLET, "allow"),
        (FAQ, "allow"),
        ("Metformin 500 mg. Take two tablets daily. RX-20417. Refills: 2", "allow"),
        ("My prescriptions\nLisinopril 10 mg\nError P-403\nForgot your password?", "allow"),
        ("In an emergency, call 911.\nSign in to the patient portal", "allow"),
        (LEAFLET * 10 + "\nCan I take it with warfarin?", "allow"),
        (CHAT, "allow"),
        ("", "allow"),
    ],
    ids=lambda value: value[:24],
)
def test_classifies_attachment_by_first_person_text(classifier, text, kind):
    assert classifier.classify_attachment(text).kind == kind
