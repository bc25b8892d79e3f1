"""Local sentence embeddings from an int8 ONNX model, one text per thread."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from knowledge.embedding.model_files import fetch_model_file
from knowledge.embedding.session import InferenceSession
from knowledge.errors import KnowledgeError
from knowledge.settings import DEFAULT_MODEL
from knowledge.text import replace_surrogates

__all__ = ["DEFAULT_MODEL", "Embedder", "Vectors"]

Vectors = NDArray[np.float32]

MAX_TOKENS = 256
# The tokenizer reads all that it is given before it truncates.
MAX_CHARACTERS = MAX_TOKENS * 16
MIN_PARALLEL_TEXTS = 8
# Moderation, search and memory each embed the same question.
MAX_CACHED_TEXTS = 256


class Embedder:
    """Thread-safe. The model is loaded, and downloaded if necessary, on first use.

    Texts are never padded into a batch: that wastes time, and int8 scales are taken over a
    whole batch, which would make a text's vector depend on its neighbours.
    """

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self.model = model
        self._load_lock = threading.Lock()
        self._encoder: _Encoder | None = None

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector per text, computed from its first `MAX_TOKENS` tokens."""
        encoder = self._ensure_encoder()
        if not texts:
            return np.empty((0, len(encoder.encode_text(""))), np.float32)
        if len(texts) < MIN_PARALLEL_TEXTS:
            return np.stack([encoder.encode_cached(text[:MAX_CHARACTERS]) for text in texts])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return np.stack(list(pool.map(encoder.encode_text, texts)))

    def is_known_word(self, word: str) -> bool:
        """Return whether `word` is a single token, which indicates a common word."""
        return len(self._ensure_encoder().tokenizer.encode(word, add_special_tokens=False).ids) == 1

    def _ensure_encoder(self) -> _Encoder:
        with self._load_lock:
            try:
                self._encoder = self._encoder or _Encoder(self.model)
            # The tokenizer's and the runtime's errors have no narrower class in common.
            except Exception as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                raise KnowledgeError(
                    f"The embedding model {self.model} could not be loaded: {cause}. Its first "
                    "use needs Hugging Face; or set embedding_model under [search] to a directory."
                ) from error
            return self._encoder


class _Encoder:
    def __init__(self, model: str) -> None:
        tokenizer = Tokenizer.from_file(fetch_model_file(model, "tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(MAX_TOKENS)
        self.tokenizer = tokenizer.compile()
        self._session = InferenceSession(model)
        self.encode_cached = lru_cache(MAX_CACHED_TEXTS)(self.encode_text)

    def encode_text(self, text: str) -> Vectors:
        text = replace_surrogates(text[:MAX_CHARACTERS])
        tokens = self._session.run_model(self.tokenizer.encode(text).ids)
        mean: Vectors = tokens.mean(axis=0)
        return mean / np.linalg.norm(mean)
