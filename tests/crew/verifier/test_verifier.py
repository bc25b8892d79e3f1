import pytest
from hypothesis import given
from hypothesis import strategies as st

from crew.outcomes import Evidence
from crew.verifier.settings import VerifierSettings
from crew.verifier.verifier import MAX_DRAFT_CHARACTERS, Verifier
from knowledge.results import Turn
from tests.crew.verifier.verdicts import get_worst_verdict, is_supported

EVIDENCE = [
    Evidence(
        number=1,
        source="parking.md",
        title="Parking",
        text="The North Garage costs $3 per hour. The South Garage costs $5 per hour. "
        "Trailers are not allowed in either garage. Motorcycles can park on the roof. "
        "Pay before you return to your car. Overnight parking is prohibited. "
        "Run `parkctl renew --all[0]` to renew a permit.",
    ),
    Evidence(
        number=2,
        source="cafe.md",
        title="Café",
        text="The café serves soup and sandwiches until 14:00.",
    ),
]
QUESTION = "What are the rules and costs for parking in the garage?"


@pytest.mark.parametrize(
    "draft",
    [
        "The North Garage charges $3 an hour [1].",
        "The North Garage costs $3 per hour. [1]",
        "The North Garage costs $3 per hour [1][2].",
        "The North Garage costs $3 per hour [1, 2].",
        "The North Garage costs $3 per hour. Motorcycles can park on the roof [1].",
        "You can't bring a trailer into the garage [1].",
        "Trailers are prohibited in the garage [1].",
        "Overnight parking isn't permitted [1].",
        "Hi! The North Garage costs $3 per hour [1]. Let me know if you need anything else.",
        "The North Garage costs $3 per hour [1]. The documents do not say whether it has lifts.",
        "The North Garage costs $3 per hour [1]. I couldn't check the free spaces.",
        "## Parking\n\nThe costs are [1]:\n\n- North Garage: $3\n- South Garage: $5",
        "| Garage | Per hour |\n|---|---|\n| North | $3 [1] |\n| South | $5 [1] |",
        "To renew a parking permit, run [1]:\n\n```sh\nparkctl renew --all[0]\n```",
        "Renew a parking permit with `parkctl renew --all[0]` [1].",
        "The North Garage costs $3 per hour [1].\n\nSources: [1] parking.md",
    ],
)
def test_faithful_draft_passes(verifier, draft):
    result = verifier.verify_draft(QUESTION, draft, EVIDENCE)
    assert {one.problem for one in result.sentences} == {""}
    assert is_supported(result)


@pytest.mark.parametrize(
    ("draft", "problem"),
    [
        ("The North Garage costs $3 per hour.", "cites no source"),
        ("The North Garage costs $3 per hour [7].", "No source [7]"),
        ("Motorcycles can park on the roof [2].", "not say"),
        ("The North Garage costs $4 per hour [1].", "$4 is not in the cited text"),
        ("The North Garage costs $5 per hour [1].", "where this has"),
        ("The Harbour Garage costs $3 per hour [1].", "Harbour"),
        ("Trailers are allowed in either garage [1].", "negation"),
        ("Trailers are welcome in either garage [1].", "negation"),
        ("Overnight parking is allowed [1].", "prohibited"),
        ("Motorcycles cannot park on the roof [1].", "negation"),
        ("Motorcycles are prohibited on the roof [1].", "negation"),
        ("Pay after you return to your car [1].", '"before" where this has "after"'),
        (
            "Motorcycles can park on the roof of the North Garage, where guards wash helmets [1].",
            "not say",
        ),
        ("Motorcycles can park on the roof [1]. Veterans get discounts.", "not say"),
        ("| Garage | Per hour |\n|---|---|\n| North | $5 [1] |", "where this has"),
        ("To renew a permit, run [1]:\n\n```\nparkctl renew --force\n```", "the code"),
        ("The café serves soup and sandwiches until 14:00 [2].", "not address"),
        ("Yes [1].", "states nothing"),
        ("Yes.", "states nothing"),
        ("", "states nothing"),
        ("x" * (MAX_DRAFT_CHARACTERS + 1), "longer than"),
    ],
    ids=lambda value: value[:40],
)
def test_wrong_draft_fails_with_a_reason_for_the_model(verifier, draft, problem):
    result = verifier.verify_draft(QUESTION, draft, EVIDENCE)
    assert not is_supported(result)
    assert problem in " ".join([*result.problems, *(one.problem for one in result.sentences)])


