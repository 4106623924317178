"""Takes the fingerprints that a workspace goes by.

A node that appends to a global list, or writes to the file that an input names, changes its own
fingerprint. If that counted, it would be stale after every call. So a `Ledger` looks again when a
call has ended, and from then on reads what the call left behind as what was there before it.
"""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, combine
from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.digests import ATOMS
from sdax_hamilton._fingerprint.effects import Effects
from sdax_hamilton._fingerprint.files import stamp
from sdax_hamilton._fingerprint.parts import Part, joined
from sdax_hamilton._fingerprint.reader import innermost, label_of, reads_files
from sdax_hamilton._fingerprint.uses import Effect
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
    may_hold_resource: bool
    """Whether it has one inside it, or something that cannot be read."""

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


class _Left(NamedTuple):
    variable: Variable
    content: bytes
    original: Part
    """The variable before any call had changed it."""


class Ledger:
    """What the calls so far have changed, in variables and in files."""

    def __init__(self) -> None:
        self.variables: dict[object, _Left] = {}
        """How the last call left each variable, by each of its `_keys`."""
        self.files: dict[str, tuple[bytes | None, int]] = {}
        """What was last seen at each path, and how many times someone else has changed that."""


class Reading:
    """The code, the inputs and the files as they stand at the start of one call."""

    def __init__(
        self, ledger: Ledger, resources: Mapping[str, object], makers: Sequence[Node]
    ) -> None:
        """`makers` are the nodes of resources, whose code may have run between two calls."""
        self._makers = makers
        self._ledger = ledger
        self._resources = {id(value): (name, value) for name, value in resources.items()}
        self._code = Reader(by_identity=True)
        self._values = Reader(by_identity=True, substitute=self._name_if_resource)
        self._recipes: dict[Node, Fingerprint] = {}
        self._variables: set[Part] = set()
        self._with_variables: list[Node] = []
        """Enough nodes to reach all of those."""
        self._variables_of_values: set[Part] = set()
        self._has_met_resource = False
        self._files: dict[str, int] = {}

    def recipe(self, node: Node) -> Fingerprint:
        """All the code that makes the node's value, and releases it."""
        recipe = self._recipes.get(node)
        if recipe is None:
            parts = _parts_of(self._code, node)
            if self._undo_calls(parts, self._variables):
                self._with_variables.append(node)
            bare = _join(parts, innermost(node.function))
            recipe = self._with_files(bare, parts) if reads_files(node) else bare
            self._recipes[node] = recipe
        return recipe

    def given(self, value: object, label: str, *, strings: bool | Literal["likely"]) -> Given:
        """With `strings`, a string in it may name a file, as a `Path` always may."""
        is_never_a_path = type(value) in ATOMS and type(value) is not str
        parts = self._values.value_parts(value, label, files=False if is_never_a_path else strings)
        self._undo_calls(parts, self._variables_of_values)
        bare = _join(parts)
        return Given(bare, self._with_files(bare, parts), _classes(parts[0]))

    def content(self, value: object) -> Content:
        """What a change in place would change. The code of its classes is no part of that."""
        self._has_met_resource = False
        root, *others = self._values.value_parts(value, "", files=False)
        closures = [
            part
            for part in others
            if type(part.subject) is Variable and part.subject.kind == "variable"
        ]
        # Tuples, as most are empty, and a fan-out keeps one of these for each node of each item.
        paths = tuple(sorted(root.paths))
        return Content(
            combine(root.content, [part.content for part in closures]),
            paths,
            tuple(filter(os.path.exists, paths)),
            tuple(root.held),
            _classes(root),
            bool(self._has_met_resource or root.held)
            or any(part.held or id(part.subject.value) in self._resources for part in closures),
        )

    def classes(self, node: Node, arguments: Sequence[object]) -> list[type]:
        """The user's classes that the node's code or its arguments lead to."""
        parts = [
            *_parts_of(self._code, node),
            *self._values.value_parts(arguments, "", files=False),
        ]
        return [part.subject for part in parts if isinstance(part.subject, type)]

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
        before = {_keys(part.subject)[0]: part for part in self._variables}
        reader, variables = Reader(by_identity=True), {}
        for after in {part for node in self._with_variables for part in _parts_of(reader, node)}:
            keys = _keys(after.subject) if type(after.subject) is Variable else [None]
            if original := before.get(keys[0]):
                variables.update(dict.fromkeys(keys, _Left(after.subject, after.content, original)))
        self._ledger.variables = variables

    def _name_if_resource(self, value: object) -> object:
        found = self._resources.get(id(value))
        self._has_met_resource |= found is not None
        return f"resource {found[0]}" if found else value

    def _undo_calls(self, parts: Iterable[Part], done: set[Part]) -> bool:
        """Give each variable the content that it had before any call. Say if any was not `done`."""
        new = [part for part in parts if type(part.subject) is Variable and part not in done]
        for part in new:
            done.add(part)
            left = next(filter(None, map(self._ledger.variables.get, _keys(part.subject))), None)
            if not left or left.original.content == part.content:
                continue
            if left.content == part.content or self._is_a_resources_doing(left.variable, part):
                original = left.original
                known = {each.label for each in original.followed or ()}
                part.followed = [each for each in part.followed or () if each.label in known]
                part.content, part.paths, part.held = (
                    original.content,
                    original.paths,
                    original.held,
                )
        return bool(new)

    def _is_a_resources_doing(self, then: Variable, now: Part) -> bool:
        """Nobody saw who changed it, so this goes by what their code plainly does."""
        effect = self._effects.on_variable(now.subject)
        is_same = then.value is now.subject.value
        return Effect.REBINDS in effect or (is_same and Effect.CHANGES in effect)

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self._makers, Reader(by_identity=True))

    def _with_files(self, bare: Fingerprint, parts: list[Part]) -> Fingerprint:
        # The ledger has one stamp for a path, so a likely file counts as any other path does.
        if not (found := {str(path) for part in parts for path in part.paths}):
            return bare
        changes = self.files(paths := sorted(found))
        files = {f"file `{path}`": combine(n) for path, n in zip(paths, changes, strict=True)}
        return Fingerprint(combine(bare.digest, changes), {**bare.parts, **files}, held=bare.held)

    def _changes_to(self, path: str) -> int:
        changes = self._files.get(path)
        if changes is None:
            now = _stamp(path)
            then, changes = self._ledger.files.get(path, (now, 0))
            changes += now != then
            self._ledger.files[path], self._files[path] = (now, changes), changes
        return changes


