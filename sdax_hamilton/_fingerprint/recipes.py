"""What some values were made from, kept in enough detail to say later what has changed."""

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from sdax_hamilton._fingerprint.bindings import Bindings, are_bound
from sdax_hamilton._fingerprint.contents import Variable, is_same
from sdax_hamilton._fingerprint.lookups import code_of
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader, reads_files
from sdax_hamilton._graph.model import Node


class Standing(NamedTuple):
    """How the data in some recipes stood at one moment."""

    changed: Mapping[Part, Part]
    """For each part that had been changed in place since it was read, what it had become."""
    files: Mapping[Part, dict[str, bytes]]
    """For each part whose files count, what was in them."""


class Recipes:
    """The parts of some nodes, and of the values that they are given, as they are now.

    Most recipes are never compared with anything, and to disassemble a function takes far longer
    than to call it. But code cannot change in place, so a node's own is only kept, and is read when
    it is asked for. What it may reach is read at once.
    """

    def __init__(
        self, nodes: Collection[Node], given: Mapping[str, Any], with_files: Collection[str]
    ) -> None:
        """`with_files` has the names of the given values whose files count."""
        self._nodes = {node.name: node for node in nodes}
        self._reader = reader = Reader(by_identity=True, is_watching=True)
        self._roots: dict[str, Part] = {}
        self._set_aside: dict[str, Node] = {}
        self._parts: set[Part] = set()
        self._mutable: list[Part] = []
        self._with_files: list[Part] = []
        self._changed: dict[Part, Part] = {}
        self._has_new_code = False
        # Those that read files go first, so that they get the parts that they share with others.
        for node in sorted(nodes, key=reads_files, reverse=True):
            parts = reader.set_aside(node, self._parts)
            if parts is None:
                parts = reader.node_parts(node, self._parts)
                self._roots[node.name] = parts[0]
            else:
                self._set_aside[node.name] = node
            self._add(parts, reads_files(node))
        for name, value in given.items():
            parts = reader.value_parts(value, f"`{name}`", self._parts)
            self._roots[name] = parts[0]
            self._add(parts, name in with_files)
        self._functions = [node.function for node in self._set_aside.values()]
        self._codes = list(map(code_of, self._functions))
        self._bindings = Bindings(self._parts, nodes)

    def root(self, name: str) -> Part:
        """The first part of a node or of a given value."""
        if name not in self._roots:
            node = self._set_aside[name]
            self._roots[name], *met_late = self._reader.node_parts(node, self._parts)
            for part in met_late:
                if part.subject is not node.function:
                    part.content = b""  # Nobody knows what it was, so it is equal to nothing.
        return self._roots[name]

    def standing(self) -> Standing:
        """How the data stands now. Only what may have changed is read again."""
        for part in self._mutable:
            if not self._changed.get(part, part).is_surely_unchanged():
                again = part.read_again()
                again.watch()
                self._changed = {**self._changed, part: again}
                self._has_new_code |= again.followed != part.followed
        changed = self._changed
        with_files = ((part, changed.get(part, part)) for part in self._with_files)
        files = {part: now.files_now() for part, now in with_files if now.paths}
        return Standing(changed, files)

    def are_current(self) -> bool:
        """Whether new recipes would differ only in their `standing`. It reads nothing."""
        has_same_code = all(map(operator.is_, map(code_of, self._functions), self._codes))
        return has_same_code and not self._has_new_code and self._bindings.hold()

    def has(self, node: Node) -> bool:
        """Whether it is the very node that was read under its name."""
        return self._nodes.get(node.name) is node

    def are_untouched(self, then: Standing) -> bool:
        """True only if to read the nodes now would show that nothing has changed since then.

        It is stricter and slower than `are_current`, but still disassembles nothing.
        """
        try:
            return (
                not self._has_new_code
                and self._reader.are_as_set_aside()
                and all(_is_untouched(part, then) for part in self._parts)
            )
        except Exception:  # A metaclass or an import has run code that failed.
            return False

    def _add(self, parts: Iterable[Part], with_files: bool) -> None:
        for part in parts:
            if part.mutables:
                if part.checksum is None:  # It is no definition.
                    part.watch()
                self._mutable.append(part)
            if with_files and (part.paths or part.mutables):
                self._with_files.append(part)


def _is_untouched(part: Part, then: Standing) -> bool:
    stood = then.changed.get(part, part)
    if not stood.is_surely_unchanged() or (
        part in then.files and then.files[part] != stood.files_now()
    ):
        return False
    if type(part.subject) is Variable:
        return all(are_bound([get], [found]) for get, found in part.lookups)
    if not part.lookups:  # It is no definition, unless it is one that could not be read.
        return part.source is not None or not part.held
    assert part.source
    return is_same(part.contents, part.source.definitions.contents(part.subject))


def value_of(part: Part) -> object:
    """What a variable or a given value holds; `None` for the other kinds of part."""
    if type(part.subject) is Variable:
        return part.subject.value
    return part.subject if part.is_value else None
