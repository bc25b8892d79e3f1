"""Tests of `knowledge.sources.website`."""
