"""Dependency order, for graphs of any depth."""

from collections.abc import Callable, Iterable, Sequence


class Cycle(Exception):
    """The names of a loop, each needing the next, with the first repeated at the end."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(" -> ".join(names))


def dependency_order(
    wanted: Iterable[str], depends_on: Callable[[str], Sequence[str]]
) -> dict[str, Sequence[str]]:
    """Map everything that `wanted` leads to, dependencies first, to what it depends on.

    The walk is depth first, so a value is used soon after it is made and can be dropped early.
    """
    ordered: dict[str, Sequence[str]] = {}
    path: dict[str, Sequence[str]] = {}
    unvisited = [iter(wanted)]
    while unvisited:
        for name in unvisited[-1]:
            if name in ordered:
                continue
            if name in path:
                names = list(path)
                raise Cycle([*names[names.index(name) :], name])
            path[name] = dependencies = depends_on(name)
            unvisited.append(iter(dependencies))
            break
        else:
            unvisited.pop()
            if path:
                name, dependencies = path.popitem()
                ordered[name] = dependencies
    return ordered
