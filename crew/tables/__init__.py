"""Uploaded tables as typed data for the analyst."""
