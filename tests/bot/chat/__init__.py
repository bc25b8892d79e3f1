"""Tests of event routing and the chat handlers."""
