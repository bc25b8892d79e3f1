"""Tests of `knowledge.parsers.office`."""
