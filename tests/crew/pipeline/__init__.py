"""Tests of `crew.pipeline`."""
