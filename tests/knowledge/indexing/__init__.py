"""Tests of `knowledge.indexing`."""
