"""A run as lines for a log. Their number follows the time taken, not the nodes or the items."""

import time

from sdax_hamilton import events
from sdax_hamilton._history import History
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render.cache_use import cache_words, reasons
from sdax_hamilton._render.states import SLOW, items_words, resource_state, state_of
from sdax_hamilton._render.style import duration
from sdax_hamilton._wording import counted, first_few

MOST_QUICK_LINES = 40
"""After so many, a node gets a line only if it was slow."""
SECONDS_BETWEEN_COUNTS = 30.0
"""How often a fan-out says how far it is."""


def stamped(line: str) -> str:
    """With the local time before it."""
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}"


def last_line(history: History, now: float) -> str:
    """How the run ended, how long it took, and what it was spared or put up with."""
    ending = {"closed": "finished in", "open": "opened in"}.get(history.status)
    took = duration(now - (history.started or now))
    terms = [
        f"{ending or f'{history.status} after'} {took}",
        f"{history.node_states()['done']:,} of {counted(len(history.nodes), 'node')} done",
        cache_words(history.nodes.values()),
        f"{counted(history.retries, 'attempt')} retried" if history.retries else "",
        f"{counted(count, 'failure')} tolerated" if (count := history.tolerated_count) else "",
        history.error if history.cancelled else "",
    ]
    return _joined(*terms)


class JobLog:
    """Says which events of one run are worth a line."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._quick_lines = 0
        self._counted_at = 0.0

    def line(self, event: events.Event) -> str | None:
        """For an event that the history has just recorded."""
        history = self._history
        match event:
            case events.ItemEnded() if event.time - self._counted_at >= SECONDS_BETWEEN_COUNTS:
                self._counted_at = event.time
                return self._about(event, items_words(history.fan_outs[event.node], "running"))
            case _ if event.item:
                return None
            case events.RunStarted():
                self._counted_at = event.time
                return f"started: {first_few(map(one_line, event.outputs), 8)}"
            case events.AttemptEnded(outcome="succeeded" | "failed"):
                return self._call_ended(event)
            case events.CacheHit():
                return self._if_room(self._about(event, "cached"))
            case events.ReleaseEnded(outcome="failed"):
                error = history.resources[event.node].release_error
                return self._about(event, f"release failed: {error}")
            case events.ReleaseEnded(outcome="succeeded", was_acquired=True):
                words = resource_state(history, event.node, event.time).words
                return self._if_room(self._about(event, words))
            case events.RunOpened() | events.RunEnded():
                return last_line(history, event.time)
        return None

    def _call_ended(self, event: events.AttemptEnded) -> str | None:
        history, name = self._history, event.node
        node = history.nodes[name]
        seconds = node.seconds_at("running", event.time)
        if event.outcome == "failed":
            words = f"failed after {duration(seconds)}"
        else:
            words = f"{'acquired' if name in history.resources else 'done'} in {duration(seconds)}"
        items = state_of(history, name, event.time).words if name in history.fan_outs else ""
        missed = f"not cached: {reasons(node)[0]}" if node.misses else ""
        line = self._about(event, _joined(words, items * (items != node.state), missed))
        return line if seconds >= SLOW else self._if_room(line)

    def _about(self, event: events.NodeEvent, words: str) -> str:
        return f"{one_line(event.node)}: {_joined(words)}"

    def _if_room(self, line: str) -> str | None:
        self._quick_lines += 1
        if self._quick_lines == MOST_QUICK_LINES + 1:
            return "from here on, only slow nodes are listed"
        return line if self._quick_lines <= MOST_QUICK_LINES else None


def _joined(*terms: str | None) -> str:
    """In ASCII, as a log may be read in any encoding."""
    return ", ".join(filter(None, terms)).replace(" · ", ", ").replace("µs", "us")