def _join(parts: list[Part], main: object = None) -> Fingerprint:
    named: dict[str, bytes] = {}
    held: list[object] = []
    for part in parts:
        label = label_of(part, main)
        named[label] = combine(named[label], part.content) if label in named else part.content
        held += part.held
    # Most items of a fan-out are plain data, which is one part that refers to no other.
    digest = joined(parts, False) if parts[0].followed else parts[0].content
    return Fingerprint(digest, named, held=tuple(held))


def _parts_of(reader: Reader, node: Node) -> list[Part]:
    if node.cleanup is None or node.cleanup.shutdown is None:
        return reader.node_parts(node)
    # A resource is released by the shutdown that it was acquired with, so an edit to that counts.
    (own, *parts), label = reader.node_parts(node), f"the shutdown of `{node.label}`"
    shutdown = reader.value_parts(node.cleanup.shutdown, label, files=False)
    both = Part("", None, b"", followed=[own, shutdown[0]])
    return list(dict.fromkeys([both, own, *parts, *shutdown]))


def _classes(part: Part) -> tuple[type, ...]:
    return tuple([each for each in part.definitions if isinstance(each, type)])


def _keys(variable: Variable) -> list[object]:
    """Its place; and its object, since a module that is run again may import the same one."""
    place = id(variable.holder), variable.kind, variable.name
    return (
        [place] if type(variable.value) in ATOMS else [place, (id(variable.value), variable.name)]
    )


def _stamp(path: str) -> bytes | None:
    with suppress(Unreadable):
        return stamp(path)
    return None
