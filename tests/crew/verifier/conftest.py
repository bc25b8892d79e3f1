import pytest

from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL
from crew.verifier.settings import VerifierSettings
from crew.verifier.verifier import Verifier
from knowledge.embedding.embedder import Embedder


@pytest.fixture(scope="package")
def embed():
    return Embedder(MODERATION_EMBEDDING_MODEL).embed_texts


@pytest.fixture(scope="package")
def verifier(embed):
    return Verifier(VerifierSettings(), embed)
