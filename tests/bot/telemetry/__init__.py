"""Tests of logs, traces, metrics and error reports."""
