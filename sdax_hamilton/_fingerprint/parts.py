"""Reads each definition once, as a part, and joins the parts that something reaches."""

import functools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.checksums import checksum
from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.definitions import Definitions
from sdax_hamilton._fingerprint.digests import ATOMS, Unreadable, combine
from sdax_hamilton._fingerprint.files import stamp
from sdax_hamilton._fingerprint.kinds import Kinds
from sdax_hamilton._fingerprint.lookups import Lookup, lookups_of
from sdax_hamilton._fingerprint.walk import Walk


@dataclass(eq=False)
class Part:
    """A function, class, module, variable or value, without the definitions that it refers to."""

    label: str
    subject: Any
    content: bytes
    """Its digest, without what is in the files that it names."""
    definitions: Sequence[Any] = ()
    libraries: Iterable[str] = ()
    paths: Iterable[str] = ()
    held: Sequence[object] = ()
    source: "Parts | None" = None
    contents: object = None
    mutables: Sequence[object] = ()
    """What could be changed in place in it. The rest could only be replaced."""
    context: Sequence[tuple[ContextVar[Any], object]] = ()
    """The context variables in it, with what each held."""
    is_value: bool = False
    code: object = None
    """A function's code object, as it was when the function was read."""
    followed: "list[Part] | None" = None
    """The parts for its `definitions`, once they have been read."""
    checksum: bytes | None = None
    """That of its `mutables`, if it is watched."""
    lookups: Sequence[Lookup] = ()
    """Those of a definition that is watched."""

    @functools.cached_property
    def files(self) -> dict[str, bytes]:
        """What was at each of its paths that exist, when this was first asked."""
        return self.files_now()

    def files_now(self) -> dict[str, bytes]:
        """What is at each of its paths that exist."""
        files = {}
        for path in sorted(dict.fromkeys(self.paths)):
            try:
                if found := stamp(path):
                    files[str(path)] = found
            except Unreadable as error:
                if not (self.source and self.source.by_identity):
                    raise Unreadable(error.reason, self.label) from None
        return files

    def watch(self) -> None:
        """Call this straight after it was read, for `is_surely_unchanged` to go by."""
        self.checksum = self._checksum_now()

    def is_surely_unchanged(self) -> bool:
        """Whether nothing in it has been changed in place. It is far quicker than `read_again`."""
        if not self.mutables:
            return True
        return self.checksum is not None and self.checksum == self._checksum_now()

    def _checksum_now(self) -> bytes | None:
        if self.source is None or not self.mutables:
            return None
        return checksum(self.mutables, self.source.kinds, self.held)

    def read_again(self) -> "Part":
        """The same objects, with what they hold now."""
        if self.source is None:
            return self
        again = self.source.read(self.label, self.subject, self.contents)
        again.is_value = self.is_value
        return self.source.reached_from(again)[0]

    def digest(self, with_files: bool) -> bytes:
        if with_files and self.paths and self.files:
            return combine(self.content, list(self.files.items()))
        return self.content


