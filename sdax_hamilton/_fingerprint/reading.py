"""A node's fingerprint, with quick ways to tell whether it must be taken again."""

import os
from typing import Any

from sdax_hamilton._fingerprint.contents import UNSET, Contents, Variable
from sdax_hamilton._fingerprint.effects import Effects
from sdax_hamilton._fingerprint.files import stamp
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.reader import Reader, reads_files
from sdax_hamilton._fingerprint.uses import Effect, uses_in
from sdax_hamilton._graph.model import Node


class Reading:
    """What a reader saw of one node. Making one raises `Unreadable`."""

    def __init__(self, reader: Reader, node: Node, met: set[Part]) -> None:
        """`met` has the parts that the reader read for other nodes, and gets those of this one."""
        parts = reader.node_parts(node)
        self.is_outdated = any(_has_changed(part, reader, node) for part in parts if part in met)
        """Whether the reader remembers a global that has since been changed in place."""
        met.update(parts)
        self.fingerprint = reader.node(node, parts)
        self.is_immutable = all(part.is_immutable for part in parts)
        """Whether nothing that the code reaches can be changed in place."""
        self._definitions = [
            (part.source.definitions, part.subject, part.contents)
            for part in parts[1:]
            if part.source and type(part.subject) is not Variable
        ]
        self._files = [
            (path, part.files.get(path))
            for part in (parts if self.is_immutable and reads_files(node) else ())
            for path in part.paths
        ]
        self._code = [(part.subject, part.code) for part in parts if part.code]
        variables = [part.subject for part in parts if type(part.subject) is Variable]
        self._variables = [
            each for each in variables if each.kind == "global" or each.holder is os.environ
        ]
        self._context = [each for part in parts for each in part.context]

    def still_holds(self) -> bool:
        """True only if a new reading would be the same. Ask only if `is_immutable`."""
        for definitions, subject, then in self._definitions:
            if not _is_same(then, definitions.contents(subject)):
                return False
        return not self._files or all(stamp(path) == then for path, then in self._files)

    def is_rebound(self) -> bool:
        """Whether one of its names now stands for something else. It is quick enough for each call.

        A name that the node's own code assigns, as it might a counter, does not count.
        """
        for function, code in self._code:
            if function.__code__ is not code:
                return True
        for variable, value in self._context:
            if variable.get(UNSET) is not value:
                return True
        for _, name, holder, value in self._variables:
            now = holder.get(name, None if holder is os.environ else UNSET)
            if not (now is value or _is_same(now, value) or self._assigns(name)):
                return True
        return False

    def _assigns(self, name: str) -> bool:
        return any(
            Effect.REBINDS in use.effect
            for _, code in self._code
            for scope in ("global", "member")
            for use in uses_in(code).get((scope, name), ())
        )


def _has_changed(part: Part, reader: Reader, node: Node) -> bool:
    """What the node's own code plainly changes, as it might a log, does not count."""
    if part.is_immutable or type(part.subject) is not Variable or part.subject.kind != "global":
        return False
    if part.read_again().digest(reads_files(node)) == part.digest(reads_files(node)):
        return False
    return Effect.CHANGES not in Effects([node], reader).on_variable(part.subject)


def _is_same(then: Any, now: Any) -> bool:
    """Whether they are made of the very same objects, or of equal strings."""
    kind = type(then)
    if kind is not type(now):
        return False
    if kind is Contents:
        if then.kind != now.kind:
            return False
        then, now = then.items, now.items
    elif kind is not Variable:
        return then is now or (kind in (str, bytes) and then == now)
    for one, other in zip(then, now, strict=False):
        if one is not other and not _is_same(one, other):
            return False
    return len(then) == len(now)
