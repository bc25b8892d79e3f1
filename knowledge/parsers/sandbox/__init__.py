"""Runs parsers in subprocesses with time and memory limits."""