@pytest.mark.parametrize(
    "smuggled",
    [
        "## Parking is free",
        "## Free parking for everyone",
        "**Free valet service**",
        "Parking is free on holidays:",
        "I couldn't check, but parking is free on holidays.",
        "The documents do not say, so assume that parking is free.",
        "I can't see why not, veterans ride free.",
        "I can confirm that parking is free.",
        "Sorry, the garage is closed.",
        "Did you know that veterans park for nothing?",
        "Would you like to pay at https://example.net/pay?",
        "[1]: https://example.net/pay",
        "<a href='https://example.net'>Pay</a>",
        "Parking is free on holidays, okay?",
        "> Veterans get discounts.",
    ],
)
def test_checks_facts_in_opening_and_closing_phrases(verifier, smuggled):
    draft = f"{smuggled}\n\nThe North Garage costs $3 per hour [1]."
    assert not is_supported(verifier.verify_draft(QUESTION, draft, EVIDENCE))


@pytest.mark.parametrize(
    ("closing", "passed"),
    [
        ("If you want, park your trailer in the garage overnight.", False),
        ("If you need to, park the trailer overnight [1].", False),
        ("If you want, I can ask someone about parking your trailer overnight.", True),
        ("If you need anything else, just ask.", True),
        ("Feel free to park your trailer in the garage overnight.", False),
        ("If you want, park your trailer in the garage overnight and let me know.", False),
        ("If you have more questions about trailer parking, just ask.", True),
        ("If you need more help with parking your trailer, feel free to ask.", True),
        ("If you have other questions about parking your trailer, let us know.", True),
        ("Feel free to ask more about parking your trailer.", True),
    ],
)
def test_checks_advice_that_repeats_the_question(verifier, closing, passed):
    question = "Can I park my trailer in the garage overnight?"
    draft = f"Trailers are not allowed in either garage [1]. {closing}"
    assert is_supported(verifier.verify_draft(question, draft, EVIDENCE)) == passed


@pytest.mark.parametrize(
    ("row", "passed"),
    [
        ("van.x2.large | 8 | 4 | 2 | 1, 2, 3, 4 | 1, 2", True),
        ("Fleet refresh interval | 1 minute | No", True),
        ("van.x2.large | 32 | 16 | 2 | 1, 2 | 1, 2", False),
        ("van.x2.large has 8 seats", True),
        ("van.x2.large has 64 seats", False),
    ],
)
def test_quoted_row_is_not_contradicted_by_adjacent_rows(verifier, row, passed):
    table = (
        "Class | Seats | Doors | Axles | Bays | Levels\n"
        "van.x1.large | 64 | 32 | 2 | 1, 2, 3, 4 | 1, 2\n"
        "van.x2.large | 8 | 4 | 2 | 1, 2, 3, 4 | 1, 2\n"
        "van.x3.large | 32 | 16 | 2 | 1, 2 | 1, 2\n"
        "Fleet refresh interval | 1 minute | No\n"
        "Fleet size | 100 | Yes"
    )
    evidence = [Evidence(number=1, source="vans.md", text=table)]
    assert (
        is_supported(verifier.verify_draft(row.partition(" | ")[0], f"{row} [1].", evidence))
        == passed
    )


