"""Tests of `knowledge.stores`."""
