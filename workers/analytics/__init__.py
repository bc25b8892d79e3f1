"""Outcome counts, unanswered questions and the weekly digest."""
