"""A cross-encoder that scores how well an English text answers a question."""

import logging
import threading
import time
from collections.abc import Sequence

import regex
from tokenizers import Tokenizer, Truncation

from knowledge.embedding.model_files import fetch_model_file
from knowledge.embedding.session import InferenceSession
from knowledge.settings import DEFAULT_RERANKER_MODEL
from knowledge.text import replace_surrogates, truncate_middle

logger = logging.getLogger(__name__)

MAX_TOKENS = 256
MAX_QUESTION_CHARACTERS = 400
MAX_TEXT_CHARACTERS = 2000
RETRY_INTERVAL_SECONDS = 600
MAX_SAMPLE_WORDS = 300
_WORD = regex.compile(r"\p{Han}|\p{L}[\p{L}\p{M}]+")


class Reranker:
    """Thread-safe. The constructor loads the model, and downloads it if necessary."""

    def __init__(self, model: str = DEFAULT_RERANKER_MODEL) -> None:
        tokenizer = Tokenizer.from_file(fetch_model_file(model, "tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._session = InferenceSession(model, is_classifier=True)

    def score_texts(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return a logit for each of `texts`: about -11 if unrelated, up to 11 if it answers."""
        question = replace_surrogates(truncate_middle(question, MAX_QUESTION_CHARACTERS))
        encodings = (
            self._tokenizer.encode((question, replace_surrogates(text[:MAX_TEXT_CHARACTERS])))
            for text in texts
        )
        return [float(self._session.run_model(each.ids, each.type_ids)[0]) for each in encodings]

    def compute_known_word_share(self, text: str) -> float:
        """Return the share of the distinct words of `text` that are one ASCII token each."""
        words = list(dict.fromkeys(_WORD.findall(text.casefold())))[:MAX_SAMPLE_WORDS]
        known_count = sum(
            word.isascii() and len(self._tokenizer.encode(word, add_special_tokens=False).ids) == 1
            for word in words
        )
        return known_count / len(words) if words else 1.0


class RerankerLoader:
    """Loads the reranker on first use. A host without Hugging Face quotes without it."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._reranker: Reranker | None = None
        self._retry_time = 0.0

    def load_reranker(self) -> Reranker | None:
        """Return None for `RETRY_INTERVAL_SECONDS` after a failure to load it."""
        with self._lock:
            if self._reranker is None and time.monotonic() >= self._retry_time:
                try:
                    self._reranker = Reranker(self._model)
                # The tokenizer's and the runtime's errors have no narrower class in common.
                except Exception as error:
                    self._retry_time = time.monotonic() + RETRY_INTERVAL_SECONDS
                    logger.warning(
                        "search.reranker_model=%r could not be loaded, so quotations follow the "
                        "search ranking: %s",
                        self._model,
                        str(error).partition("\n")[0],
                    )
            return self._reranker
