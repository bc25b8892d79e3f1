from crew.memory.conversations import ConversationMemory
from crew.memory.references import ReferenceChecker


def build_memory(redis, settings, summarize=None):
    """Return a memory for replies that cite nothing, so it has no index or stored answers."""
    return ConversationMemory(redis, settings, ReferenceChecker(None), None, summarize)
