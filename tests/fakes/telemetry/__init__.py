"""Fake OTLP and Sentry receivers."""
