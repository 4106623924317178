"""The colours and the words that show each box's state."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from sdax_hamilton._history import History
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render.cache_use import hits_and_misses, reasons
from sdax_hamilton._render.picture import Box, Key, Picture
from sdax_hamilton._render.states import state_of
from sdax_hamilton._render.style import marked

_MOST_CHARACTERS = 58
_STATES_BY_URGENCY = (
    *("release failed", "failed", "releasing", "acquiring", "running", "backing off", "queued"),
    *("stale", "held", "cancelled", "aborted", "missing", "pending", "waiting"),
    *("partly done", "released on failure", "released on abort"),
)


@dataclass(frozen=True, slots=True)
class Progress:
    """Where the states of a drawing come from."""

    history: History | None = None
    states: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """A workspace's state for a node, and the reason for it. It wins over the history's."""

    def state_of(self, name: str) -> str:
        """A key of `STATES`."""
        if name in self.states:
            return self.states[name][0]
        if self.history is None or name not in self.history.nodes:
            return "waiting"
        return state_of(self.history, name, now=0).state

    def captions(self, picture: Picture) -> dict[Key, tuple[str, str]]:
        """The state of each box that has one, and the words for it."""
        return {key: self.caption(box) for key, box in picture.boxes.items() if box.nodes}

    def caption(self, box: Box) -> tuple[str, str]:
        """The same for one box. A folded frame has the most urgent state of its nodes."""
        if box.kind == "group":
            states = Counter(map(self.state_of, box.nodes))
            state = next((s for s in _STATES_BY_URGENCY if s in states), next(iter(states)))
            return state, f"{marked(state)} · {states[state]:,} of {len(box.nodes):,}"
        (name,) = box.nodes
        state, history = self.state_of(name), self.history
        node = history.nodes.get(name) if history and name not in self.states else None
        if node and node.misses:
            counts = f"{hits_and_misses([node])}: " * bool(box.inside)
            return state, one_line(
                f"{marked(state)} · {counts}{reasons(node)[0]}", _MOST_CHARACTERS
            )
        if not box.inside or history is None or box.inside[-1] not in history.fan_outs:
            return state, marked(state)
        items = history.fan_outs[box.inside[-1]]
        # With these, "cancelled · 20 of 22" would read as how many were cancelled.
        if name in history.fan_outs and state in ("cancelled", "failed"):
            return state, f"{marked(state)} · {items.ended - items.failed - items.cancelled:,} done"
        if state == "cancelled":
            return state, f"{marked(state)} · {history.nodes[name].succeeded:,} done"
        is_cut_short = items.total is None and history.phase != "running"
        whole = f"{items.started:,}{' begun' * is_cut_short}"
        return state, f"{marked(state)} · {_items_counted(name, state, history):,} of {whole}"


def _items_counted(name: str, state: str, history: History) -> int:
    """The items that are in the state, or for a node at work, those it is done with."""
    if items := history.fan_outs.get(name):
        return items.ended - (items.failed if state == "partly done" else 0)
    node, resource = history.nodes[name], history.resources.get(name)
    if resource is None or state == "failed":
        return node.failed if state == "failed" else node.succeeded
    if state == "partly done":
        return resource.verdicts["success"]
    counts = {"held": resource.count("held"), "release failed": resource.failed}
    return counts.get(state, resource.released)
