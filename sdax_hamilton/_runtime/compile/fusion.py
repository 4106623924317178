"""Groups units that could not overlap anyway, so that they make one SDAX job.

No unit starts later for being grouped, and the work is linear in the number of edges.
"""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(slots=True, eq=False, repr=False)
class Group:
    """Units that run one after another, once the groups `after` have finished."""

    names: list[str]
    after: set["Group"]
    position: int = 0


def fuse(
    depends: Mapping[str, Sequence[str]], suspending: Collection[str], retrying: Container[str]
) -> list[Group]:
    """Group the units, which are in dependency order, as the result is.

    `suspending` units may wait. `retrying` ones stay alone, as SDAX retries a whole task.
    """
    if not suspending:
        return [Group(list(depends), set())] if depends else []
    chains = _join_chains(_group_inline_units(depends, suspending), retrying)
    return _join_siblings(chains, suspending)


def _group_inline_units(
    depends: Mapping[str, Sequence[str]], suspending: Container[str]
) -> list[Group]:
    """Put together inline units that wait for, and are awaited by, the same suspending units."""
    dependents: dict[str, list[str]] = {name: [] for name in reversed(list(depends))}
    for name, dependencies in depends.items():
        for dependency in dependencies:
            dependents[dependency].append(name)
    upstream = _frontiers(depends, suspending)
    downstream = _frontiers(dependents, suspending)

    # A frontier's number only grows along an edge, so this key sorts groups by dependency.
    groups: dict[tuple[int, int], Group] = {}
    group_of: dict[str, Group] = {}
    for name, dependencies in depends.items():
        key = (upstream[name], -downstream[name])
        group = group_of[name] = groups.get(key) or groups.setdefault(key, Group([], set()))
        group.names.append(name)
        group.after.update(map(group_of.__getitem__, dependencies))
        group.after.discard(group)
    return [groups[key] for key in sorted(groups)]


def _frontiers(edges: Mapping[str, Iterable[str]], suspending: Container[str]) -> dict[str, int]:
    """Number the units so that equal numbers mean the same suspending units along `edges`.

    The sets themselves could be as large as the graph, so each gets a number instead, and
    `parts[n]` holds the numbers that set n was merged from. Zero is the empty set.
    """
    frontier: dict[str, int] = {}
    parts: list[frozenset[int]] = [frozenset()]
    merges: dict[frozenset[int], int] = {}
    for name, neighbours in edges.items():
        met = frozenset(map(frontier.__getitem__, neighbours)) - {0}
        latest = max(met, default=0)
        if name in suspending:
            frontier[name] = len(parts)
            parts.append(met)
        elif met - {latest} <= parts[latest]:
            frontier[name] = latest
        else:
            frontier[name] = merges.setdefault(met, len(parts))
            if frontier[name] == len(parts):
                parts.append(met)
    return frontier


def _join_chains(groups: list[Group], retrying: Container[str]) -> list[Group]:
    """Append each group to its only predecessor, if it is that one's only successor."""
    for position, group in enumerate(groups):
        group.position = position
    successors = dict.fromkeys(groups, 0)
    for group in reversed(groups):
        if len(group.after) > 1:
            # Drop the edges that the latest predecessor implies, such as those to a shared pool.
            implied = max(group.after, key=lambda before: before.position).after
            group.after = group.after - implied
        for before in group.after:
            successors[before] += 1

    chain_of: dict[Group, Group] = {}
    chains: list[Group] = []
    for group in groups:
        before = next(iter(group.after), group)
        if (
            len(group.after) == 1 == successors[before]
            and group.names[0] not in retrying
            and before.names[0] not in retrying
        ):
            chain_of[group] = chain_of[before]
            chain_of[group].names.extend(group.names)
        else:
            chain_of[group] = group
            group.after = {chain_of[each] for each in group.after}
            group.position = len(chains)
            chains.append(group)
    return chains


def _join_siblings(groups: list[Group], suspending: Container[str]) -> list[Group]:
    """Put together lone inline units that wait for the same groups.

    Their tasks would run back to back, ahead of whatever any of them lets start.
    """
    joined: list[Group] = []
    group_of: dict[Group, Group] = {}
    waves: dict[frozenset[Group], Group] = {}
    for group in groups:
        group.after = {group_of[each] for each in group.after}
        is_lone = len(group.names) == 1 and group.names[0] not in suspending
        group_of[group] = waves.setdefault(frozenset(group.after), group) if is_lone else group
        if group_of[group] is group:
            group.position = len(joined)
            joined.append(group)
        else:
            group_of[group].names.extend(group.names)
    return joined
