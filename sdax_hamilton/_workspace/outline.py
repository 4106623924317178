"""Tells whether a graph would come out the same if it were built again.

Each call of a workspace goes by the sources as they now stand, and to take them through Hamilton's
decorators costs several times as much as the rest of a call that has nothing to do. But a graph
does not depend on what its functions do, only on their *outline*:

- which functions there are, in each namespace that it was built from;
- each function's parameters, annotations, policies and shutdowns;
- all that Hamilton's decorators hold, and the config, whose content they may read.

Anything that differs, or cannot be compared, counts as a change, which only costs a build. And
`@resolve` or a decorator of the user's may look at anything, so with one there is no outline.
"""

import operator
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, Self

from sdax_hamilton._fingerprint import Fingerprint, Reader
from sdax_hamilton._graph.model import Function, Graph
from sdax_hamilton._hamilton.discovery import functions_among
from sdax_hamilton._hamilton.signatures import annotations_of, globals_of, layers, resolve_hint
from sdax_hamilton.declarations import HAMILTON_STAGES, latest_shutdown_for

_STAGES = frozenset(HAMILTON_STAGES)
_KNOWN = ("hamilton.function_modifiers.", "sdax_hamilton.")


class Outline:
    """That of the sources of a graph, taken just after it was built."""

    def __init__(self, sources: Sequence[Any], graph: Graph) -> None:
        self.graph = graph
        # Those that the graph was built from may lie in other modules, as a subdag's do.
        self._origins = list({id(n.origin): n.origin for n in graph.nodes.values()}.values())
        self._then: _Look | None = None
        with suppress(Exception):
            self._then = _Look(sources, self._origins, graph).read_in_full()

    def still_fits(self, sources: Sequence[Any]) -> bool:
        """Whether these sources would give the same graph. What is quickest to see comes first."""
        then = self._then
        if then is None or not _are_the_same(then.sources, sources):
            return False
        with suppress(Exception):  # An annotation may hold anything, such as an array.
            now = _Look(sources, self._origins, self.graph)
            return (
                _are_the_same(then.defined, now.defined)
                and _are_the_same(then.declarations, now.declarations)
                and then.hints == now.hints
                and then.decorators.digest == now.decorators.digest
            )
        return False


class _Look:
    """The outline at one moment. Each part is read when it is first asked for."""

    def __init__(self, sources: Sequence[Any], origins: Sequence[Any], graph: Graph) -> None:
        self.sources = sources
        self._config = graph.config
        modules = [each for each in sources if isinstance(each, ModuleType)]
        named = [each for each in (*sources, *origins) if callable(each)]
        namespaces = {id(each): each for each in (*map(vars, modules), *map(globals_of, named))}
        self.defined = [f for each in namespaces.values() for f in functions_among(each)]
        """Unlike `functions`, these lack any of the graph's that has been deleted since."""
        self.functions: list[Function] = list({id(f): f for f in (*named, *self.defined)}.values())

    def read_in_full(self) -> Self | None:
        """`None` if the graph may depend on more than this."""
        for stage, decorator in self._stages():
            if stage == "dynamic" or not type(decorator).__module__.startswith(_KNOWN):
                return None
        _ = self.declarations, self.hints, self.decorators
        return self

    @cached_property
    def declarations(self) -> list[object]:
        """What `%autoreload`, or a decorator that is applied later, changes in a function."""
        found: list[object] = []
        for function in self.functions:
            for layer in layers(function):
                found += (latest_shutdown_for(layer), *getattr(layer, "__dict__", {}).values())
                if type(layer) is FunctionType:
                    found += (
                        layer.__name__,
                        layer.__code__,
                        layer.__defaults__,
                        layer.__kwdefaults__,
                    )
        return found

    @cached_property
    def hints(self) -> list[object]:
        """The annotations, with what the postponed ones now stand for."""
        resolved: dict[tuple[int, int], object] = {}

        def hints_of(function: Function) -> Iterator[object]:
            # A helper's may name what exists only for a type checker.
            with suppress(TypeError):
                for name, annotation in annotations_of(function).items():
                    if type(annotation) is not type:
                        key = id(globals_of(function)), id(annotation)
                        if key not in resolved:
                            resolved[key] = resolve_hint(function, name, annotation)
                        annotation = resolved[key]
                    yield annotation

        return [hint for function in self.functions for hint in hints_of(function)]

    @cached_property
    def decorators(self) -> Fingerprint:
        """Their content, with the user's functions and modules that they hold."""
        decorators = [decorator for _, decorator in self._stages()]
        return Reader(by_identity=True).value(decorators and [decorators, dict(self._config)])

    def _stages(self) -> Iterator[tuple[str, object]]:
        for function in self.functions:
            for name, stage in getattr(function, "__dict__", {}).items():
                if name in _STAGES:
                    yield from ((name, decorator) for decorator in stage)


def _are_the_same(then: Sequence[object], now: Sequence[object]) -> bool:
    return len(then) == len(now) and all(map(operator.is_, then, now))
