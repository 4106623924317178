"""Digests one value, however deep, shared or cyclic it is.

An object's digest is made from its kind and its items' digests, so it does not matter whether two
equal items are one object. The user's functions and classes are not entered: each is written as its
name and a number, and is listed in `definitions` for the reader to follow.

An object in a cycle has no digest of its own until the whole cycle has been walked. Until then it
is "open", and a reference to it is written as the distance between the two in the order of the
walk. This is Tarjan's search for strongly connected components, so each object is entered once.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sdax_hamilton._fingerprint.contents import UNSET, Contents, Given, Variable
from sdax_hamilton._fingerprint.digests import ATOMS, Unreadable, combine
from sdax_hamilton._fingerprint.files import named_files

MOST_DEPTH = 1_000_000
_IMMUTABLE = (Contents, Given, tuple, frozenset, re.Pattern)
_SETS = ("set", "frozenset")

Describe = Callable[[Any, set[str]], Contents | None]
"""Gives an object's contents, or `None` for a definition, and adds the libraries that it names."""
_Token = tuple[Any, ...]
_Key = int
"""An object's address, plus the number that says which of the strings in it may name files."""
_NO_STRINGS, _LIKELY_STRINGS, _ALL_STRINGS = range(3)


class _Frame:
    """An object whose items are being replaced, one by one, with their tokens."""

    __slots__ = (
        *("at", "contents", "files", "is_watched", "items"),
        *("key", "lowest", "number", "rest", "value"),
    )

    def __init__(self, value: object, key: _Key, contents: Contents, number: int) -> None:
        self.value = value
        self.key = key
        self.contents = contents
        self.items = items = list(contents.items)
        self.files = _NO_STRINGS
        self.number = self.lowest = number
        self.at = 0
        self.is_watched = False
        """Whether it is one of the walk's `mutables`, or inside one."""
        self.rest = iter([index for index, item in enumerate(items) if type(item) not in ATOMS])

    def step(self) -> str:
        kind, items, steps = self.contents[:3]
        if kind == "dict":
            key = items[self.at % (len(items) // 2)]
            return f"[{key!r:.40}]" if type(key) in ATOMS else "[...]"
        if kind in ("list", "tuple"):
            return f"[{self.at}]"
        return steps[self.at] if steps else ""


class Walk:
    """One value's digest, and what was met on the way."""

    def __init__(
        self,
        describe: Describe,
        substitute: Callable[[Any], Any] | None,
        by_identity: bool,
        *,
        only_to_sort: bool = False,
    ) -> None:
        self.definitions: list[Any] = []
        self.libraries: set[str] = set()
        self.paths: list[str] = []
        self.held: list[object] = []
        self.context: list[tuple[ContextVar[Any], object]] = []
        self.mutables: list[object] = []
        """The outermost objects that can be changed in place, definitions aside."""
        self._describe = describe
        self._substitute = substitute
        self._by_identity = by_identity
        self._only_to_sort = only_to_sort
        self._sorter: Walk | None = None
        self._stack: list[_Frame] = []
        self._before_seal: tuple[int, int, int, int] | None = None
        """Inside a library's object: how far the walk had got when it entered the outermost."""
        self._open: dict[_Key, _Frame] = {}
        self._done: dict[_Key, _Token] = {}
        self._met: list[object] = []
        """Each object is kept, so that no other can get its address meanwhile."""

    def digest(self, value: object, label: str = "") -> bytes:
        """Raises `Unreadable`, with a path that starts with `label`."""
        stack = self._stack
        stack.append(_Frame(None, 0, Contents("", (value,)), 0))
        while True:
            frame = stack[-1]
            for at in frame.rest:
                frame.at = at
                try:
                    token = self._enter(frame.items[at], frame)
                except Exception as error:
                    self._give_up(error, label)
                    break
                if token is None:
                    break
                frame.items[at] = token
            else:
                stack.pop()
                if not stack:
                    return combine(frame.items[0])
                stack[-1].items[stack[-1].at] = self._leave(frame)

    def _enter(self, value: object, parent: _Frame) -> _Token | None:
        """The value's token, or `None` if a frame was pushed to work it out."""
        key = id(value) + parent.files
        if done := self._done.get(key):
            return done
        if opened := self._open.get(key):
            parent.lowest = min(parent.lowest, opened.number)
            return (parent.number - opened.number,)
        self._met.append(value)
        counted = self._substitute(value) if self._substitute else value
        if counted is value:
            contents = self._describe(value, self.libraries)
        else:
            contents = Contents("substitute", (counted,))
        if contents is None:
            self.definitions.append(value)
            name = value.name if type(value) is Variable else getattr(value, "__qualname__", "")
            token: _Token = (
                name.rpartition(".")[2],
                0 if self._only_to_sort else len(self.definitions),
            )
            self._done[key] = token
            return token
        kind, items = contents.kind, contents.items
        is_watched = parent.is_watched
        if not (is_watched or contents.is_fixed or type(value) in _IMMUTABLE):
            is_watched = True
            self.mutables.append(value)
        if type(value) is ContextVar:
            self.context.append((value, value.get(UNSET)))
        if kind == "lock":
            if self._before_seal:
                raise Unreadable("it is a live object of a library, with a lock in it")
            return (combine(kind, []),)  # It is not remembered, as it may yet be met in one.
        if items and len(self._stack) > MOST_DEPTH:
            raise Unreadable(f"it is nested more than {MOST_DEPTH:,} deep")
        is_flat = ATOMS.issuperset(map(type, items))
        if kind in _SETS and (is_flat or not self._only_to_sort):
            items = sorted(items, key=combine if is_flat else self._sort_key)
            contents = contents._replace(items=items)
        if contents.is_sealed and not (is_flat or self._before_seal):
            met = len(self._stack), len(self._done), len(self.definitions), len(self.paths)
            self._before_seal = met
        files = parent.files if contents.is_plain else _NO_STRINGS
        if type(value) is Given:
            files = _LIKELY_STRINGS if value.only_likely else _ALL_STRINGS
        if kind == "path" and isinstance(value, Path):
            self.paths.append(os.fspath(value))
        elif files and items:
            self._note_strings(kind, items, files)
        if is_flat:  # Most objects are, and they need no frame.
            token = self._done[key] = (combine(kind, list(items)),)
            return token
        frame = self._open[key] = _Frame(value, key, contents, len(self._open) + 1)
        frame.files, frame.is_watched = files, is_watched
        self._stack.append(frame)
        return None

    def _note_strings(self, kind: str, items: Sequence[object], files: int) -> None:
        if kind == "dict":
            keys, items = items[: len(items) // 2], items[len(items) // 2 :]
            if files == _ALL_STRINGS:
                # A key such as "data" is a label, even if there is a folder of that name.
                self.paths += named_files(keys, only_likely=True)
        self.paths += named_files(items, files == _LIKELY_STRINGS)

    def _leave(self, frame: _Frame) -> _Token:
        if self._before_seal and self._before_seal[0] == len(self._stack):
            self._before_seal = None
        if self._only_to_sort and frame.contents.kind in _SETS:
            frame.items.sort(key=combine)
        token = (combine(frame.contents.kind, frame.items),)
        if frame.lowest < frame.number:
            self._stack[-1].lowest = min(self._stack[-1].lowest, frame.lowest)
            return token
        while (member := self._open.popitem()[1]) is not frame:
            self._done[member.key] = (*token, member.number - frame.number)
        self._done[frame.key] = token
        return token

    def _sort_key(self, member: object) -> bytes:
        """Puts a set's members in an order that depends neither on hashes nor on addresses."""
        if type(member) in ATOMS:
            return combine(member)
        if self._sorter is None:
            self._sorter = Walk(self._describe, self._substitute, True, only_to_sort=True)
        return self._sorter.digest(member)

    def _give_up(self, error: Exception, label: str) -> None:
        """Count the item at the top of the stack by identity, or the library object around it."""
        stack = self._stack
        culprit = stack[-1].items[stack[-1].at]
        if not self._by_identity:
            path = label + "".join(frame.step() for frame in stack[:40])
            if isinstance(error, Unreadable):
                raise Unreadable(error.reason, path) from None
            kind = f"{type(culprit).__module__}.{type(culprit).__qualname__}"
            reason = f"the content of a {kind.removeprefix('builtins.')} cannot be read"
            raise Unreadable(reason, path) from error
        if self._before_seal:  # Forget all that was met inside, which depends on its state.
            (depth, done, definitions, paths), self._before_seal = self._before_seal, None
            outermost = stack[depth]
            culprit = outermost.value
            del stack[depth:], self.definitions[definitions:], self.paths[paths:]
            while len(self._done) > done:
                self._done.popitem()
            while self._open.popitem()[1] is not outermost:
                pass
        self.held.append(culprit)
        stack[-1].items[stack[-1].at] = token = ("identity", id(culprit), None)
        self._done[id(culprit) + stack[-1].files] = token
