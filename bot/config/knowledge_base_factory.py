"""Creates the `KnowledgeBase` that enforces the current settings."""

from bot.config.settings import Settings
from knowledge.knowledge_base import KnowledgeBase


def create_knowledge_base(settings: Settings) -> KnowledgeBase:
    return KnowledgeBase(
        settings.policy.search, settings.weaviate, settings.core.data_dir, settings.scope
    )
