"""What a scope's values were made from, noted as it opens so that it can lend them safely.

To read code and data takes far longer than a short run does, and a service may open a scope for
each request and lend nothing. So once a plan has opened a few scopes that lent nothing, later ones
share the last reading, for as long as every name in it stands for the same object.
"""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection

if TYPE_CHECKING:
    from sdax_hamilton._fingerprint.recipes import Recipes

SCOPES_READ_IN_FULL = 4


class Baseline:
    """One scope's recipes, and what has run on it since."""

    def __init__(self, code: "Recipes", supplied: "Recipes | None") -> None:
        self.code = code
        """Of the nodes and the config."""
        self.supplied = supplied
        """Of the inputs and overrides. `None` while they are unread, and `code` is shared."""
        self.shared_at = 0
        """When the scope opened, if `code` was read before that."""
        self.borrowing_nodes: dict[Any, Node] = {}
        self.lent_until = 0
        """When the last run that borrowed from it ended."""

    def settle(self) -> None:
        """The scope is open. What its own nodes changed on the way does not count."""
        if self.supplied:
            self.code.settle()
            self.supplied.settle()
        else:
            self.shared_at = time.time_ns()


class Baselines:
    """Makes the baseline of each scope of one plan."""

    def __init__(self, selection: Selection, slots: Mapping[str, int]) -> None:
        self._selection = selection
        self._slots = slots
        self._scopes = 0
        self._last: Recipes | None = None
        self.has_lent = False

    def take(self, values: Sequence[Any]) -> Baseline:
        """The baseline of a run that is about to start with these values."""
        if not self.has_lent:
            self._scopes += 1
            last = self._last if self._scopes > SCOPES_READ_IN_FULL else None
            if last and last.is_settled and last.are_bound_as_before():
                return Baseline(last, None)
        from sdax_hamilton._fingerprint.recipes import Recipes

        nodes = self._selection.nodes.values()
        code = Recipes(nodes, self._selection.config, nodes)
        self._last = None if self.has_lent else code
        return Baseline(code, self.read_supplied(values))

    def read_supplied(self, values: Sequence[Any]) -> "Recipes":
        from sdax_hamilton._fingerprint.recipes import Recipes

        return Recipes((), self.supplied(values), self._selection.nodes.values())

    def supplied(self, values: Sequence[Any]) -> dict[str, Any]:
        """The inputs and overrides that some node takes."""
        selection = self._selection
        names = (*selection.inputs, *selection.overrides)
        return {name: values[self._slots[name]] for name in names if selection.consumers[name]}
