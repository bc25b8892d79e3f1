"""Logs, error reports, traces and metrics. Nothing that is exported contains users' text."""
