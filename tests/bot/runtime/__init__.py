"""Tests of process supervision and recovery from outages."""