class Parts:
    """The definitions that have been read so far, under one set of rules."""

    def __init__(
        self,
        ignore: frozenset[str],
        substitute: Callable[[Any], Any] | None,
        by_identity: bool,
        is_watching: bool,
        own: str | None = None,
        subject: object = None,
    ) -> None:
        self.kinds = Kinds(own, ignore, by_identity)
        self.definitions = Definitions(self.kinds.is_users, ignore, subject)
        self._substitute = substitute
        self.by_identity = by_identity
        self._is_watching = is_watching
        self._known: dict[object, Part] = {}

    def read(self, label: str, subject: object, contents: object) -> Part:
        """A part that is not remembered."""
        if type(contents) in ATOMS:
            return Part(label, subject, combine(contents))
        walk = Walk(self.kinds.describe, self._substitute, self.by_identity)
        digest = walk.digest(contents, label)
        met = walk.definitions, walk.libraries, walk.paths, walk.held
        mutables = walk.mutables
        if walk.held:
            held = set(map(id, walk.held))
            mutables = [each for each in mutables if id(each) not in held]
        return Part(label, subject, digest, *met, self, contents, mutables, walk.context)

    def reached_from(self, root: Part, seen: set[Part] | None = None) -> list[Part]:
        """The root and all that it refers to, nearest first. It skips, and adds to, `seen`."""
        reached, seen = [root], set() if seen is None else seen
        seen.add(root)
        for part in reached:
            if part.followed is None:
                part.followed = [self.definition(each) for each in part.definitions]
            for each in part.followed:
                if each not in seen:
                    seen.add(each)
                    reached.append(each)
        return reached

    def set_aside(self, function: FunctionType, seen: set[Part]) -> list[Part] | None:
        """Read all that a function may reach, but leave the function itself, as it is, for later.

        It gives the parts that were not `seen`, or `None` if the function must be read at once.
        """
        try:
            surroundings = self.definitions.set_aside(function)
        except Exception:  # Reading it meets the same fault, and knows what to do.
            return None
        if surroundings is None:
            return None
        roots = [
            self.definition(each) if type(each) is Variable else self._hint(each)
            for each in surroundings
            if type(each) is not str
        ]
        if any(root.mutables and not root.label for root in roots):
            return None  # An annotation is a part of the function, and this one could change.
        return [
            part for root in roots if root not in seen for part in self.reached_from(root, seen)
        ]

    def _hint(self, hint: object) -> Part:
        part = self._known.get(("hint", id(hint)))
        if part is None:
            part = self._known["hint", id(hint)] = self.read("", hint, hint)
        return part

    def definition(self, subject: Any) -> Part:
        is_variable = type(subject) is Variable
        key = (id(subject.holder), subject.kind, subject.name) if is_variable else id(subject)
        part = self._known.get(key)
        if part is None:
            part = self._known[key] = self._read_definition(subject)
        return part

    def _read_definition(self, subject: Any) -> Part:
        label = _label(subject)
        try:
            contents = self.definitions.contents(subject)
        except Exception as error:  # A metaclass, a proxy or an import has run code that failed.
            if not self.by_identity:
                raise Unreadable(f"reading it raised {type(error).__name__}", label) from error
            return Part(label, subject, combine("identity", id(subject)), held=(subject,))
        part = self.read(label, subject, contents)
        if self._is_watching:
            part.watch()
            part.lookups = list(lookups_of(subject))
        part.code = subject.__code__ if type(subject) is FunctionType else None
        return part


def joined(reached: Sequence[Part], with_files: bool) -> bytes:
    """One digest of the parts, and of which refers to which. The first is the root.

    Two copies of a definition must count as one, because a cell that is run again leaves the old
    class behind in old objects. So parts are first sorted into groups that nothing tells apart.
    """
    group = {part: part.digest(with_files) for part in reached}
    count = len(set(group.values()))
    while count < len(reached):
        finer = {p: combine(group[p], [group[to] for to in p.followed or ()]) for p in reached}
        before, count = count, len(set(finer.values()))
        if count == before:
            break
        group = finer
    numbers, chosen, rows = {group[reached[0]]: 0}, [reached[0]], []
    for part in chosen:
        for each in part.followed or ():
            if group[each] not in numbers:
                numbers[group[each]] = len(numbers)
                chosen.append(each)
        rows.append((part.digest(with_files), [numbers[group[to]] for to in part.followed or ()]))
    return combine(rows)


def _label(subject: Any) -> str:
    if type(subject) is FunctionType:
        name = _short(subject.__code__.co_qualname)
        return f"{'method' if '.' in name else 'helper'} `{name}`"
    if isinstance(subject, ModuleType):
        return "a module that is used as a whole"
    if type(subject) is not Variable:
        return f"class `{_short(subject.__qualname__)}`"
    if subject.kind == "attribute":
        return f"attribute `{_short(subject.holder.__qualname__)}.{subject.name}`"
    if subject.kind == "default":
        return f"the default of `{subject.name}` in `{_short(subject.holder.__qualname__)}`"
    return f"{subject.kind} `{subject.name}`"


def _short(qualified_name: str) -> str:
    return qualified_name.rpartition("<locals>.")[2]
