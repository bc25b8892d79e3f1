"""Tests of access control and credentials."""
