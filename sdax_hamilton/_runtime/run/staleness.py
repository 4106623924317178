"""Refuses to lend a value whose recipe has changed since the scope was opened."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.order import dependency_order
from sdax_hamilton._graph.versions import differ, version_of
from sdax_hamilton._runtime.run.plan_run import PlanRun


def ancestry(lender: PlanRun, names: Iterable[str]) -> Collection[str]:
    """The names, and all that their values were computed from in the lender."""
    nodes = lender.selection.nodes
    return dependency_order(
        names, lambda name: [n.source for n in nodes[name].needs] if name in nodes else ()
    )


def _changes(lender: PlanRun, graph: Graph, names: Iterable[str]) -> Iterator[str]:
    """What the names were made from, and that the graph now defines differently."""
    selection, made_from = lender.selection, ancestry(lender, names)
    if lender.lender:
        yield from _changes(lender.lender, graph, [n for n in made_from if n in selection.borrowed])
    for name in made_from:
        if name in selection.config and name in graph.config:
            if differ(selection.config[name], graph.config[name]):
                yield name
        elif name in graph.nodes and not (
            name in selection.overrides or name in selection.borrowed
        ):
            ran = lender.program.versions.get(name)
            if ran is None or not ran.matches(version_of(graph.nodes[name])):
                yield name


def refuse_if_stale(lender: PlanRun, graph: Graph, names: Sequence[str]) -> None:
    changed = next(_changes(lender, graph, names), None)
    if changed is None:
        return
    if changed in names:
        name, what = changed, "its function"
    else:
        name = next(name for name in names if changed in _changes(lender, graph, [name]))
        what = f"{changed!r}, which it was made from,"
    how = "set differently in the config" if changed in graph.config else "rewritten"
    raise ValueError(
        f"Node {name!r} cannot be borrowed: {what} has been {how} since the scope was opened. "
        "Close the scope and open it again with the new Driver."
    )
