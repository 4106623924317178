"""What a scope's values were made from, noted as it opens so that it can lend them safely.

Nobody knows then whether it will lend, so every scope is noted. That is quick, unless its nodes
reach large data that could change in place. A service may open such a scope for each request and
never lend, so there is a limit to the time that a plan wastes on this. Past it, scopes are not
noted, and refuse to lend.
"""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection

if TYPE_CHECKING:
    from sdax_hamilton._fingerprint.past import Past, Pasts

MOST_SECONDS_WASTED = 2.0
_FREE_SECONDS = 0.001
"""So much for each scope is not counted, and so most plans never come near the limit."""


class Baseline:
    """One scope's past, and what has run on it since."""

    def __init__(
        self, baselines: "Baselines", pasts: "Pasts | None", values: Sequence[Any]
    ) -> None:
        self._baselines = baselines
        self._values = values
        self._pasts = pasts
        self._recipes = pasts.recipes() if pasts else None
        self.past: Past | None = None
        """Set once the scope is open, unless its plan is past the limit."""
        self.borrowing_nodes: dict[Any, Node] = {}
        self.lent_until = 0
        """When the last run that borrowed from it ended."""

    def settle(self) -> None:
        """The scope is open."""
        if self._pasts and self._recipes:
            began = time.thread_time()
            self.past = self._pasts.settle(*self._recipes, self._baselines.supplied(self._values))
            self._baselines.note_cost(time.thread_time() - began)


class Baselines:
    """Makes the baseline of each scope of one plan."""

    def __init__(self, selection: Selection, slots: Mapping[str, int]) -> None:
        self._selection = selection
        self._slots = slots
        self._pasts: Pasts | None = None
        self._seconds_wasted = 0.0
        self.is_asked_to_lend = False

    def take(self, values: Sequence[Any]) -> Baseline:
        """The baseline of a run that is about to start with these values."""
        if self._pasts is None:
            from sdax_hamilton._fingerprint.past import Pasts

            self._pasts = Pasts(self._selection.nodes.values(), self._selection.config)
        is_noted = self.is_asked_to_lend or self._seconds_wasted <= MOST_SECONDS_WASTED
        return Baseline(self, self._pasts if is_noted else None, values)

    def note_cost(self, seconds: float) -> None:
        """One scope counts for a tenth of the limit at most: a person may open a few in vain."""
        cost = min(seconds - _FREE_SECONDS, MOST_SECONDS_WASTED / 10)
        self._seconds_wasted = max(self._seconds_wasted + cost, 0.0)

    def forget(self) -> None:
        """A loan was refused, so the next scope must owe nothing to this one."""
        if self._pasts:
            self._pasts.forget()

    def supplied(self, values: Sequence[Any]) -> dict[str, Any]:
        """The inputs and overrides that some node takes."""
        selection = self._selection
        names = (*selection.inputs, *selection.overrides)
        return {name: values[self._slots[name]] for name in names if selection.consumers[name]}
