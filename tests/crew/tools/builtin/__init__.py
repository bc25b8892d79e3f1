"""Tests of `crew.tools.builtin`."""
