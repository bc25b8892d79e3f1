"""Conversation history, user preferences and uploads, stored in Redis."""