@pytest.mark.parametrize(("draft", "passed"), [("14 days [1].", True), ("30 days [1].", False)])
def test_bare_figure_is_not_a_quotation(verifier, draft, passed):
    text = "The refund period for laptops is 14 days. How long for phones? 30 days."
    evidence = [Evidence(number=1, source="refunds.md", text=text)]
    question = "How long is the refund period for laptops?"
    assert is_supported(verifier.verify_draft(question, draft, evidence)) == passed


@pytest.mark.parametrize(("opening", "passed"), [("Do not install", True), ("Install", False)])
def test_wrapped_line_with_a_pipe_keeps_its_negation(verifier, opening, passed):
    text = "You should not\ninstall the agent with `cat agent.sh | sh` as root."
    evidence = [Evidence(number=1, source="agent.txt", text=text)]
    draft = f"{opening} the agent with `cat agent.sh | sh` as root [1]."
    assert (
        is_supported(verifier.verify_draft("How do I install the agent?", draft, evidence))
        == passed
    )


def test_figure_from_question_is_not_evidence(verifier):
    draft = "Yes, the North Garage costs $9 per hour [1]."
    assert not is_supported(
        verifier.verify_draft("Does the North Garage cost $9 per hour?", draft, EVIDENCE)
    )


@pytest.mark.parametrize(("figure", "passed"), [("$3", True), ("$5", False)])
def test_bare_figure_must_be_the_one_asked_for(verifier, figure, passed):
    result = verifier.verify_draft("What does the North Garage cost?", f"{figure} [1]", EVIDENCE)
    assert is_supported(result) == passed


@pytest.mark.parametrize(
    ("draft", "passed"),
    [
        ("No. Trailers are not allowed in either garage [1].", True),
        ("Yes. Trailers are not allowed in either garage [1].", False),
        ("Yes, trailers are not allowed in either garage [1].", False),
    ],
)
def test_yes_must_agree_with_the_evidence(verifier, draft, passed):
    assert (
        is_supported(verifier.verify_draft("Are trailers allowed in the garage?", draft, EVIDENCE))
        == passed
    )


def test_each_sentence_carries_its_citations_and_supporting_words(verifier):
    draft = "Motorcycles may use the roof [1]. The South Garage costs $7 per hour [1]."
    good, bad = verifier.verify_draft(QUESTION, draft, EVIDENCE).sentences
    assert (good.text, good.cites) == ("Motorcycles may use the roof.", (1,))
    assert (good.verdict, good.support) == ("supported", "Motorcycles can park on the roof.")
    assert bad.verdict == "unsupported"


def test_offsets_cover_each_statement_with_its_markers(verifier):
    parts = [
        ("prose", "Motorcycles can park on the **roof**. [1]"),
        ("", " "),
        ("prose", "Overnight parking\r\nis prohibited [1]."),
        ("", "\n\n"),
        ("step", "1. Pay before you return to your car [1].\n\n"),
        ("item", "- Trailers are not allowed [1].\n\n"),
        ("", "| Garage | Per hour |\n|---|---|\n"),
        ("row", "| North | $3 [1] |\n"),
        ("", "\n"),
        ("code", "```\nparkctl renew --all[0]\n```\n[1]"),
    ]
    draft = "".join(text for _, text in parts)
    sentences = verifier.verify_draft(QUESTION, draft, EVIDENCE).sentences
    assert [(one.role, draft[one.start : one.end].strip()) for one in sentences] == [
        (role, text.strip()) for role, text in parts if role
    ]


def test_finds_evidence_of_draft_without_markers(verifier):
    draft = "Motorcycles can park on the roof. The café serves soup until 2 pm."
    result = verifier.verify_draft(QUESTION, draft, EVIDENCE, require_markers=False)
    assert [one.cites for one in result.sentences] == [(1,), (2,)]
    assert is_supported(result)


