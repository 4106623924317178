"""The key of one call: the fingerprints of its node's code and of its arguments."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, combine
from sdax_hamilton._fingerprint.files import found_from
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import plain_digest
from sdax_hamilton._fingerprint.reading import Reading
from sdax_hamilton._graph.borrowing import is_part_of_resource
from sdax_hamilton._graph.caching import SharedArgument, ignored_sources
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.cache.shared import is_worth_remembering, shared_digest
from sdax_hamilton._runtime.cache.unread import Unread
from sdax_hamilton._runtime.resources.origins import Origins
from sdax_hamilton._runtime.run.state import Run


class Counted(NamedTuple):
    """The arguments of a node that are a part of its key."""

    names: tuple[str, ...]
    positions: Sequence[int]
    shared: Mapping[str, SharedArgument]


class Key(NamedTuple):
    """What a call is stored under, and what that was made of."""

    digest: bytes
    code: Fingerprint
    arguments: Sequence[bytes]
    folders: Mapping[str, str]
    """Where each of its resources was acquired, if that may matter. See `_folder_of`."""


class Keys:
    """Makes the keys of one run and its items, for the nodes that have one `ignore`.

    It reads a node's code and globals at its first call, and again only if one of those names is
    given another value. `earlier` has readings from the plan's other runs, and gets this one's.
    """

    def __init__(self, ignore: frozenset[str], earlier: dict[Node, Reading], cache: Path) -> None:
        self.reader = Reader(ignore=ignore, is_watching=True)
        self._ignore = ignore
        self._met: set[Part] = set()
        self._earlier = earlier
        self._cache = cache
        self._readings: dict[Node, Reading] = {}
        self._folders: dict[str, str] = {}

    def of_call(self, run: Run, node: Node, counted: Counted, arguments: Sequence[Any]) -> Key:
        """Raises `Unreadable`."""
        code = self._code_of(node)
        # An unmarked node may write through a wrapper, just as through the resource inside it.
        may_wrap = node.caching is not None and node.caching.is_marked
        self._folders = {}
        digests = [
            self._argument(run, name, arguments[at], False, may_wrap, counted.shared.get(name))
            for name, at in zip(counted.names, counted.positions, strict=True)
        ]
        digest = combine(code.digest, counted.names, digests)
        return Key(digest, code, digests, self._folders)

    def note_resources(self, lender: Run, names: Iterable[str]) -> None:
        """Settle what these count by. A call that needs an unreadable one will say so."""
        for name in names:
            with suppress(Unreadable):
                self._argument(lender, name, lender.values[lender.program.slots[name]])

    def _code_of(self, node: Node) -> Fingerprint:
        reading = self._readings.get(node)
        if reading is None:
            reading = self._earlier.get(node)
            if reading and reading.still_holds(self._met):
                self._readings[node] = reading
            else:
                reading = self._read(node)
        if reading.is_outdated or reading.is_rebound():
            self.reader, self._met = Reader(ignore=self._ignore, is_watching=True), set()
            reading = self._read(node)
        return reading.fingerprint

    def _read(self, node: Node) -> Reading:
        self._earlier.pop(node, None)
        reading = self._readings[node] = Reading(self.reader, node, self._met)
        if reading.may_be_kept:
            self._earlier[node] = reading
        return reading

    def _argument(
        self,
        run: Run,
        name: str,
        value: Any,
        names_only: bool = False,
        may_wrap: bool = True,
        shared: SharedArgument | None = None,
    ) -> bytes:
        if type(value) is Unread:
            if not value.is_read:
                return value.digest
            value = value.value
        selection = run.program.selection
        if name in selection.owners:
            # A stream or a cursor has an owner too, but that says nothing of what it will yield.
            home = run.home_of(name).program.selection
            if is_part_of_resource(name, home.nodes, home.owners):
                return self._resource(run, name)
        if not shared and (digest := plain_digest(value)):
            return digest
        files: Literal["likely", True] = "likely" if name in selection.nodes else True
        label = f"argument `{name}`"
        try:
            if shared and is_worth_remembering(value):
                read = partial(self.reader.value, value, label, files=files)
                return shared_digest(run, shared, value, self.reader, read)
            return self.reader.value(value, label, files=files, names_only=names_only).digest
        except Unreadable:
            held = {id(resource): name for name, resource in _resources_of(run)}
            if not (held and may_wrap):
                raise

        # It may be a wrapper around a resource, as a repository is around a connection.
        def made_from(part: object) -> object:
            return self._resource(run, held[id(part)]) if id(part) in held else part

        reader = Reader(ignore=self._ignore, substitute=made_from)
        return reader.value(value, label, files=files, names_only=names_only).digest

    def _resource(self, run: Run, name: str) -> bytes:
        """A resource, or a part of one, counts by the code and the arguments that made it."""
        run = run.home_of(name)
        known = run.part(Origins).digests
        found, others = known.get((self._ignore, self._cache, name)), self._folders
        if found is None:
            self._folders = {}
            node = run.program.selection.nodes[name]
            made_of: Mapping[str, Any] = (
                run.part(Origins).arguments[name] if node.cleanup else {str(node.projects): None}
            )
            ignored = ignored_sources(node, self._ignore, run.program.selection)
            try:
                code = self._code_of(node).digest
                arguments = [
                    (source, self._argument(run, source, value, names_only=True))
                    for source, value in made_of.items()
                    if source not in ignored
                ]
                counted = [value for source, value in made_of.items() if source not in ignored]
                if folder := self._folder_of(run, node, counted):
                    self._folders[node.label] = folder
            except Unreadable as error:
                raise Unreadable(error.reason, f"{error.path} of resource `{name}`") from None
            found = combine(code, arguments), self._folders
            if not run.item:
                known[self._ignore, self._cache, name] = found
        digest, folders = found
        self._folders = {**others, **folders}
        return digest

    def _folder_of(self, run: Run, node: Node, arguments: Sequence[object]) -> str | None:
        """Where a resource was acquired, unless it names no file there by a relative path.

        That is said from the folder that has the cache in it, so the two can be moved together.
        It is no part of the key, which must not change when the first run creates the file.
        """
        folder = run.part(Origins).folders.get(node.name)
        if folder is None or folder == str(self._cache.parent):
            return folder and os.curdir  # The usual case is not worth a search for names.
        # Other resources among the arguments have a folder of their own.
        held = {id(resource) for _, resource in _resources_of(run)}
        reader = Reader(
            by_identity=True, substitute=lambda each: None if id(each) in held else each
        )
        given = (found_from(name, folder) for name in reader.value_part(arguments, "").paths)
        # Code is full of strings, such as "." or "data", that name a folder only by chance.
        in_code = (found_from(name, folder) for name in self._readings[node].texts)
        if not (any(given) or any(each and os.path.isfile(each) for each in in_code)):
            return None
        with suppress(ValueError):  # On Windows, they may be on different drives.
            folder = os.path.relpath(folder, self._cache.parent)
        return folder


def _resources_of(run: Run) -> Iterator[tuple[str, object]]:
    for each in run.lineage():
        for name in each.part(Origins).arguments:
            yield name, each.values[each.program.slots[name]]
