"""Takes the fingerprints that a workspace goes by.

A node that appends to a global list, or writes to the file that an input names, changes its own
fingerprint. If that counted, it would be stale after every call. So a `Ledger` looks again when a
call has ended, and from then on reads what the call left behind as what was there before it.
"""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, combine
from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.files import stamp
from sdax_hamilton._fingerprint.parts import Part, joined
from sdax_hamilton._fingerprint.reader import label_of, reads_files
from sdax_hamilton._graph.borrowing import PLAIN_VALUES
from sdax_hamilton._graph.model import Node


class Content(NamedTuple):
    """What a value was when it was made."""

    digest: bytes
    paths: Sequence[str]
    """Each `Path` in it."""
    existing: Sequence[str]
    """Those of them at which there was something."""
    unreadable: Sequence[object]
    classes: Sequence[type]
    """The user's own classes that it uses."""

    @property
    def has_iterator(self) -> bool:
        """Whether reading a part of the value may use that part up, without our seeing it."""
        return any(isinstance(each, Iterator | AsyncIterator) for each in self.unreadable)


class Given(NamedTuple):
    """What an input, a config value or an item is."""

    bare: Fingerprint
    with_files: Fingerprint
    classes: Sequence[type]

    def of(self, with_files: bool) -> Fingerprint:
        """A resource and a saver go by the names of their files alone."""
        return self.with_files if with_files else self.bare


class Ledger:
    """What the calls so far have changed, in variables and in files."""

    def __init__(self) -> None:
        self.variables: dict[tuple[str, bytes], tuple[Variable, Part]] = {}
        """By a variable's label and its content after a call: it then, and its part before."""
        self.files: dict[str, tuple[bytes | None, int]] = {}
        """What was last seen at each path, and how many times someone else has changed that."""


