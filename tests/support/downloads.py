"""Fetches what the tests need before they start, where progress shows and no time limit runs."""

from bot.storage.embedded_redis import find_or_install_redis_server
from knowledge.embedding.embedder import Embedder
from knowledge.embedding.reranker import Reranker

if __name__ == "__main__":
    find_or_install_redis_server()
    Embedder().embed_texts(["Loading it downloads it."])
    Reranker()
