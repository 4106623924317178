"""What an open scope lends to the plans that are prepared within it."""

import asyncio
from collections.abc import Iterable
from typing import Any

from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.order import dependency_order
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._graph.versions import version_of
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton._wording import listing


def on_offer(lender: PlanRun) -> dict[str, Node | None]:
    """The names that can be borrowed, each with the node that made its value."""
    selection = lender.selection
    offered: dict[str, Node | None] = dict.fromkeys(selection.inputs)
    offered.update(selection.borrowed)
    offered.update(selection.overrides)
    offered.update(selection.top.resources)
    offered.update({n: selection.nodes[n] for n in selection.outputs if n in selection.nodes})
    return offered


class Loan:
    """What one plan borrows from one scope."""

    def __init__(self, lender: PlanRun, graph: Graph, selection: Selection) -> None:
        self.lender = lender
        self._names = list(selection.borrowed)
        made_from = _made_from(lender, self._names)
        point_of = lender.selection.top.release.point_of
        self._resources = {point_of[name]: name for name in made_from if name in point_of}
        self._refuse_if_gone()
        for name in self._names:
            _refuse_if_rewritten(lender, graph, name, [name])
        for name in self._names if _rewritten(lender, graph, made_from) else ():
            _refuse_if_rewritten(lender, graph, name, _made_from(lender, [name]))

    def values(self) -> dict[str, Any]:
        """The borrowed values. Raises if a run cannot start on them now."""
        self._refuse_if_gone()
        slots = self.lender.program.slots
        return {name: self.lender.values[slots[name]] for name in self._names}

    def attach(self, run: PlanRun) -> None:
        """Keep what is borrowed from being released until the run has closed."""
        if run.loop is not self.lender.loop:
            raise RuntimeError(
                f"This plan borrows {self._listed()} from a scope on another event loop. "
                "Run it on that loop, or open a scope on this one and prepare within that."
            )
        run.lender, run.borrows = self.lender, self._resources

    def idle_loop(self) -> asyncio.AbstractEventLoop | None:
        """The lender's loop, if a blocking call could run it, as between terminal IPython cells."""
        loop = self.lender.loop
        return None if loop.is_running() or loop.is_closed() else loop

    def _listed(self) -> str:
        return listing(self._names) or "nothing"

    def _refuse_if_gone(self) -> None:
        lender = self.lender
        if lender.stopping:
            raise ClosedScope(
                f"This plan borrows {self._listed()} from a scope that is "
                f"{'closed' if lender.closed else 'closing'}. Open another, and prepare within it."
            )
        for going in (lender.releases.due, *lender.leaving) if self._resources else ():
            if going and (gone := [n for point, n in self._resources.items() if point in going]):
                raise ClosedScope(
                    f"This plan borrows from {listing(gone)}, which the enclosing scope has "
                    "released or is releasing. Open another scope, and prepare within it."
                )


class ClosedScope(RuntimeError, ValueError):
    """A scope, or a resource of it, was used after its end."""


def _made_from(lender: PlanRun, names: Iterable[str]) -> Iterable[str]:
    """The names, and all that their values were computed from in the lender."""
    nodes = lender.selection.nodes
    return dependency_order(
        names, lambda name: [n.source for n in nodes[name].needs] if name in nodes else ()
    )


def _rewritten(lender: PlanRun, graph: Graph, names: Iterable[str]) -> str | None:
    """The first of the names whose function in the graph is not the one that the lender ran."""
    for name in names:
        owner = lender
        while owner.lender and name in owner.selection.borrowed:
            owner = owner.lender
        if name in graph.nodes and name not in owner.selection.overrides:
            ran = owner.program.versions.get(name)
            if ran is None or not ran.matches(version_of(graph.nodes[name])):
                return name
    return None


def _refuse_if_rewritten(lender: PlanRun, graph: Graph, name: str, names: Iterable[str]) -> None:
    if changed := _rewritten(lender, graph, names):
        what = "its function" if changed == name else f"{changed!r}, which it was made from,"
        raise ValueError(
            f"Node {name!r} cannot be borrowed: {what} has been rewritten since the scope was "
            "opened. Close the scope and open it again with the new Driver."
        )
