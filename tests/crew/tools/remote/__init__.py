"""Tests of `crew.tools.remote`."""
