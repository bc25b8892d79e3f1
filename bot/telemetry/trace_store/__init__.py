"""Stores spans and hourly counts in Redis, and queries them for the console."""
