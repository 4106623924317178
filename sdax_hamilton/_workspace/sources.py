"""Finds a Driver's modules and functions as they now stand."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Graph
from sdax_hamilton._hamilton.signatures import globals_of

if TYPE_CHECKING:
    from sdax_hamilton._workspace.outline import Outline


class Sources:
    """A Driver's graph, and the way to build it again."""

    def __init__(self, given: Sequence[Any], build: Callable[[Sequence[Any]], Graph]) -> None:
        self.first_graph = build(given)
        self._build = build
        self._followed = [_follow(source) for source in given]
        self._last: Outline | None = None

    def current_graph(self) -> Graph:
        """That of the modules and functions that now go by the same names."""
        from sdax_hamilton._workspace.outline import Outline

        sources = [current() for current in self._followed]
        if not (self._last and self._last.still_fits(sources)):
            self._last = Outline(sources, self._build(sources))
        return self._last.graph

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process has nothing to follow, and must not be sent a notebook's variables.
        return Sources, ((), partial(_only, self.first_graph))


def _only(graph: Graph, _sources: Iterable[object]) -> Graph:
    return graph


def _follow(source: Any) -> Callable[[], Any]:
    """What gives the module or function that now goes by this one's name.

    One that does not go by its own name even now, such as an older version that was set aside or
    a function that was made inside another, is what the user chose, and so stays as it is.
    """
    name = source.__name__
    if isinstance(source, ModuleType):
        is_named = sys.modules.get(name) is source
        return lambda: sys.modules.get(name, source) if is_named else source
    namespace = globals_of(source)
    if namespace.get(name) is not source:
        return lambda: source
    home = namespace.get("__name__", "")
    is_in_module = getattr(sys.modules.get(home), "__dict__", None) is namespace

    def namesake() -> Any:
        module = sys.modules.get(home) if is_in_module else None
        found = getattr(module, "__dict__", namespace).get(name)
        # In a notebook, `total = values["total"]` takes the name, but is no new definition.
        return found if callable(found) and getattr(found, "__name__", None) == name else None

    latest = source

    def current() -> Any:
        nonlocal latest
        latest = namesake() or latest
        return latest

    return current
