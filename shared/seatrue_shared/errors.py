"""Errors whose message is meant for the user: it names the cause and the remedy."""


class SeatrueError(ValueError):
    """The caller's input cannot be used. Commands print it with no traceback."""


class FormatError(SeatrueError):
    """Stored or received bytes are damaged, foreign, or from a newer release."""
