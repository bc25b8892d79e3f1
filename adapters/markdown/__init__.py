"""Parses, lays out and splits replies as styled text, identically for every platform."""
