"""Tests of `workers.learned_answers`."""
