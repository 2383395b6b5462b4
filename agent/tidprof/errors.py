"""Failures that the user can act on."""


class TidprofError(Exception):
    """Shown without a traceback, so the message names the cause and the fix."""

    exit_status = 1


class UsageError(TidprofError):
    """The command line itself is wrong."""

    exit_status = 2
