"""Runs the platform adapters and delivers the outbox. No other process connects to a platform."""