class Reading:
    """The code, the inputs and the files as they stand at the start of one call."""

    def __init__(self, ledger: Ledger, resources: Mapping[str, object]) -> None:
        self._ledger = ledger
        self._resources = {id(value): (name, value) for name, value in resources.items()}
        self._code = Reader(by_identity=True)
        self._values = Reader(by_identity=True, substitute=self._name_if_resource)
        self._recipes: dict[Node, Fingerprint] = {}
        self._variables: dict[Part, bytes] = {}
        """Each variable that was read, with the content that it really has."""
        self._with_variables: list[Node] = []
        self._files: dict[str, int] = {}

    def recipe(self, node: Node) -> Fingerprint:
        """All the code that makes the node's value, and releases it."""
        recipe = self._recipes.get(node)
        if recipe is None:
            parts = _parts_of(self._code, node)
            if variables := [part for part in parts if type(part.subject) is Variable]:
                self._with_variables.append(node)
                for part in variables:
                    self._undo_calls(part)
            recipe = self._recipes[node] = self._join(parts, reads_files(node), node)
        return recipe

    def given(self, value: object, label: str, *, strings: bool) -> Given:
        """With `strings`, a string in it may name a file, as a `Path` always may."""
        parts = self._values.value_parts(value, label, files=strings)
        for part in parts:
            if type(part.subject) is Variable:
                self._undo_calls(part)
        bare = self._join(parts, False)
        has_paths = any(part.paths for part in parts)
        return Given(bare, self._join(parts, True) if has_paths else bare, _classes(parts[0]))

    def content(self, value: object) -> Content:
        """What a change in place would change. The code of its classes is no part of that."""
        root, *others = self._values.value_parts(value, "", files=False)
        closures = [
            part.content
            for part in others
            if type(part.subject) is Variable and part.subject.kind == "variable"
        ]
        paths = sorted(root.paths)
        return Content(
            combine(root.content, closures),
            paths,
            [path for path in paths if os.path.exists(path)],
            root.held,
            _classes(root),
        )

    def files(self, paths: Iterable[str]) -> tuple[int, ...]:
        """How many times each has been changed by anyone but a call."""
        return tuple(map(self._changes_to, paths))

    def resources(self) -> list[object]:
        """Those that are held."""
        return [value for _, value in self._resources.values()]

    def resource_name(self, value: object) -> str | None:
        """That of the resource which this very object is. Python shares plain values freely."""
        found = None if type(value) in PLAIN_VALUES else self._resources.get(id(value))
        return found[0] if found else None

    def add_resource(self, name: str, value: object) -> None:
        """A value that holds this one counts it by name, since a resource changes as it is used."""
        self._resources[id(value)] = name, value

    def drop_resource(self, value: object) -> None:
        """It has been released."""
        self._resources.pop(id(value), None)

    def close(self) -> None:
        """The call has ended, so whatever has changed since this was made is its doing."""
        for path, changes in self._files.items():
            self._ledger.files[path] = _stamp(path), changes
        before = {_place(part.subject): part for part in self._variables}
        reader = Reader(by_identity=True)
        for after in {part for node in self._with_variables for part in _parts_of(reader, node)}:
            part = before.get(_place(after.subject)) if type(after.subject) is Variable else None
            if part and after.content != self._variables[part]:
                self._ledger.variables.pop((part.label, self._variables[part]), None)
                self._ledger.variables[part.label, after.content] = after.subject, part

    def _name_if_resource(self, value: object) -> object:
        found = self._resources.get(id(value))
        return f"resource {found[0]}" if found else value

    def _undo_calls(self, part: Part) -> None:
        if part in self._variables:
            return
        self._variables[part] = part.content
        if found := self._ledger.variables.get((part.label, part.content)):
            left, before = found
            # A module that is run again has new variables, but may import the same object.
            is_imported = left.value is part.subject.value and left.value.__hash__ is None
            if left.holder is part.subject.holder or is_imported:
                known = {each.label for each in before.followed or ()}
                part.followed = [each for each in part.followed or () if each.label in known]
                part.content, part.paths, part.held = before.content, before.paths, before.held

    def _join(self, parts: list[Part], with_files: bool, node: Node | None = None) -> Fingerprint:
        main = node and _unwrapped(node.function)
        named: dict[str, bytes] = {}
        for part in parts:
            label = label_of(part, main)
            named[label] = combine(named[label], part.content) if label in named else part.content
        digest = joined(parts, False)
        if with_files and (paths := sorted({path for part in parts for path in part.paths})):
            changes = self.files(paths)
            named.update((f"file `{p}`", combine(n)) for p, n in zip(paths, changes, strict=True))
            digest = combine(digest, changes)
        return Fingerprint(digest, named, held=tuple([h for part in parts for h in part.held]))

    def _changes_to(self, path: str) -> int:
        changes = self._files.get(path)
        if changes is None:
            now = _stamp(path)
            then, changes = self._ledger.files.get(path, (now, 0))
            changes += now != then
            self._ledger.files[path], self._files[path] = (now, changes), changes
        return changes


def _parts_of(reader: Reader, node: Node) -> list[Part]:
    if node.cleanup is None or node.cleanup.shutdown is None:
        return reader.node_parts(node)
    # A resource is released by the shutdown that it was acquired with, so an edit to that counts.
    (own, *parts), label = reader.node_parts(node), f"the shutdown of `{node.label}`"
    shutdown = reader.value_parts(node.cleanup.shutdown, label, files=False)
    both = Part("", None, b"", followed=[own, shutdown[0]])
    return list(dict.fromkeys([both, own, *parts, *shutdown]))


def _classes(part: Part) -> list[type]:
    return [each for each in part.definitions if isinstance(each, type)]


def _unwrapped(function: Any) -> object:
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function


def _place(variable: Variable) -> tuple[int, str, str]:
    return id(variable.holder), variable.kind, variable.name


def _stamp(path: str) -> bytes | None:
    with suppress(Unreadable):
        return stamp(path)
    return None
