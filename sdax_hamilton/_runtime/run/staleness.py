"""Refuses to lend a value if anything that it was made from has changed since its scope opened."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sdax_hamilton._graph.model import Graph, Node
from sdax_hamilton._graph.order import dependency_order
from sdax_hamilton._graph.overridden_fan_outs import spread_given
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.run.baseline import MOST_SECONDS_WASTED
from sdax_hamilton._runtime.run.plan_run import PlanRun

if TYPE_CHECKING:
    from sdax_hamilton._fingerprint.comparison import Comparison

_MOST_NAMED = 5


class _Change(NamedTuple):
    name: str
    how: str
    parts: Sequence[str] = ()


def ancestry(lender: PlanRun, names: Iterable[str]) -> Collection[str]:
    """The names, and all that their values were computed from in the lender."""
    nodes = lender.selection.nodes
    return dependency_order(
        names, lambda name: [n.source for n in nodes[name].needs] if name in nodes else ()
    )


def refuse_if_stale(lender: PlanRun, graph: Graph, borrower: Selection) -> None:
    """Raise `ValueError` if the plan would borrow a stale value, or else note its nodes."""
    names = list(borrower.borrowed)
    _refuse_if_unnoted(lender, names)
    change = next(_changes(lender, graph, names), None)
    if change is None:
        for each in _lenders(lender):
            assert each.baseline
            each.baseline.borrowing_nodes.update({_place(n): n for n in borrower.nodes.values()})
        return
    for each in _lenders(lender):
        each.program.baselines.forget()
    if change.name in names:
        name, what = change.name, "its function" if change.how == "been rewritten" else "it"
    else:
        name = next(name for name in names if _is_made_from(lender, name, change.name))
        what = f"{change.name!r}, which it was made from,"
    named = [f"{part} changed" for part in change.parts[:_MOST_NAMED]]
    details = f": {'; '.join(named)}" if named else ""
    raise ValueError(
        f"Node {name!r} cannot be borrowed: {what} has {change.how} since the scope was "
        f"opened{details}. Close the scope and open it again with the new Driver."
    )


def _refuse_if_unnoted(lender: PlanRun, names: Sequence[str]) -> None:
    for each in _lenders(lender):
        each.program.baselines.is_asked_to_lend = True
    for each in _lenders(lender):
        if names and each.baseline and each.baseline.past is None:
            raise ValueError(
                f"Node {names[0]!r} cannot be borrowed: the scope did not note what it was made "
                f"from, because its plan had spent over {MOST_SECONDS_WASTED:g} seconds on noting "
                "that for scopes that lent nothing. Close the scope and open it again: from now "
                "on, this plan's scopes can lend."
            )
        names = [name for name in ancestry(each, names) if name in each.selection.borrowed]


def _changes(lender: PlanRun, graph: Graph, names: Sequence[str]) -> Iterator[_Change]:
    """What the names were made from, and that is now different."""
    if not names:
        return
    selection, made_from = lender.selection, ancestry(lender, names)
    if lender.lender:
        yield from _changes(lender.lender, graph, [n for n in made_from if n in selection.borrowed])
    makers = [selection.nodes[name] for name in made_from if name in selection.nodes]
    supplied = lender.program.baselines.supplied(lender.values)
    taken = supplied.keys() & {need.source for node in makers for need in node.needs}
    comparison = _comparison(lender, graph, makers, supplied)
    defined = {name: graph.nodes[name] for name in made_from if name in graph.nodes}
    defined = spread_given(graph, defined, [*selection.overrides, *selection.borrowed])
    for name in made_from:
        if name in selection.borrowed:
            continue
        node, was_node = defined.get(name), name in selection.nodes
        if node and not was_node and name not in selection.overrides:
            yield _Change(name, "been rewritten")
        elif name in graph.config and (was_node or name in selection.defaulted):
            yield _Change(name, "been set differently in the config")
        elif was_node:
            # A Driver that lacks the node leaves it as it is, but its helpers may have been edited.
            if parts := comparison.of_node(node or selection.nodes[name]):
                is_rewritten = any(part.startswith(("function", "the decl")) for part in parts)
                yield _Change(name, "been rewritten" if is_rewritten else "become stale", parts)
        elif name in selection.config:
            if parts := comparison.of_given(name, graph.config.get(name, selection.config[name])):
                is_set = f"`{name}`" in parts
                how = "been set differently in the config" if is_set else "become stale"
                yield _Change(name, how, parts[is_set:])
        elif name in taken and (parts := comparison.of_given(name, supplied[name])):
            yield _Change(name, "become stale", parts)


def _comparison(
    lender: PlanRun, graph: Graph, makers: list[Node], supplied: dict[str, Any]
) -> "Comparison":
    from sdax_hamilton._fingerprint.comparison import Comparison, Dataflow

    selection, baseline = lender.selection, lender.baseline
    assert baseline and baseline.past
    ran = list(baseline.borrowing_nodes.values()) if baseline.lent_until or lender.borrowers else []
    dataflow = Dataflow(
        makers=makers,
        nodes=[*selection.nodes.values(), *graph.nodes.values(), *ran],
        held=[node for each in _lenders(lender) for node in each.selection.top.resources.values()],
        ran=ran,
        shared=[*(lender.results.values() if ran else ()), *_resources(lender)],
        given={**selection.config, **supplied},
        ran_until=float("inf") if lender.borrowers else baseline.lent_until,
    )
    return Comparison(dataflow, baseline.past)


def _resources(lender: PlanRun) -> list[object]:
    return [lender.values[lender.program.slots[name]] for name in lender.selection.top.resources]


def _lenders(lender: PlanRun | None) -> Iterator[PlanRun]:
    """A scope, and those that it borrows from."""
    while lender:
        yield lender
        lender = lender.lender


def _is_made_from(lender: PlanRun, name: str, source: str) -> bool:
    names: Collection[str] = [name]
    for each in _lenders(lender):
        names = ancestry(each, names)
        if source in names:
            return True
        names = [name for name in names if name in each.selection.borrowed]
    return False


def _place(node: Node) -> object:
    """Tells nodes apart, but not a node from its copy in a Driver that is made for each request."""
    return node.name, getattr(node.origin, "__code__", None)
