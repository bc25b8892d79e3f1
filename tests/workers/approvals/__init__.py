"""Tests of `workers.approvals`."""
