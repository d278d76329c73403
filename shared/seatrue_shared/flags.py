"""QARTOD flags. They rise with severity, so the worst of several is their `max`."""

GOOD = 1
NOT_EVALUATED = 2
SUSPECT = 3
BAD = 4
MISSING = 9
