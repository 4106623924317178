"""Finds what has changed in a recipe, leaving out what the dataflow's own code has changed.

Nobody sees who changes a global, so that is judged from the code. A change in place is put down to
the dataflow if any of its code plainly makes such changes (`log.append(line)`), or if code that may
have run since hands the object to something that cannot be followed (`rng.normal()`).
"""

import functools
import os
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.digests import ATOMS
from sdax_hamilton._fingerprint.effects import Effects
from sdax_hamilton._fingerprint.files import changed_at
from sdax_hamilton._fingerprint.parts import Part
from sdax_hamilton._fingerprint.past import Past
from sdax_hamilton._fingerprint.reader import Reader, innermost, label_of
from sdax_hamilton._fingerprint.recipes import value_of
from sdax_hamilton._fingerprint.tables import is_table
from sdax_hamilton._fingerprint.uses import Effect
from sdax_hamilton._graph.model import Node


@dataclass(frozen=True)
class Dataflow:
    """The code that may be behind a change."""

    makers: Collection[Node]
    """The nodes that made the values in question."""
    nodes: Collection[Node]
    """All that are known, whether they have run or not."""
    held: Collection[Node]
    """The resources, whose code may run at any time."""
    ran: Collection[Node]
    """The nodes that may have run since the values were made."""
    shared: Collection[object]
    """The values that those nodes were given."""
    given: Mapping[str, Any]
    """The inputs and the config."""
    ran_until: float = float("inf")


class Comparison:
    """Compares recipes with the present. It looks at each part once, however many nodes have it."""

    def __init__(self, dataflow: Dataflow, past: Past) -> None:
        self._dataflow = dataflow
        self._past = past
        self._reader = Reader(by_identity=True)
        self._read: set[Part] = set()
        self._unchanged: set[tuple[Part, Part]] = set()
        self._known_effects: dict[str, Effects] = {}

    def of_node(self, node: Node) -> list[str]:
        """The labels of what has changed in the recipe of that name."""
        if self._past.has(node) and self._is_untouched:
            return []
        root = self._reader.node_parts(node, self._read)[0]
        return self._changes(node.name, root, innermost(node.function))

    def of_given(self, name: str, value: object) -> list[str]:
        """As `of_node`, for an input or a config value."""
        return self._changes(name, self._reader.value_parts(value, f"`{name}`", self._read)[0])

    def _changes(self, name: str, root: Part, main: object = None) -> list[str]:
        changes: list[str] = []
        pairs = [(self._past.root(name), root)]
        met = set(pairs)
        for read, now in pairs:
            then = self._past.changed.get(read, read)
            changes += (f"file {path!r}" for path in self._changed_files(read, then, now))
            if then.content != now.content and read in self._past.changed_by_nodes:
                then = read  # A cell that is run again undoes what the nodes did.
            before, after = then.followed or (), now.followed or ()
            if then.content == now.content:
                below: Iterable[tuple[Part, Part]] = zip(before, after, strict=True)
            else:
                if self._is_own_doing(name, then, now):
                    # The code in such state still counts, but not callbacks, which come and go.
                    after = [each for each in after if not _is_closure(each.subject)]
                else:
                    changes.append(label_of(now, main))
                old, new = _by_label(before), _by_label(after)
                below = [(old[label], new[label]) for label in new if label in old]
            for pair in below:
                if pair not in met and pair not in self._unchanged:
                    met.add(pair)
                    pairs.append(pair)
        if not changes:
            self._unchanged |= met
        return list(dict.fromkeys(changes))

    def _is_own_doing(self, name: str, then: Part, now: Part) -> bool:
        """Whether a difference is only in state that the dataflow keeps for itself."""
        old, new, is_variable = then.subject, now.subject, type(then.subject) is Variable
        if not (then.is_value or is_variable) or is_variable != (type(new) is Variable):
            return False
        if is_variable and old[:2] != new[:2]:
            return False
        value = value_of(then)

        def effect(whose: str) -> Effect:
            effects = self._effects(whose)
            return effects.on_variable(old) if is_variable else effects.on_given(name, value)

        anywhere = effect("nodes")
        if Effect.REBINDS in anywhere and old.holder is new.holder:
            return True
        if type(value) in ATOMS:
            anywhere &= ~Effect.CHANGES
        is_state = bool(anywhere & (Effect.CHANGES | Effect.REBINDS))
        if value_of(now) is not value:
            # A cell that is run again empties its log, or forgets its client.
            is_read = effect("makers") & (Effect.READS | Effect.MAY_CHANGE) or (
                is_variable and old.kind == "attribute"  # Libraries read those unseen.
            )
            return is_state and (not is_read or _is_blank(value_of(now)))
        if is_state or is_table(value):
            return is_state
        maybe = Effect.MAY_CHANGE
        if maybe in effect("held") or maybe in effect("ran"):
            return True
        return maybe in effect("makers") and id(value) in self._shared_objects

    def _changed_files(self, read: Part, then: Part, now: Part) -> list[str]:
        if read not in self._past.files:
            return []
        before, ran_until = self._past.files[read], self._dataflow.ran_until
        return [
            path
            for path in sorted(set(then.paths).intersection(now.paths))
            if before.get(path) != now.files.get(path)
            and not self._is_named_by("held", path)
            and not (changed_at(path) <= ran_until and self._is_named_by("ran", path))
        ]

    def _is_named_by(self, whose: str, path: str) -> bool:
        effects, given = self._effects(whose), self._dataflow.given
        named = set(effects.paths)
        for name in effects.needs.intersection(given):
            named.update(self._reader.value_parts(given[name], "")[0].paths)
        return any(_overlap(path, other) for other in named)

    def _effects(self, whose: str) -> Effects:
        if whose not in self._known_effects:
            self._known_effects[whose] = Effects(getattr(self._dataflow, whose), self._reader)
        return self._known_effects[whose]

    @functools.cached_property
    def _is_untouched(self) -> bool:
        return self._past.is_untouched()

    @functools.cached_property
    def _shared_objects(self) -> dict[int, object]:
        """All that is inside the values that later nodes were given, and could change."""
        found: dict[int, object] = {}
        reader = Reader(by_identity=True, substitute=lambda each: found.setdefault(id(each), each))
        reader.value(list(self._dataflow.shared), names_only=True)
        return found


def _by_label(parts: Iterable[Part]) -> dict[str, Part]:
    return {part.label: part for part in parts}


def _is_closure(subject: object) -> bool:
    return type(subject) is FunctionType and subject.__closure__ is not None


def _is_blank(value: Any, depth: int = 3) -> bool:
    """Whether it holds nothing but zeros, as a counter or a log does at the start."""
    if type(value) in ATOMS:
        return not value
    if isinstance(value, list | set | deque):
        return not value or (depth > 0 and all(_is_blank(each, 0) for each in value))
    members = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    return (
        members is not None and depth > 0 and all(_is_blank(v, depth - 1) for v in members.values())
    )


def _overlap(one: str, other: str) -> bool:
    """Whether the two are the same file, or the second lies in the first, a folder."""
    try:
        one, other = (os.path.abspath(path) + os.sep for path in (one, other))
        return one == other or (other.startswith(one) and os.path.exists(other[:-1]))
    except ValueError:
        return False
