"""Tells which of the nodes that a decorator gives back carry on which of those that it got."""

from collections.abc import Callable, Collection

from hamilton.node import DependencyType
from hamilton.node import Node as HamiltonNode

from sdax_hamilton._hamilton.drafts import Draft

Stage = Callable[[list[HamiltonNode]], list[HamiltonNode]]


def find_heirs(before: list[Draft], after: list[HamiltonNode], stage: Stage) -> list[Draft | None]:
    """For each node that `stage` made of `before`, the draft whose work it does, if any."""
    by_callable: dict[int, dict[str, Draft]] = {}
    for draft in before:
        by_callable.setdefault(id(draft.node.callable), {})[draft.node.name] = draft
    heirs: list[Draft | None] = []
    for node in after:
        kept = by_callable.get(id(node.callable), {})
        heirs.append(kept.get(node.name) or next(iter(kept.values()), None))
    continued = set(map(id, heirs))
    wrapped = {draft.node.name: draft for draft in before if id(draft) not in continued}
    new = [node for node, heir in zip(after, heirs, strict=True) if heir is None]
    if wrapped and not _wrapped_in_place(wrapped, new, {node.name for node in after}):
        wrapped = _traced(before, wrapped, stage)
    return [heir or wrapped.get(node.name) for node, heir in zip(after, heirs, strict=True)]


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


def _traced(before: list[Draft], wrapped: dict[str, Draft], stage: Stage) -> dict[str, Draft]:
    """Run the stage once more, with a phantom input on each node: a wrapper passes inputs on.

    Those nodes are thrown away, so no decorator meets a phantom while a plan runs.
    """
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
