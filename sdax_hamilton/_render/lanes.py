"""What a timeline shows: a lane of bars for each node, and the critical path."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from sdax_hamilton._history import History, Span

Kind = Literal["held", "queued", "backoff", "attempt", "cancelled", "release", "failed"]

WAITS = ("held", "queued", "backoff")

_KINDS: dict[str, Kind] = {
    "queued": "queued",
    "running": "attempt",
    "backing off": "backoff",
    "held": "held",
    "releasing": "release",
}


class Bar(NamedTuple):
    kind: Kind
    start: float
    end: float
    entries: int
    """More than one where the items of a fan-out overlapped."""
    paused: float


class Lane(NamedTuple):
    name: str
    bars: list[Bar]
    is_critical: bool
    working: float
    """Seconds spent in attempts and releases."""
    calls: int


def lanes(history: History, now: float) -> list[Lane]:
    """One for each node that has begun, in the order that they began."""
    calls = {name: _bars(node.spans, now) for name, node in history.nodes.items() if node.spans}
    holds = {name: _bars(each.spans, now) for name, each in history.resources.items()}
    critical = _critical_path(history, calls)
    found = []
    for name in sorted(calls, key=lambda name: calls[name][0].start):
        bars = calls[name] + holds.get(name, [])
        working = sum(bar.end - bar.start - bar.paused for bar in bars if bar.kind not in WAITS)
        found.append(Lane(name, bars, name in critical, working, history.nodes[name].attempts))
    return found


def _bars(spans: list[Span], now: float) -> list[Bar]:
    bars = []
    for span in list(spans):
        kind, end = _KINDS[span.activity], span.end
        # Where several calls share a span, the last one's end does not speak for them all.
        if span.entries == 1 and span.outcome in ("failed", "retrying"):
            kind = "failed"
        elif kind == "attempt" and span.outcome == "cancelled":
            kind = "cancelled"
        end = max(now, span.start) if end is None else end
        bars.append(Bar(kind, span.start, end, span.entries, span.paused))
    return bars


def _critical_path(history: History, calls: Mapping[str, list[Bar]]) -> set[str]:
    """The calls that each waited for the one before, up to the failure or the last to end."""
    ends = {name: max(bar.end for bar in bars) for name, bars in calls.items()}
    candidates = [name for name in ends if history.nodes[name].state == "failed"] or list(ends)
    path = set()
    while candidates:
        # On a tie the later in the plan wins, since it may have waited for the other.
        name = max(reversed(candidates), key=ends.__getitem__)
        path.add(name)
        needs = history.selection.nodes[name].needs
        candidates = [need.source for need in needs if need.source in ends]
    return path
