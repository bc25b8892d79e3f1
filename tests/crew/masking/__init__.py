"""Tests of `crew.masking`."""
