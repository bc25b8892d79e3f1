"""The chat commands."""
