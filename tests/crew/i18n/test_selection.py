import pytest

from crew.i18n.detection import compute_language_probabilities
from crew.i18n.selection import select_language


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("¿Dónde está mi pedido?", "es"),
        ("Où est ma commande ?", "fr"),
        ("Мне нужна помощь", "ru"),
        ("Was kostet das Parken?", "de"),
        ("Café opening hours?", "en"),
        ("Can’t log in 🙏🙏🙏", "en"),
    ],
)
def test_short_english_question_is_not_misdetected(text, code):
    assert select_language([text]) == code


def test_emoji_do_not_affect_detection():
    assert compute_language_probabilities("Ear pain😭👍🏽❤️") == compute_language_probabilities(
        "Ear pain"
    )
