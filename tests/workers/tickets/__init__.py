"""Tests of `workers.tickets`."""
