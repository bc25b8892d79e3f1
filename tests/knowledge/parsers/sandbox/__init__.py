"""Tests of `knowledge.parsers.sandbox`."""
