"""Finds, for each node that a decorator returns, which of the nodes it was given does that work.

Names cannot tell us. `@check_output` renames the node `f` to `f_raw`, and gives the name `f` to a
new node that only passes the value on. The retries and the shutdown of `f` belong on `f_raw`.
So three tests are tried, from the cheapest:

1. A node with the very same callable as an old one is that one, perhaps renamed.
2. A node with a new callable, but an old one's name and inputs, is that one in a wrapper. This is
   trusted only if every other new node depends on one of the returned nodes, since one that does
   not might be where the call went.
3. Otherwise we probe. A wrapper is a closure that we cannot look into, but it has to declare the
   inputs of what it wraps, in order to pass them on. So each old node gets one more optional input
   with a unique name, a *phantom*, and the decorator is applied a second time. Whichever node then
   has that phantom among its inputs wraps that old node.

Only the names from the second application are kept, so no phantom is in a plan that runs.
"""

from collections.abc import Callable, Collection

from hamilton.node import DependencyType
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.drafts import Draft

Stage = Callable[[list[HamiltonNode]], list[HamiltonNode]]


def match_drafts(
    before: list[Draft], after: list[HamiltonNode], stage: Stage
) -> list[Draft | None]:
    """For each node that `stage` made of `before`, the draft whose work it does, if any."""
    by_callable: dict[int, dict[str, Draft]] = {}
    for draft in before:
        by_callable.setdefault(id(draft.node.callable), {})[draft.node.name] = draft
    matches: list[Draft | None] = []
    for node in after:
        kept = by_callable.get(id(node.callable), {})
        matches.append(kept.get(node.name) or next(iter(kept.values()), None))
    continued = set(map(id, matches))
    wrapped = {draft.node.name: draft for draft in before if id(draft) not in continued}
    new = [node for node, old in zip(after, matches, strict=True) if old is None]
    if wrapped and not _wrapped_in_place(wrapped, new, {node.name for node in after}):
        wrapped = _probe(before, wrapped, stage)
    return [old or wrapped.get(node.name) for node, old in zip(after, matches, strict=True)]


def _wrapped_in_place(
    wrapped: dict[str, Draft], new: list[HamiltonNode], names: Collection[str]
) -> bool:
    """Whether each kept its name and its inputs, and all other new nodes come after them."""
    return wrapped.keys() <= {node.name for node in new} and all(
        node.input_types.keys() == wrapped[node.name].node.input_types.keys()
        if node.name in wrapped
        else any(key in names for key in node.input_types)
        for node in new
    )


def _probe(before: list[Draft], wrapped: dict[str, Draft], stage: Stage) -> dict[str, Draft]:
    """The old drafts by their new names. One whose phantom vanished keeps its old name."""
    phantoms = {f"phantom of {name}": draft for name, draft in wrapped.items()}
    marked = {
        id(draft): draft.node.copy_with(
            input_types={**draft.node.input_types, phantom: (object, DependencyType.OPTIONAL)}
        )
        for phantom, draft in phantoms.items()
    }
    traced = {
        node.name: phantoms[key]
        for node in stage([marked.get(id(draft), draft.node) for draft in before])
        for key in node.input_types
        if key in phantoms
    }
    found = set(map(id, traced.values()))
    return {name: draft for name, draft in wrapped.items() if id(draft) not in found} | traced
