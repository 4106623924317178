"""Puts off a transaction on a shared connection until there is something to do in it.

An item or a borrower has a connection alone from the moment it makes a resource from it. If that
were as soon as possible, an item that fetches and then writes would hold the connection all through
its fetch, and one slow answer would hold up every other item's write.
"""

from collections.abc import Collection, Mapping, Sequence

from sdax_hamilton._graph.connections import Exclusive, roots_of, taken_by
from sdax_hamilton._graph.levels import FanOut, Level


def with_late_transactions(
    level: Level, exclusive: Mapping[str, Exclusive], from_outside: Collection[str]
) -> Mapping[str, Sequence[str]]:
    """The level's `depends`, in which each such resource also waits for what all its users do.

    Work that touches a connection is never waited for, nor what comes after that. It may be a read
    that belongs inside the transaction. Leaving it out also rules out any cycle.
    """
    shared = set(roots_of([name for name in from_outside if name in exclusive], exclusive))
    transactions = {
        name
        for name in (level.resources if shared else ())
        if name in exclusive and not shared.isdisjoint(roots_of([name], exclusive))
    }
    if not transactions:
        return level.depends

    free: dict[str, Sequence[str]] = {}  # The units that have nothing to do with a connection.
    for name, unit in level.units.items():
        node, shares = (unit.source, unit.shares) if isinstance(unit, FanOut) else (unit, ())
        touches = taken_by(node, exclusive) or any(each in exclusive for each in (name, *shares))
        if not touches and all(source in free for source in level.depends[name]):
            free[name] = level.depends[name]

    # Users come first in this order, so a repository passes on to its transaction what it learnt.
    wanted_by_all: dict[str, set[str]] = {}
    for name in reversed([name for name in level.units if name not in free]):
        sources = level.depends[name]
        wanted = {source for source in sources if source in free} | wanted_by_all.get(name, set())
        for source in transactions.intersection(sources):
            wanted_by_all[source] = wanted_by_all.get(source, wanted) & wanted

    return free | {
        name: list(dict.fromkeys([*sources, *sorted(wanted_by_all.get(name, ()))]))
        for name, sources in level.depends.items()
        if name not in free
    }
