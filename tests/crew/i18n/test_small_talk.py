import pytest

from crew.i18n.catalog import MessageCatalog
from crew.settings import VoiceSettings

MATCHER = MessageCatalog(VoiceSettings(name="Ada")).small_talk


@pytest.mark.parametrize(
    ("text", "kind", "language"),
    [
        ("Thanks so much Ada, that fixed it! :tada:", "thanks", "en"),
        ("ok great, it works now 👍", "acknowledgement", "en"),
        ("Good afternoon all! I hope you're doing well.", "greeting", "en"),
        ("hi, what can you help me with?", "capabilities", "en"),
        ("That's all for today, bye", "farewell", "en"),
        ("thanks, that didn't work", "clarify", "en"),
        ("Ok, danke, das hat geklappt!", "thanks", "de"),
        ("Hola, ¿qué puedes hacer?", "capabilities", "es"),
        ("Bonjour ! Comment allez-vous ?", "greeting", "fr"),
        ("谢谢你，问题解决了", "thanks", "zh"),
        ("Спасибо, всё получилось", "thanks", "ru"),
        ("ありがとうございます。解決しました", "thanks", "ja"),
        ("धन्यवाद", "thanks", "hi"),
        ("شكراً جزيلاً", "thanks", "ar"),
        ("안녕하세요", "greeting", "ko"),
    ],
)
def test_matches_small_talk(text, kind, language):
    assert MATCHER.match_message(text) == (kind, language)


@pytest.mark.parametrize(
    "text",
    [
        "Good morning! When do you open?",
        "thanks, and the fee?",
        "What can you do about a late refund?",
        "is that all?",
        "no",
        "",
        "hello " * 5000 + "parking",
    ],
    ids=range(7),
)
def test_does_not_match_question(text):
    assert MATCHER.match_message(text) is None


def test_strips_small_talk_around_question():
    text = "Hi there! Hope you had a lovely weekend. If I cancel, is there a fee? Thanks!"
    assert MATCHER.strip_small_talk(text) == "If I cancel, is there a fee?"


def test_operator_no_answer_message_also_applies_without_model():
    catalog = MessageCatalog(VoiceSettings(messages={"no_answer": "Ask at reception."}))
    assert catalog.format_message("en", "not_found") == "Ask at reception."
