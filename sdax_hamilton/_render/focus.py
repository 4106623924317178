"""Keeps the part of a picture that lies upstream and downstream of some nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sdax_hamilton._render.picture import Key, Picture
from sdax_hamilton._wording import counted, did_you_mean


def focused(picture: Picture, names: Collection[str], depth: int | None) -> Picture:
    """What is within `depth` arrows of the names. A resource keeps its shutdown."""
    known = [name for of, name in picture.boxes if of == "value"]
    for name in names:
        if ("value", name) not in picture.boxes:
            hint = did_you_mean(name, known)
            raise ValueError(f"Cannot focus on {name!r}, which is not in this drawing.{hint}")
    feeds: dict[Key, list[Key]] = defaultdict(list)
    needs: dict[Key, list[Key]] = defaultdict(list)
    for tail, head in picture.flow():
        feeds[tail].append(head)
        needs[head].append(tail)
    starts = [("value", name) for name in names]
    kept = _reached(starts, feeds, depth) | _reached(starts, needs, depth)
    kept |= {("shutdown", name) for of, name in kept if of == "value"}
    kept |= _joints_between(picture, kept)
    boxes = {key: box for key, box in picture.boxes.items() if key in kept}
    left_out = sum(("value", name) not in kept for name in known)
    return Picture(
        boxes,
        [arrow for arrow in picture.arrows if arrow[0] in boxes and arrow[1] in boxes],
        f"Out of focus: {counted(left_out, 'node')}." if left_out else "",
    )


def _reached(
    starts: Iterable[Key], next_to: Mapping[Key, list[Key]], depth: int | None
) -> set[Key]:
    """A joint is only a meeting of arrows, so passing through one costs no depth."""
    reached = set(starts)
    edge, steps = list(reached), 0
    while edge and steps != depth:
        found: list[Key] = []
        for key in edge:
            for other in next_to.get(key, ()):
                if other not in reached:
                    reached.add(other)
                    (edge if other[0] == "joint" else found).append(other)
        edge, steps = found, steps + 1
    return reached


def _joints_between(picture: Picture, kept: set[Key]) -> set[Key]:
    after, before = set(kept), set(kept)
    for tail, head, _ in picture.arrows:
        if head[0] == "joint" and tail in after:
            after.add(head)
    for tail, head, _ in reversed(picture.arrows):
        if tail[0] == "joint" and head in before:
            before.add(tail)
    return after & before
