"""Tests of `knowledge.parsers.pdf`."""
