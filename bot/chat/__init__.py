"""Consumes the inbox and handles messages, commands and button clicks (the `desk` role)."""
