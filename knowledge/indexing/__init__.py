"""Synchronizes a store with its sources: planning, chunking and atomic writes."""
