"""Finds the first thing in a value that misfits, and says what and where. It shows no values."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sdax_hamilton._types.containers import Container, Part, Slot
from sdax_hamilton._types.leaves import OneOf, Shape
from sdax_hamilton._types.names import namesake_note, type_name
from sdax_hamilton._types.walk import Walk

_STEPS_AT_EACH_END = 6


@dataclass(slots=True)
class _Place:
    slot: Slot
    value: Any
    way_in: "tuple[Part, Any, int] | None" = None
    """The part, the container and the position that hold the value."""


def explain(hint: Any, shape: Shape, value: object) -> str:
    """A clause such as `expected list[int], but got str at [3]`."""
    trail, flaw = _first_misfit(_Place(Slot(hint, shape), value))
    slot, culprit = trail[-1].slot, trail[-1].value
    expected, wanted = type_name(hint), type_name(slot.hint)
    members = slot.shape.members
    classes = [cls for member in members for cls in member.named_classes]

    got = type_name(type(culprit))
    if isinstance(culprit, type):
        got = f"the class {type_name(culprit)}"
    elif flaw:
        got = f"{got} {flaw}"
    elif type(culprit) in classes and any(isinstance(member, OneOf) for member in members):
        got = f"another {got}"
    where = f" at {_path(trail)}" if len(trail) > 1 else ""
    instead = "" if wanted in expected else f" (should be {wanted})"
    note = namesake_note(classes, [culprit if isinstance(culprit, type) else type(culprit)])
    return f"expected {expected}, but got {got}{where}{instead}{'' if flaw else note}"


def unfinished_work(hint: Any, shape: Shape, value: object) -> str | None:
    """The fix, if what misfits is a coroutine or a generator whose work has not been done."""
    culprit = _first_misfit(_Place(Slot(hint, shape), value))[0][-1].value
    if inspect.isawaitable(culprit):
        return "An `await` is missing: put it before the call, in an `async def` node."
    if inspect.isgenerator(culprit) or inspect.isasyncgen(culprit):
        is_async = inspect.isasyncgen(culprit)
        return (
            f"Return a list, or annotate a stream as {'Async' * is_async}Iterator[...] and a "
            f"fan-out as Parallelizable[...]. A resource needs @{'async' * is_async}contextmanager."
        )
    return None


def _first_misfit(root: _Place) -> tuple[list[_Place], str]:
    """The places from the root to the misfit, and the flaw in its layout, if that is the fault."""
    walk = Walk()
    visited: dict[tuple[Shape, int], object] = {}
    trail: list[_Place] = []
    pending = [iter([root])]
    while pending:
        place = next(pending[-1], None)
        if place is None:
            pending.pop()
            continue
        shape, value = place.slot.shape, place.value
        if (shape, id(value)) in visited:
            continue
        visited[shape, id(value)] = value
        if shape.is_flat and shape.fits(value):
            continue
        if any(member.is_leaf and member.fits(value) for member in shape.members):
            continue
        options = [m for m in shape.members if isinstance(m, Container) and m.outer.fits(value)]
        if len(options) > 1 and walk.holds(shape, value):
            continue
        trail[len(pending) - 1 :] = [place]
        if not options:
            return trail, ""
        option = min(options, key=lambda option: _distance(option, value))
        if option is not shape and (option, id(value)) in visited:
            continue
        visited[option, id(value)] = value
        for container in option.readable([value]):
            if flaw := option.flaw(container):
                return trail, flaw
            pending.append(_places(option, container))
    return [root], ""  # It has changed since it was checked.


def _places(shape: Container, container: Any) -> Iterator[_Place]:
    for part in shape.parts:
        for position, item in enumerate(part.read([container])):
            yield _Place(part.slot, item, (part, container, position))


def _distance(option: Container, value: object) -> tuple[bool, int]:
    """How unlike a member of a union the value looks; the nearest was probably meant."""
    containers = option.readable([value])
    if any(map(option.flaw, containers)):
        return True, 0
    leaves = (part for part in option.parts if part.slot.shape.is_leaf)
    misfits = [p.slot.shape for p in leaves if not p.slot.shape.all_fit(p.read(containers), None)]
    return any(isinstance(shape, OneOf) for shape in misfits), len(misfits)


def _path(trail: list[_Place]) -> str:
    ways = [place.way_in for place in trail if place.way_in]
    steps = [part.step(container, position) for part, container, position in ways]
    if len(steps) > 3 * _STEPS_AT_EACH_END:
        hidden = len(steps) - 2 * _STEPS_AT_EACH_END
        steps[_STEPS_AT_EACH_END:-_STEPS_AT_EACH_END] = [f"...{hidden:,} more..."]
    return "".join(steps)
