"""Tests of `workers.jobs`."""
