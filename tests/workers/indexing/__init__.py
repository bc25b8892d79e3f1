"""Tests of `workers.indexing`."""
