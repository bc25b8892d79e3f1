"""Tests of outbox delivery and the platform runner."""
