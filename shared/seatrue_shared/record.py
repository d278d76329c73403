"""A record: what one instrument said at one moment, with all that the node made of it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where a record's time came from.
CLOCK_UNSET = 0  # the node's clock, which nothing has set since it started
CLOCK_INSTRUMENT = 1
CLOCK_NTP = 2
CLOCK_GPS = 3


class Record:
    """The spool gives each record its identity: (node, boot, sequence).

    In `values`, a raw field is the text that the instrument printed, or a list of such texts for
    an array field. What the node computed is a float, or an int for a flag. None is missing.
    `bundles` holds the ids of the bundles whose outputs are among the values.
    """

    __slots__ = ("bundles", "clock", "monotonic_ms", "source", "time_ms", "values")

    def __init__(
        self,
        source: str,
        time_ms: int,
        monotonic_ms: int,
        clock: int,
        values: "dict[str, Any]",
        bundles: "tuple[str, ...]" = (),
    ) -> None:
        self.source = source
        self.time_ms = time_ms
        self.monotonic_ms = monotonic_ms
        self.clock = clock
        self.values = values
        self.bundles = bundles
