"""Tests of `workers.cases`."""
