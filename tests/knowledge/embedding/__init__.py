"""Tests of `knowledge.embedding`."""
