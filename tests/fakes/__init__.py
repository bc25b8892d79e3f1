"""Fake external services on loopback, one subpackage per service."""
