import numpy as np
import pytest

from knowledge.stores.embedding_text import build_embedding_text
from knowledge.stores.protocols import PassageRow


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("See [the pools](https://example.com/a?b=1), **now**.", "See the pools now"),
        ("Plan | Price\n--- | ---\nPro | $20, or 5% less", "Plan Price Pro $20 or 5% less"),
        ("The company's key is 4f9a0c77be12; error E1042", "The company's key is error E1042"),
        ("请访问https://example.com/a了解退款政策。", "请访问 了解退款政策"),
        ("पुस्तकालय नौ बजे खुलता है।", "पुस्तकालय नौ बजे खुलता है"),
    ],
)
def test_embedding_text_contains_label_and_words(text, words):
    row = PassageRow("", 0, "a.md", "Guide", "Part > One", "", text, "", np.empty(0))
    assert build_embedding_text(row) == f"Guide Part One {words}"
