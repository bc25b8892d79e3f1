"""Backups of the data in Redis. The search index is rebuilt instead."""
