"""The key of one call: the fingerprints of its node's code and of its arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, combine
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reading import Reading
from sdax_hamilton._graph.borrowing import is_part_of_resource
from sdax_hamilton._graph.caching import ignored_sources
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.cache.unread import Unread
from sdax_hamilton._runtime.resources.origins import Origins
from sdax_hamilton._runtime.run.state import Run

Counted = Mapping[str, int]
"""The name and position of each argument that is a part of the key."""


class Key(NamedTuple):
    """What a call is stored under, and what that was made of."""

    digest: bytes
    code: Fingerprint
    arguments: Sequence[bytes]


class Keys:
    """Makes the keys of one run and its items, for the nodes that have one `ignore`.

    It reads a node's code and globals at its first call, and again only if one of those names is
    given another value. `earlier` has readings from the plan's other runs, and gets this one's.
    """

    def __init__(self, ignore: frozenset[str], earlier: dict[Node, Reading]) -> None:
        self.reader = Reader(ignore=ignore)
        self._ignore = ignore
        self._met: set[Part] = set()
        self._earlier = earlier
        self._readings: dict[Node, Reading] = {}

    def of_call(self, run: Run, node: Node, counted: Counted, arguments: Sequence[Any]) -> Key:
        """Raises `Unreadable`."""
        code = self._code_of(node)
        # An unmarked node may write through a wrapper, just as through the resource inside it.
        may_wrap = node.caching is not None and node.caching.is_marked
        digests = [
            self._argument(run, name, arguments[at], may_wrap=may_wrap)
            for name, at in counted.items()
        ]
        return Key(combine(code.digest, tuple(counted), digests), code, digests)

    def note_resources(self, lender: Run, names: Iterable[str]) -> None:
        """Settle what these count by. A call that needs an unreadable one will say so."""
        for name in names:
            with suppress(Unreadable):
                self._argument(lender, name, lender.values[lender.program.slots[name]])

    def _code_of(self, node: Node) -> Fingerprint:
        reading = self._readings.get(node)
        if reading is None:
            reading = self._earlier.get(node)
            if reading and reading.still_holds():
                self._readings[node] = reading
                return reading.fingerprint
            reading = self._read(node)
        if reading.is_outdated or reading.is_rebound():
            self.reader, self._met = Reader(ignore=self._ignore), set()
            reading = self._read(node)
        return reading.fingerprint

    def _read(self, node: Node) -> Reading:
        self._earlier.pop(node, None)
        reading = self._readings[node] = Reading(self.reader, node, self._met)
        if reading.is_immutable:
            self._earlier[node] = reading
        return reading

    def _argument(
        self, run: Run, name: str, value: Any, names_only: bool = False, may_wrap: bool = True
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
        files: Literal["likely", True] = "likely" if name in selection.nodes else True
        label = f"argument `{name}`"
        try:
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
        digest = known.get((self._ignore, name))
        if digest is None:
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
            except Unreadable as error:
                raise Unreadable(error.reason, f"{error.path} of resource `{name}`") from None
            digest = combine(code, arguments)
            if not run.item:
                known[self._ignore, name] = digest
        return digest


def _resources_of(run: Run) -> Iterator[tuple[str, object]]:
    for each in run.lineage():
        for name in each.part(Origins).arguments:
            yield name, each.values[each.program.slots[name]]
