"""What an open scope lends to the plans that are prepared within it."""

import asyncio
from typing import Any

from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.program import UNSET
from sdax_hamilton._runtime.run.staleness import ancestry, refuse_if_stale
from sdax_hamilton._wording import listing


def on_offer(lender: PlanRun) -> dict[str, Node | None]:
    """The names that can be borrowed, each with the node that made its value."""
    selection = lender.selection
    # An optional input that nothing in the lender takes may have been left out.
    values, slots = lender.values, lender.program.slots
    given = [name for name in selection.inputs if lender.closed or values[slots[name]] is not UNSET]
    offered: dict[str, Node | None] = dict.fromkeys(given)
    offered.update(selection.borrowed)
    offered.update(selection.overrides)
    resources = selection.top.resources.items()
    offered.update({name: node for name, node in resources if not _has_gone_early(lender, name)})
    offered.update({n: selection.nodes[n] for n in selection.outputs if n in selection.nodes})
    return offered


class Loan:
    """What one plan borrows from one scope."""

    def __init__(self, lender: PlanRun, graph: Graph, selection: Selection) -> None:
        self.lender = lender
        self._names = list(selection.borrowed)
        made_from = ancestry(lender, self._names)
        point_of = lender.selection.top.release.point_of
        self._resources = {
            point_of[name]: name
            for name in made_from
            if name in point_of and not _has_gone_early(lender, name)
        }
        self._refuse_if_gone()
        refuse_if_stale(lender, graph, selection)
        for name in (*selection.inputs, *selection.overrides):
            if name in made_from and not (selection.consumers[name] or name in selection.outputs):
                raise ValueError(
                    f"A value for {name!r} would change nothing: what needs it is borrowed "
                    f"({self._listed()}). Open the scope with fewer outputs, or leave it out."
                )

    def values(self) -> dict[str, Any]:
        """The borrowed values. Raises if a run cannot start on them now."""
        self._refuse_if_gone()
        slots = self.lender.program.slots
        return {name: self.lender.values[slots[name]] for name in self._names}

    def attach(self, run: PlanRun) -> None:
        """Keep what is borrowed from being released until the run has closed."""
        if run.loop is not self.lender.loop:
            if self.lender.loop.is_running() and self.lender.thread is run.thread:
                raise RuntimeError(
                    f"This plan borrows {self._listed()} from a scope on the event loop that "
                    "execute_sync() would block. Use `await plan.execute(...)`."
                )
            raise RuntimeError(
                f"This plan borrows {self._listed()} from a scope on another event loop. "
                "Run it on that loop, or open a scope on this one and prepare within that."
            )
        run.borrow_from(self.lender, self._resources)
        for name in self._names if self.lender.settings else ():
            run.note_settings(name, self.lender.settings.get(name, {}))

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
        if objection := lender.objection():
            raise objection
        for going in lender.points_going() if self._resources else ():
            if going and (gone := [n for point, n in self._resources.items() if point in going]):
                raise ClosedScope(
                    f"This plan borrows from {listing(gone)}, which the enclosing scope has "
                    "released or is releasing. Open another scope, and prepare within it."
                )


def _has_gone_early(lender: PlanRun, name: str) -> bool:
    """What was read from such a resource is complete, and does not need it any more."""
    is_early = lender.selection.nodes[name].policy.release is not None
    return is_early and name not in lender.results and name not in lender.releases.holders


class ClosedScope(RuntimeError, ValueError):
    """A scope, or a resource of it, was used after its end."""
