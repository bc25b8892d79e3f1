"""Tests of `crew.llm`."""
