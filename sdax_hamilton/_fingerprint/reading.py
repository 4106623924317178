"""A node's fingerprint, with quick ways to tell whether it must be taken again."""

import functools
from types import CodeType

from sdax_hamilton._fingerprint.bindings import Bindings
from sdax_hamilton._fingerprint.bytecode import strings_in
from sdax_hamilton._fingerprint.contents import UNSET, Variable, is_same
from sdax_hamilton._fingerprint.effects import Effects
from sdax_hamilton._fingerprint.files import stamp
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader, reads_files
from sdax_hamilton._fingerprint.uses import Effect
from sdax_hamilton._graph.model import Node


class Reading:
    """What a reader that `is_watching` saw of one node. Making one raises `Unreadable`."""

    def __init__(self, reader: Reader, node: Node, met: set[Part]) -> None:
        """`met` has the parts that this run has read or checked, and gets those of this node."""
        self._reader = reader
        self._node = node
        self._parts = parts = reader.node_parts(node)
        parts[0].watch()
        self._mutable = [part for part in parts if part.mutables]
        self._definitions = [
            (part, part.source.definitions)
            for part in parts[1:]
            if part.source and type(part.subject) is not Variable
        ]
        self._data = [part for part in parts if _is_data(part)]
        self.is_outdated = self._has_changed_since(met)
        """Whether the reader remembers data that has since been changed in place."""
        met.update(parts)
        self.fingerprint = reader.node(node, parts)
        self._files = [
            (path, part.files.get(path))
            for part in (parts if reads_files(node) else ())
            for path in dict.fromkeys(part.paths)
        ]
        self._bindings = Bindings(parts, [node])
        self._context = [each for part in parts for each in part.context]

    @property
    def may_be_kept(self) -> bool:
        """For other runs. What a context variable holds is one caller's own."""
        return not (self.is_outdated or self._context)

    def still_holds(self, met: set[Part]) -> bool:
        """Whether another run, which has `met` those parts, would read the same."""
        for part in self._mutable:
            if part not in met and not part.is_surely_unchanged():
                return False
        for part, definitions in self._definitions:
            if part not in met and not is_same(part.contents, definitions.contents(part.subject)):
                return False
        if self._data and self._has_changed_since(met):
            return False
        if self._files and any(stamp(path) != then for path, then in self._files):
            return False
        met.update(self._parts)
        return True

    def is_rebound(self) -> bool:
        """Whether a name in it now stands for something else. It is quick enough for each call."""
        for variable, value in self._context:
            if variable.get(UNSET) is not value:
                return True
        return not self._bindings.hold()

    @functools.cached_property
    def texts(self) -> set[str]:
        """The paths and strings that the code has: in its text, and in what it reaches."""
        texts: set[str] = set()
        for part in self._parts:
            texts.update(part.paths)
            if isinstance(part.code, CodeType):
                texts.update(strings_in(part.code))
            elif type(part.subject) is Variable and type(part.subject.value) is not object:
                texts.update(self._reader.value_part(part.subject.value, "").paths)
        return texts

    def _has_changed_since(self, met: set[Part]) -> bool:
        """What the node's own code plainly changes, as it might a log, does not count."""
        with_files = reads_files(self._node)
        for part in self._data:
            if part not in met:
                continue
            has_new_files = with_files and part.paths and part.files_now() != part.files
            if not has_new_files and part.is_surely_unchanged():
                continue
            if part.read_again().digest(with_files) == part.digest(with_files):
                continue
            if Effect.CHANGES not in Effects([self._node], self._reader).on_variable(part.subject):
                return True
        return False


def _is_data(part: Part) -> bool:
    """Whether it is a variable that a node may well change, unlike a library's notes on a class."""
    variable = part.subject
    if type(variable) is not Variable or not (part.mutables or part.paths):
        return False
    return variable.kind != "attribute" or (variable.name[:2] != "__" and bool(part.lookups))
