"""Exceptions that the package raises to its callers."""


class CrewSetupError(Exception):
    """A model or tool setting is invalid. The message names the setting and the fix."""