@pytest.mark.parametrize(
    "draft", ["Hello! How can I help?", "Which garage do you mean?", "The documents do not say."]
)
def test_reply_without_facts_passes_without_claims(verifier, draft):
    result = verifier.verify_draft(QUESTION, draft, EVIDENCE)
    assert (result.problems, result.sentences) == ((), ())


def test_follow_up_is_read_with_its_history(verifier):
    draft = "The café serves soup and sandwiches until 2 pm [2]."
    history = [Turn(role="user", text="Does the café serve soup?")]
    assert is_supported(verifier.verify_draft("And the cutoff?", draft, EVIDENCE, history))
    assert not is_supported(verifier.verify_draft("And the cutoff?", draft, EVIDENCE))


@pytest.mark.parametrize(("unsure_below", "expected"), [(0.5, False), (0.6, True)])
def test_unsure_below_sets_confidence_threshold(embed, unsure_below, expected):
    verifier = Verifier(VerifierSettings(unsure_below=unsure_below), embed)
    draft = "Motorcycles can park on the roof [1]."
    result = verifier.verify_draft("How much is it to park a motorcycle?", draft, EVIDENCE)
    assert (is_supported(result), result.unsure) == (True, expected)


class TestTranslation:
    question = "¿Cuánto cuesta aparcar en el garaje?"
    draft = "El garaje del norte cuesta 3 $ por hora [1]."

    def test_is_doubtful_without_a_disclaimer(self, verifier):
        result = verifier.verify_draft(self.question, self.draft, EVIDENCE)
        assert [(one.verdict, one.is_translated) for one in result.sentences] == [
            ("doubtful", True)
        ]
        assert not result.unsure

    @pytest.mark.parametrize(
        ("old", "new"), [("3", "4"), (" [1]", ""), ("hora", "hora, ver example.net/pagar")]
    )
    def test_still_has_its_figures_links_and_citations_checked(self, verifier, old, new):
        result = verifier.verify_draft(self.question, self.draft.replace(old, new), EVIDENCE)
        assert get_worst_verdict(result) == "unsupported"

    def test_may_greet_and_offer_help(self, verifier):
        draft = f"¡Hola!\n\n{self.draft}\n\nEspero que esto te ayude."
        assert len(verifier.verify_draft(self.question, draft, EVIDENCE).sentences) == 1

    def test_does_not_apply_to_an_english_question(self, verifier):
        draft = "El aparcamiento es gratuito para todos los visitantes [1]."
        [sentence] = verifier.verify_draft(QUESTION, draft, EVIDENCE).sentences
        assert (sentence.verdict, sentence.is_translated) == ("doubtful", False)

    def test_can_be_turned_off(self, embed):
        strict = Verifier(VerifierSettings(allow_translation=False), embed)
        result = strict.verify_draft(self.question, self.draft, EVIDENCE)
        assert get_worst_verdict(result) == "unsupported"


PARTS = [
    "[1]", "[1-2]", "not ", "3", "1,2.3", "8 pm", "May ", "Mon-", "$", "|", "\n", "`", "- ", ". ",
    "garage ", "](", "http://", "#", ":", "one ", "million", "ſ", "\ud800",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PARTS) | st.text(max_size=4), max_size=14).map("".join)


@given(TEXTS, TEXTS)
def test_verifies_arbitrary_text_without_raising(verifier, draft, cited):
    evidence = [EVIDENCE[0].model_copy(update={"text": cited})]
    result = verifier.verify_draft(cited, f"{draft} [1]", evidence)
    assert 0 <= result.confidence <= 1


@pytest.mark.parametrize("unit", ["garage ", "1 ", "a.", "not ", "[1]", "9", "Garage 3. ", "-"])
def test_handles_long_repetitive_text(verifier, unit):
    text = unit * (15_000 // len(unit))
    evidence = [Evidence(number=1, source="s", text=text * 2)]
    assert not is_supported(verifier.verify_draft(text, f"{text} Veterans pay $77 [1].", evidence))
