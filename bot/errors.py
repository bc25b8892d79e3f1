"""Errors that an operator can fix."""

SETUP_ERROR_EXIT_CODE = 78
"""The exit code of a child that printed a `SetupError`, which a restart would not fix."""


class SetupError(Exception):
    """The message names the setting and the fix, and is shown without a traceback."""


class ChildStartupError(Exception):
    """A child process failed to start, and has already printed the cause."""
