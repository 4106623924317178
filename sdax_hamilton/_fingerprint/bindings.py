"""Tells, without reading any, whether the names in some parts stand for the same objects."""

import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.lookups import Lookup
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader
from sdax_hamilton._graph.model import Node


class Bindings:
    """Those of the parts that some nodes reach, from a reader that `is_watching`."""

    def __init__(self, parts: Iterable[Part], nodes: Collection[Node]) -> None:
        self._nodes = nodes
        self._keep([(part.subject, each) for part in parts for each in part.lookups])

    def hold(self) -> bool:
        """A name that the nodes' own code assigns, as it might a counter, does not count."""
        if are_bound(*self._columns):
            return True
        rebound = [name for name, (get, then) in self._rows if not are_bound([get], [then])]
        if any(type(name) is not Variable for name in rebound):
            return False
        from sdax_hamilton._fingerprint.effects import Effects
        from sdax_hamilton._fingerprint.uses import Effect

        effects = Effects(self._nodes, Reader(by_identity=True))
        own = {id(name) for name in rebound if Effect.REBINDS in effects.on_variable(name)}
        self._keep([row for row in self._rows if id(row[0]) not in own])
        return are_bound(*self._columns)

    def _keep(self, rows: list[tuple[Any, Lookup]]) -> None:
        self._rows = rows
        self._columns = [get for _, (get, _) in rows], [then for _, (_, then) in rows]


def are_bound(getters: Iterable[Callable[[], object]], objects: Iterable[object]) -> bool:
    """Whether each getter gives its object."""
    try:
        return all(map(operator.is_, map(operator.call, getters), objects))
    except ValueError:  # A closure's variable has been deleted.
        return False
