"""Classifies input before any model call."""
