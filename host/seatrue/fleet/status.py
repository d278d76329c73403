"""The fleet as a table for a terminal."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from seatrue.fleet.store import NodeStatus, Store
from seatrue_shared.wire.plain import iso_time

_RECENT_MS = 7 * 86_400_000
_ALARMS_SHOWN = 3


def age(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def printable(text: str) -> str:
    """A node's words, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else " " for c in text)


def summary(store: Store, now_ms: int) -> Group:
    """A row for each node, and then whatever needs attention."""
    table = Table("Node", "State", box=None, pad_edge=False)
    for heading in ("Heard", "Records", "Backlog", "Disk MB"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Clock")
    table.add_column("Models", min_width=16)
    notes = []
    for node in store.nodes():
        health = node.health
        counts = [node.records, health.get("backlog"), health.get("disk_free_mb")]
        cells = [
            node.name,
            "online" if node.online else "offline",
            "never" if node.contact_ms is None else age((now_ms - node.contact_ms) / 1000),
            *["" if count is None else f"{count:,.0f}" for count in counts],
            health.get("clock") or "",
            " ".join(health.get("models", ())),
        ]
        table.add_row(*[Text(printable(cell)) for cell in cells])
        notes += [f"{node.name}: {note}" for note in _notes(node)]
        notes += [
            f"{node.name}: alarm at {iso_time(event.time_ms)[:19]}Z: {event.content['text']}"
            for event in store.events(node.name, limit=_ALARMS_SHOWN)
            if now_ms - event.time_ms < _RECENT_MS
        ]
    if not table.rows:
        return Group("No node has reported yet.")
    return Group(table, *([""] if notes else []), *[Text(printable(note)) for note in notes])


def _notes(node: NodeStatus) -> list[str]:
    health, notes = node.health, []
    for name, instrument in health.get("instruments", {}).items():
        age_s, errors = instrument.get("age_s"), instrument.get("errors")
        facts = [
            "no record yet" if age_s is None else f"last record {age(age_s)} before the report"
        ]
        facts += [f"{errors:,} errors"] if errors else []
        facts += [instrument["problem"]] if instrument.get("problem") else []
        # A paid link's first report comes before any record, and may stand for an hour.
        silent = (health.get("uptime_s") or 0) >= 10 if age_s is None else age_s > 600
        if len(facts) > 1 or silent:
            notes.append(f"{name}: {'; '.join(facts)}")
    if node.missing:
        notes.append(
            f"{node.missing:,} records are missing from the store. The node sends those it has."
        )
    if health.get("lost"):
        notes.append(f"{health['lost']:,} records were dropped before they were delivered.")
    notes += [f"{bundle} is on trial." for bundle in health.get("on_trial", ())]
    for who, refused in (("node", health.get("refused")), ("collector", node.refused)):
        if refused:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in refused.items())
            notes.append(f"messages refused by the {who}: {counts}.")
    return notes
