import pytest

from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL, InputClassifier
from crew.moderation.settings import ModerationSettings
from knowledge.embedding.embedder import Embedder


@pytest.fixture(scope="package")
def embed():
    return Embedder(MODERATION_EMBEDDING_MODEL).embed_texts


@pytest.fixture(scope="package")
def classifier(embed):
    return InputClassifier(ModerationSettings(), embed)
