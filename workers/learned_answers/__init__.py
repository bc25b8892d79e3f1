"""Reviewer replies stored as citable documents."""
