"""Errors meant for people: one sentence that gives the thing, the value and the next step."""


class LongwatchError(Exception):
    exit_code = 1


class BadInput(LongwatchError):
    """A wrong argument or setting."""

    exit_code = 2


class NotRunning(LongwatchError):
    exit_code = 3


class NotFound(BadInput):
    """Something that was named does not exist."""
