"""Tickets: conversations that are escalated to reviewers."""
