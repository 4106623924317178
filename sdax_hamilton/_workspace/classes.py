"""Moves kept objects over to the classes that have taken the place of theirs.

A cell that is run again defines its classes again. If one is unchanged, its objects are not stale.
But they would fail `isinstance`, `match` and a dataclass's `==` in the new code, so each is given
the new class, as `%autoreload` does.
"""

import copy
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum
from typing import Any

from sdax_hamilton._fingerprint import Reader
from sdax_hamilton._fingerprint.installed import library_named
from sdax_hamilton._workspace.reading import Reading


def successors_of(classes: Iterable[type], reading: Reading) -> dict[type, type]:
    """For each class that has been defined again without a change, the new one."""
    return {old: new for old in classes if (new := _successor(old, reading))}


def move_all(value: object, successors: Mapping[type, type]) -> list[object]:
    """Move every object in the value, and give those that could not be moved."""
    stuck: list[object] = []
    current = set(successors.values())

    def visit(each: object) -> object:
        if type(each) in successors and not isinstance(each, Enum):
            with suppress(TypeError):  # Python refuses if the two are laid out differently.
                object.__setattr__(each, "__class__", successors[type(each)])
        if type(each) in current and not isinstance(each, Enum):
            attributes = getattr(each, "__dict__", {})
            for name, member in attributes.items():
                if isinstance(member, Enum) and type(member) in successors:
                    attributes[name] = successors[type(member)](member.value)
        if type(each) in successors:
            stuck.append(each)
        return each

    if successors:
        Reader(by_identity=True, substitute=visit).value(value, names_only=True)
    return stuck


def with_new_members(
    value: object, members: Iterable[Any], successors: Mapping[type, Any], shared: Iterable[object]
) -> object:
    """A copy with the new enums' members, which count by identity. `shared` are not copied."""
    memo = {id(each): each for each in shared}
    memo.update({id(each): successors[type(each)](each.value) for each in members})
    return copy.deepcopy(value, memo)


def _successor(old: type, reading: Reading) -> type | None:
    found: Any = sys.modules.get(old.__module__)
    for name in old.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is old or not isinstance(found, type) or library_named(old.__module__):
        return None
    then, now = (reading.given(each, "", strings=False).bare for each in (old, found))
    return found if then.digest == now.digest else None
