"""Decides which fan-outs take their items one at a time, and says where that may surprise."""

import inspect
from collections.abc import Iterator

from sdax_hamilton._graph.connections import roots_of, taken_by
from sdax_hamilton._graph.levels import FanOut, Level
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._graph.yields import yields_inside_a_block
from sdax_hamilton._wording import listing


def is_inline(unit: Node | FanOut) -> bool:
    """Whether all of its code is sync, and runs on the loop's thread."""
    if isinstance(unit, FanOut):
        source = unit.source
        is_async_generator = inspect.isasyncgenfunction(inspect.unwrap(source.function))
        return not is_async_generator and all(map(is_inline, (source, *unit.body.units.values())))
    has_async_release = unit.cleanup is not None and unit.cleanup.is_async
    return not (unit.is_async or unit.policy.executor or has_async_release)


def source_guards_items(fan_out: FanOut) -> bool:
    """Whether each item must end, or have its failure raised, inside a block of the source's."""
    may_overlap = (fan_out.source.policy.concurrency or 1) > 1 and not is_inline(fan_out)
    return not may_overlap and yields_inside_a_block(fan_out.source.function)


def lost_overlap(selection: Selection, level: Level) -> Iterator[str]:
    """A warning for each fan-out whose waiting nodes will not overlap as their author expects."""
    for unit in level.units.values() if selection.nesting else ():
        if isinstance(unit, FanOut):
            if unit.source.policy.concurrency != 1:
                yield from _warnings(selection, unit)
            yield from lost_overlap(selection, unit.body)


def _warnings(selection: Selection, fan_out: FanOut) -> Iterator[str]:
    source = fan_out.source
    waiting = [unit for unit in fan_out.body.units.values() if not is_inline(unit)]
    if waiting and source_guards_items(fan_out):
        yield (
            f"The items of {source.label!r} run one at a time, because it yields inside a `with` "
            "or a `try`/`finally`. To overlap them, make that block a resource. If they do not "
            f"need it, give {source.label!r} @execution(concurrency=N)."
        )
        return
    serialised: dict[str, list[str]] = {}
    for node in waiting:
        if isinstance(node, Node) and node.policy.concurrency != 1:
            for root in roots_of(taken_by(node, selection.exclusive), selection.exclusive):
                if source.name not in selection.nesting.get(root, ()):
                    serialised.setdefault(root, []).append(node.label)
    for root, labels in serialised.items():
        label = selection.nodes[root].label if root in selection.nodes else root
        yield (
            f"The items of {source.label!r} take turns at {listing(labels)}, because they share "
            f"the connection {label!r}. To overlap them, give each item a connection from a pool, "
            "or move the query to a node of its own. If one at a time is what you want, give "
            f"{source.label!r} @execution(concurrency=1)."
        )
