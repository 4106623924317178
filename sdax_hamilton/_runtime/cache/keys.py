"""The key of one call: the fingerprints of its node's code and of its arguments."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, combine
from sdax_hamilton._fingerprint.files import may_name_file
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

    It reads each node's code, and the globals that it uses, only once.
    """

    def __init__(self, ignore: frozenset[str]) -> None:
        self.reader = Reader(ignore=ignore)
        self._ignore = ignore
        self._code: dict[Node, Fingerprint] = {}
        self._resources: dict[tuple[int, str], bytes] = {}

    def of_call(self, run: Run, node: Node, counted: Counted, arguments: Sequence[Any]) -> Key:
        """Raises `Unreadable`."""
        code = self._code_of(node)
        digests = [self._argument(run, name, arguments[at]) for name, at in counted.items()]
        return Key(combine(code.digest, tuple(counted), digests), code, digests)

    def _code_of(self, node: Node) -> Fingerprint:
        code = self._code.get(node)
        if code is None:
            code = self._code[node] = self.reader.node(node)
        return code

    def _argument(self, run: Run, name: str, value: Any, names_only: bool = False) -> bytes:
        if type(value) is Unread:
            if not value.is_read:
                return value.digest
            value = value.value
        selection = run.program.selection
        if name in selection.owners:
            return self._resource(run, name)
        # Any word may be the name of a folder, so a computed string counts only by a file.
        files = os.path.isfile(text) if (text := first_text(value)) else False
        files = files or name not in selection.nodes
        label = f"argument `{name}`"
        try:
            return self.reader.value(value, label, files=files, names_only=names_only).digest
        except Unreadable:
            held = {id(resource): name for name, resource in _resources_of(run)}
            if not held:
                raise

        # It may be a wrapper around a resource, as a repository is around a connection.
        def made_from(part: object) -> object:
            return self._resource(run, held[id(part)]) if id(part) in held else part

        reader = Reader(ignore=self._ignore, substitute=made_from)
        return reader.value(value, label, files=files, names_only=names_only).digest

    def _resource(self, run: Run, name: str) -> bytes:
        """A resource, or a part of one, counts by the code and the arguments that made it."""
        run = run.home_of(name)
        digest = self._resources.get((run.number, name))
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
                self._resources[run.number, name] = digest
        return digest


def first_text(value: object) -> str | None:
    """The string, or the first of a list of strings, if it could be the name of a file."""
    if (type(value) is list or type(value) is tuple) and value:
        value = value[0]
    return value if type(value) is str and may_name_file(value) else None


def _resources_of(run: Run) -> Iterator[tuple[str, object]]:
    for each in run.lineage():
        for name in each.part(Origins).arguments:
            yield name, each.values[each.program.slots[name]]
