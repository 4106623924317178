"""What some values were made from, kept in enough detail to say later what has changed."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.contents import UNSET, Variable
from sdax_hamilton._fingerprint.definitions import defaults_of
from sdax_hamilton._fingerprint.digests import ATOMS
from sdax_hamilton._fingerprint.effects import Effects
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader, reads_files
from sdax_hamilton._fingerprint.uses import Effect
from sdax_hamilton._graph.model import Node

_NEVER_CHANGED_IN_PLACE = {*ATOMS, FunctionType, ModuleType, type, type(UNSET)}


class Recipes:
    """The parts of some nodes, and of the values that they are given, as they stand now.

    Make it before the nodes run, and call `settle` when they have.
    """

    def __init__(
        self, nodes: Iterable[Node], given: Mapping[str, Any], users: Iterable[Node]
    ) -> None:
        """`users` are the nodes that take what is `given`."""
        self._nodes = list(nodes)
        self._reader = reader = Reader(by_identity=True)
        self.roots: dict[str, Part] = {}
        self.settled: dict[Part, Part] = {}
        """For each part that the nodes changed in place as they ran, what it became."""
        self.files: dict[Part, dict[str, bytes]] = {}
        """For each part whose files count, what was in them when the nodes had run."""
        self.is_settled = False
        self._parts: set[Part] = set()
        self._with_files: list[Part] = []
        # Those that read files go first, so that they get the parts that they share with others.
        for node in sorted(self._nodes, key=reads_files, reverse=True):
            self._add(node.name, reader.node_parts(node, self._parts), reads_files(node))
        read = {need.source for node in users if reads_files(node) for need in node.needs}
        for name, value in given.items():
            self._add(name, reader.value_parts(value, f"`{name}`", self._parts), name in read)

    def settle(self) -> None:
        """Accept what has been changed in place, in objects and files, since this was made."""
        for part in list(self._parts):
            if type(value_of(part)) not in _NEVER_CHANGED_IN_PLACE:
                again = part.read_again()
                if again.content != part.content:
                    self.settled[part] = again
        self.files = {part: part.files for part in self._with_files}
        self.is_settled = True

    def forget_files(self) -> None:
        """In place of `settle`, if this was made late: only their times can tell of a change."""
        self.files = {part: {} for part in self._with_files}

    def are_bound_as_before(self) -> bool:
        """Whether each name still stands for the same object. It is quick: it reads none."""
        getters, objects = self._bindings
        try:
            return all(map(operator.is_, map(operator.call, getters), objects))
        except ValueError:  # A closure's variable has been deleted.
            return False

    def _add(self, name: str, parts: list[Part], with_files: bool) -> None:
        self.roots[name] = parts[0]
        if with_files:
            self._with_files += (part for part in parts if part.paths)

    @functools.cached_property
    def _bindings(self) -> tuple[list[Callable[[], object]], list[object]]:
        effects = Effects(self._nodes, self._reader)
        found = [
            binding
            for part in self._parts
            if type(part.subject) is not Variable
            or Effect.REBINDS not in effects.on_variable(part.subject)
            for binding in _bindings_of(part)
        ]
        return [getter for getter, _ in found], [value for _, value in found]


def value_of(part: Part) -> object:
    """What a variable or a given value holds; `None` for the other kinds of part."""
    if type(part.subject) is Variable:
        return part.subject.value
    return part.subject if part.is_value else None


def _bindings_of(part: Part) -> Iterator[tuple[Callable[[], object], object]]:
    subject = part.subject
    if part.code:  # `%autoreload` gives new code to old functions.
        yield functools.partial(getattr, subject, "__code__"), part.code
    elif type(subject) is Variable:
        kind, name, holder, value = subject
        if kind == "variable" and value is not UNSET:
            yield functools.partial(getattr, holder, "cell_contents"), value
        elif kind == "global":
            yield functools.partial(holder.get, name, UNSET), value
        elif kind == "attribute" and vars(holder).get(name) is value:
            yield functools.partial(vars(holder).get, name), value
        elif kind == "environment variable":
            yield (lambda: holder.get(name) == value), True
        elif kind == "default":
            yield (lambda: defaults_of(holder).get(name)), value
