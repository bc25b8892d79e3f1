import pytest

from crew.outcomes import Evidence
from tests.crew.verifier.verdicts import is_supported


def is_accepted(verifier, cited, written):
    evidence = [Evidence(number=1, source="s", text=f"The booking shows {cited} for the hall.")]
    draft = f"The booking shows {written} for the hall [1]."
    return is_supported(verifier.verify_draft("What does the hall booking show?", draft, evidence))


@pytest.mark.parametrize(
    ("cited", "written"),
    [
        ("20:00", "8 pm"),
        ("8 p.m.", "20:00"),
        ("8:30AM", "08:30"),
        ("noon", "12 pm"),
        ("9-5pm", "9 am to 5 pm"),
        ("20:00", "8 in the evening"),
        ("2027-03-05T14:30:00Z", "March 5 at 2:30 pm"),
        ("three", "3"),
        ("25", "twenty-five"),
        ("1,500", "1500"),
        ("2,500,000", "2.5 million"),
        ("$5.00", "5 dollars"),
        ("15%", "fifteen percent"),
        ("14 days", "two weeks"),
        ("an hour", "60 minutes"),
        ("30 minutes", "half an hour"),
        ("5 March 2027", "March 5th, 2027"),
        ("03/05/2027", "5 March"),
        ("the 21st of June", "June"),
        ("Mon–Fri", "Monday through Friday"),
        ("Monday to Friday", "Wednesday"),
        ("weekdays", "Monday to Friday"),
        ("(415) 555-0132", "+1 415 555 0132"),
        ("020 7946 0958", "+44 20 7946 0958"),
        ("https://www.example.org/Hall/", "example.org/Hall"),
        ("https://example.org/hall#map", "[the hall](https://example.org/hall)"),
        ("Desk@Example.org", "desk@example.org"),
        ("v2.10.1", "2.10.1"),
        ("10GB", "10 gigabytes"),
        ("-5 degrees", "−5 degrees"),
    ],
)
def test_accepts_equivalent_value_notation(verifier, cited, written):
    assert is_accepted(verifier, cited, written)


@pytest.mark.parametrize(
    ("cited", "written"),
    [
        ("20:00", "8 am"),
        ("8 pm", "8:30 pm"),
        ("three", "four"),
        ("3 days", "one day"),
        ("150", "15"),
        ("1.5", "15"),
        ("1,500", "1.5"),
        ("30 days", "30 hours"),
        ("$5", "€5"),
        ("$5 per day", "$5 an hour"),
        ("2 million", "2 billion"),
        ("5 degrees", "-5 degrees"),
        ("5 March and 6 April", "6 March"),
        ("5 March 2027", "5 March 2028"),
        ("Monday to Friday", "Saturday"),
        ("Monday to Friday", "Monday to Saturday"),
        ("Monday to Friday", "weekends"),
        ("Monday to Friday", "every day"),
        ("(415) 555-0132", "(212) 555-0132"),
        ("https://example.org/hall", "https://example.org/hall?data=secret"),
        ("https://example.org/hall", "https://example.org.example.net/hall"),
        ("https://example.org/hall", "[example.org/hall](https://example.net)"),
        ("a map", "![a map](https://example.net/pixel.png)"),
        ("a map", "[a map](//example.zip)"),
        ("a map", "[a map](/map)"),
        ("a map", "a map.example.zip"),
        ("a map", "<tg://map>"),
        ("desk@example.org", "help@example.org"),
        ("[EMAIL_1]", "[EMAIL_2]"),
        ("2.10.1", "2.1.1"),
        ("room B12", "room B21"),
        ("200 Bay Street", "200 Market Street"),
        ("٣", "٤"),
    ],
)
def test_rejects_different_value(verifier, cited, written):
    assert not is_accepted(verifier, cited, written)
