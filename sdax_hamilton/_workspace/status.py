"""The state of each node of a workspace, for drawings."""

from asyncio import CancelledError
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sdax_hamilton._graph.request import defaulted_inputs
from sdax_hamilton._graph.selection import Selection, select
from sdax_hamilton._history import History
from sdax_hamilton._plain_text import describe
from sdax_hamilton._wording import counted
from sdax_hamilton._workspace.bench import Bench


class Status(NamedTuple):
    """A workspace at one moment."""

    selection: Selection
    """Every node, with the outputs of the last call."""
    history: History
    """That of the last call that had something to do."""
    states: Mapping[str, tuple[str, str]]
    """The state of each node, and the reason for it if there is one."""


def status_of(bench: Bench) -> Status:
    """It reads the sources as they now stand."""
    graph = bench.driver._current_graph()
    selection = select(graph, (), sorted(defaulted_inputs(graph).intersection(bench.inputs)))
    stale = bench.stale(graph)

    def state(name: str) -> tuple[str, str]:
        entry = bench.entries.get(name)
        if error := bench.failed.get(name):
            return "failed", error
        if entry is None:
            return "missing", ""
        if entry.record and entry.record.state == "released" and entry.record.error is not None:
            is_abort = isinstance(entry.record.error, CancelledError)
            return f"released on {'abort' if is_abort else 'failure'}", describe(entry.record.error)
        if entry.record and entry.record.state != "held":
            return entry.record.state, ""
        if name in stale:
            return "stale", stale[name]
        if entry.failed_items:
            items = counted(entry.failed_items, "item")
            return "partly done", f"it failed in {items}, and a collector took each error"
        return "held" if entry.record else "fresh", ""

    states = {name: state(name) for name in selection.nodes}
    return Status(replace(selection, outputs=bench.outputs), bench.history, states)
