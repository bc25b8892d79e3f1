"""Checks each claim of a draft against its cited evidence."""
