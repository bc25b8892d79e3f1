"""Indexes DIRECTORY/docs into DIRECTORY, with vectors blended from those in a .npy file.

Arguments: FILE DIRECTORY.
"""

import sys
from pathlib import Path

import numpy as np

from bot.runtime.tuning import tune_process
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource


def main(vectors, directory):
    tune_process()
    known = np.load(vectors)
    rng, settings = np.random.default_rng(0), SearchSettings()

    def blend_vectors(text_paths):
        first, second = known[rng.integers(len(known), size=(2, len(text_paths)))]
        vectors = first + 0.5 * second
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    knowledge_base = KnowledgeBase(settings, WeaviateSettings(), directory)
    knowledge_base.get_embedder(settings.embedding_model).embed_texts = blend_vectors
    knowledge_base.index_collection("default", [DirectorySource(directory / "docs")])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
