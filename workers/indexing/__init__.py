"""Reindexing as RQ jobs: by command, by schedule and when a directory changes."""
