"""What a timeline shows: a lane of bars for each node, and the critical path."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from sdax_hamilton._history import History, Span

Kind = Literal["held", "items", "queued", "backoff", "attempt", "cancelled", "release", "failed"]

WAITS = ("held", "items", "queued", "backoff")

_MOST_FAILED_BARS = 40
_KINDS: dict[str, Kind] = {
    "queued": "queued",
    "running": "attempt",
    "yielding": "attempt",
    "backing off": "backoff",
    "held": "held",
    "releasing": "release",
}
_KINDS_OF_A_SOURCE: dict[str, Kind] = {**_KINDS, "running": "items"}
"""A source's call lasts until its last item ends, but that time is the items', not its own."""


class Bar(NamedTuple):
    kind: Kind
    start: float
    end: float
    entries: int = 1
    """More than one where the items of a fan-out overlapped."""
    paused: float = 0.0
    error: str = ""


class Lane(NamedTuple):
    name: str
    bars: list[Bar]
    is_critical: bool
    working: float
    """Seconds spent in attempts and releases."""
    waiting: float
    """Seconds spent in queues and between attempts."""
    calls: int


def lanes(history: History, now: float) -> list[Lane]:
    """One for each node that has begun, in the order that they began."""
    calls = {
        name: _bars(node.spans, now, _KINDS_OF_A_SOURCE if name in history.fan_outs else _KINDS)
        for name, node in history.nodes.items()
        if node.spans
    }
    critical = _critical_path(history, calls)
    found = []
    for name in sorted(calls, key=lambda name: calls[name][0].start):
        node, resource = history.nodes[name], history.resources.get(name)
        bars = calls[name] + (_bars(resource.spans, now, _KINDS) if resource else [])
        working = _seconds(bar for bar in bars if bar.kind not in WAITS)
        waiting = _seconds(bar for bar in bars if bar.kind in ("queued", "backoff"))
        for each in (node.failures + (resource.failures if resource else []))[:_MOST_FAILED_BARS]:
            end = each.start + each.seconds
            # In a fan-out, the whole attempt would hide the items that went well meanwhile.
            start = end if each.item or name in history.fan_outs else each.start
            bars.append(Bar("failed", start, end, error=each.error))
        found.append(Lane(name, bars, name in critical, working, waiting, node.attempts))
    return found


def busy_seconds(history: History, every_lane: list[Lane], now: float) -> float:
    """The run's length, without the time in which an open scope only held its resources."""
    if history.started is None:
        return 0.0
    reached = now if history.opened is None else history.opened
    seconds = reached - history.started
    for start, end in sorted(
        (bar.start, bar.end) for lane in every_lane for bar in lane.bars if bar.kind != "held"
    ):
        if end > reached:
            seconds += end - max(start, reached)
            reached = end
    return seconds


def _bars(spans: list[Span], now: float, kinds: Mapping[str, Kind]) -> list[Bar]:
    bars = []
    for span in list(spans):
        kind, end = kinds[span.activity], span.end
        if kind == "attempt" and span.outcome == "cancelled":
            kind = "cancelled"
        end = max(now, span.start) if end is None else end
        bars.append(Bar(kind, span.start, end, span.entries, span.paused))
    return bars


def _seconds(bars: Iterable[Bar]) -> float:
    return sum(bar.end - bar.start - bar.paused for bar in bars)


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
