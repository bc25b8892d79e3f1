"""Tests of Markdown parsing, splitting and the platform dialects."""
