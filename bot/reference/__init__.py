"""Generates the settings and command reference pages from the code."""
