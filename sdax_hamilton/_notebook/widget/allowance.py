"""Keeps the recording of a loop of quick runs to a small share of its time.

Nobody knows in advance whether a run will be slow enough for anyone to look at it, so each is
recorded in case. But to record a trivial node takes several times as long as to call it. So the
quick runs of a cell have an allowance, and those past it go unrecorded and at full speed.
"""

from sdax_hamilton._history import History

SLOW = 0.5
"""Seconds after which a run is worth a display, and what it cost to record no longer matters."""

_EVENTS_A_SECOND = 3_000
"""At a few microseconds each, that is about a hundredth of the time."""
_SECONDS_SAVED = 0.5
"""How much of the allowance can be saved up."""
_EVENTS_A_WATCH = 20
"""Starting to watch costs about as much as these, and one more for each node."""


class Allowance:
    """That of the runs of one cell which have the same outputs."""

    def __init__(self) -> None:
        self._spent_until = 0.0
        self._unpaid: History | None = None

    def admits(self, now: float) -> bool:
        """Whether a run that starts now may be recorded."""
        return now >= self._spent_until

    def take(self, history: History, now: float) -> None:
        """This run is recorded. What it costs is not known yet, so pay for the one before it."""
        earlier, self._unpaid = self._unpaid, history
        if earlier and not was_slow(earlier):
            events = _EVENTS_A_WATCH + len(earlier.nodes) + earlier.version
            paid_up = max(self._spent_until, now - _SECONDS_SAVED)
            self._spent_until = paid_up + events / _EVENTS_A_SECOND

    def forgive(self) -> None:
        """An unrecorded run has turned out slow, and so the next may well be too."""
        self._spent_until = 0.0


def was_slow(history: History) -> bool:
    """Whether the run has ended, and took long enough to be shown."""
    return (history.ended or 0) - (history.started or 0) >= SLOW
