"""What must still hold for a stored result to be used, besides its key.

These cannot be a part of the key. The classes and files in a result are known only after the call,
and a library may be added to `ignore` after its result was stored.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader, Unreadable, library_versions
from sdax_hamilton._fingerprint.definitions import closure_of
from sdax_hamilton._fingerprint.installed import library_named
from sdax_hamilton._graph.model import Node

_OWN_MODULE = ""
_CLOCK_SLACK = 0.016
"""Seconds by which a file's time may lag behind the clock."""


class Verdict(NamedTuple):
    """What came of checking an entry's conditions."""

    objection: str | None = None
    definitions: Sequence[object] = ()
    """The classes and functions that the pickled result refers to by number."""
    is_gone: bool = False
    """Whether the objection is that one of them no longer exists."""


class Conditions:
    """Writes and checks those of one node's results, in one run."""

    def __init__(self, node: Node, reader: Reader, code: Fingerprint) -> None:
        self.code = code
        self._node = node
        self._reader = reader
        self._libraries = library_versions(code.libraries) if code.libraries else {}
        self._digests: dict[object, str] = {}

    def can_find(self, definition: Any) -> bool:
        """Whether it is a class or function of the user's that a later process could find."""
        is_users = library_named(definition.__module__) is None
        return is_users and self._find(*self._name_of(definition)) is not None

    def write(
        self,
        value: object,
        definitions: Sequence[Any],
        paths: Sequence[Path | str],
        started: float,
        folders: Mapping[str, str],
    ) -> bytes:
        """For a value whose call began at `started`. Raises `Unreadable`."""
        if not (self._libraries or definitions or paths or folders):
            return b""
        files = dict(_files_to_watch(paths, started))
        if isinstance(value, Path):
            files.setdefault(str(value), None)
        conditions = {
            "libraries": self._libraries,
            "definitions": [(*self._name_of(each), self._digest(each)) for each in definitions],
            "files": files,
            "folders": folders,
        }
        kept = {kind: each for kind, each in conditions.items() if each}
        return json.dumps(kept, separators=(",", ":")).encode() if kept else b""

    def check(self, written: bytes, folders: Mapping[str, str]) -> Verdict:
        """Whether they still hold."""
        conditions = json.loads(written)
        for library, then in conditions.get("libraries", {}).items():
            if (now := self._libraries.get(library, then)) != then:
                return Verdict(f"library `{library}` changed from {then} to {now}")
        for resource, then in conditions.get("folders", {}).items():
            if folders.get(resource, then) != then:
                return Verdict(f"`{resource}` was acquired in another working directory")
        for path, then in conditions.get("files", {}).items():
            if not os.path.exists(path):
                return Verdict("a file that its result names is gone")
            if then and then != _stamp(os.stat(path)):
                return Verdict("a file that it wrote has changed")
        definitions = []
        for module, name, then in conditions.get("definitions", ()):
            definitions.append(found := self._find(module, name))
            if found is None:
                return Verdict(f"`{name}`, which its result uses, no longer exists", is_gone=True)
            with suppress(Unreadable):
                if self._digest(found) == then:
                    continue
            return Verdict(f"`{name}`, which its result uses, changed")
        return Verdict(None, definitions)

    def _digest(self, definition: object) -> str:
        if definition not in self._digests:
            self._digests[definition] = self._reader.value(definition).digest.hex()
        return self._digests[definition]

    def _name_of(self, definition: Any) -> tuple[str, str]:
        module = (
            _OWN_MODULE if definition.__module__ == self._node.module else definition.__module__
        )
        return module, definition.__qualname__

    def _find(self, module: str, name: str) -> Any:
        function: Any = self._node.function
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        if "<locals>" in name:  # All that can lead to it is the node's function itself.
            near = [each for _, _, each in closure_of(function)] if _is_plain(function) else []
            return next((d for d in near if getattr(d, "__qualname__", None) == name), None)
        if module == _OWN_MODULE:
            namespace = getattr(function, "__globals__", {})
        else:
            with suppress(ImportError):
                __import__(module)
            namespace = getattr(sys.modules.get(module), "__dict__", {})
        first, *rest = name.split(".")
        found = namespace.get(first)
        for part in rest:
            found = getattr(found, part, None)
        return found if getattr(found, "__qualname__", None) == name else None


def _is_plain(function: object) -> bool:
    return hasattr(function, "__closure__")


def _files_to_watch(
    paths: Iterable[Path | str], started: float
) -> Iterator[tuple[str, list[int] | None]]:
    """Each path must go on existing, and a file that the call wrote must stay as it is.

    Otherwise a node that writes `chart.png` for any input would hit, and give another's chart.
    """
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(path)
            changed = max(status.st_mtime, status.st_ctime)
            if os.path.isfile(path) and changed >= started - _CLOCK_SLACK:
                yield str(path), _stamp(status)
            elif isinstance(path, Path):
                yield str(path), None


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]
