"""Keeps a picture small enough to lay out in seconds, and to read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from sdax_hamilton._render.frames import Frames, outwards_in
from sdax_hamilton._render.picture import Box, Key, Picture
from sdax_hamilton._wording import counted, first_few

MOST_BOXES = 2_000
MOST_ARROWS = 6_000
_MOST_CROSSINGS = 1_500
"""How often arrows may pass over a rank, in all. Graphviz takes over 15 s for 11,000."""
_MOST_FAR_USES = 12
"""How many arrows from one box may skip a rank. More would hide the flow that they cross."""
_MOST_NAMED = 2


def within_limits(picture: Picture, frames: Collection[Frames] | None) -> Picture:
    """The picture with those frames folded. `ValueError` if it is then too large.

    Given `None`, it folds nothing if the picture fits, and else every outermost frame.
    """
    limit = f"a drawing holds up to {MOST_BOXES:,} boxes and {MOST_ARROWS:,} arrows"
    if frames is not None:
        picture = _fold(picture, frames)
        if not _fits(picture):
            raise ValueError(
                f"That would draw {_size(picture)}, and {limit}. Find a node, and focus on it."
            )
    elif not _fits(picture):
        picture = _fold(picture, {box.frames[:1] for box in picture.boxes.values()})
        if not _fits(picture):
            raise ValueError(
                f"Even folded by module and namespace, this graph has {_size(picture)}, and "
                f"{limit}. Draw a part of it: visualize(focus=[...], depth=2)."
            )
        picture.remark = f"Folded by module and namespace: {limit}."
    return _without_longest_arrows(picture)


def _fits(picture: Picture) -> bool:
    return len(picture.boxes) <= MOST_BOXES and len(picture.arrows) <= MOST_ARROWS


def _size(picture: Picture) -> str:
    return f"{len(picture.boxes):,} boxes and {len(picture.arrows):,} arrows"


def _without_longest_arrows(picture: Picture) -> Picture:
    """Where long arrows are many, a box names its far neighbours instead."""
    ranks = picture.ranks()
    crossings = [max(abs(ranks[head] - ranks[tail]) - 1, 0) for tail, head, _ in picture.arrows]
    spans = list(zip(picture.arrows, crossings, strict=True))
    reaching = Counter(tail for (tail, _, _), crossed in spans if crossed)
    hubs = {tail for tail, number in reaching.items() if number > _MOST_FAR_USES}
    longest = _longest_affordable(crossed for (tail, _, _), crossed in spans if tail not in hubs)
    kept = Picture(dict(picture.boxes), [], picture.remark)
    far: dict[tuple[Key, str], list[str]] = defaultdict(list)
    for (tail, head, link), crossed in spans:
        if crossed <= (0 if tail in hubs else longest) or "joint" in (tail[0], head[0]):
            kept.arrows.append((tail, head, link))
            continue
        kept.undrawn.append((tail, head, link))
        if link == "release order":
            far[tail, "released before"].append(_name(picture, head))
        else:
            far[head, "← also takes"].append(_name(picture, tail))
    for (key, words), names in far.items():
        note = f"{words} {first_few(names, _MOST_NAMED)}"
        kept.boxes[key] = replace(kept.boxes[key], notes=(*kept.boxes[key].notes, note))
    return kept


def _name(picture: Picture, key: Key) -> str:
    return picture.boxes[key].title if key[0] == "group" else key[1]


def _longest_affordable(crossings: Iterable[int]) -> int:
    """How many ranks an arrow may cross, if all the shorter ones are drawn too."""
    longest = total = 0
    for crossed, arrows in sorted(Counter(crossings).items()):
        if (total := total + crossed * arrows) > _MOST_CROSSINGS:
            break
        longest = crossed
    return longest


def _fold(picture: Picture, folded: Collection[Frames]) -> Picture:
    keys: dict[Frames, Key] = {}
    shown_as: dict[Key, Key] = {}
    members: dict[Key, list[Box]] = defaultdict(list)
    for key, box in picture.boxes.items():
        outermost = next((each for each in outwards_in(box.frames) if each in folded), None)
        shown_as[key] = keys.setdefault(outermost, ("group", str(len(keys)))) if outermost else key
        members[shown_as[key]].append(box)
    groups = {key: _group_box(frames, members[key]) for frames, key in keys.items()}
    arrows = dict.fromkeys((shown_as[a], shown_as[b], link) for a, b, link in picture.arrows)
    return Picture(
        {key: groups.get(key, boxes[0]) for key, boxes in members.items()},
        [(tail, head, link) for tail, head, link in arrows if tail != head],
        picture.remark,
    )


def _group_box(frames: Frames, boxes: list[Box]) -> Box:
    kinds = Counter(box.kind for box in boxes if box.kind not in ("joint", "shutdown"))
    return Box(
        "group",
        frames[-1].title,
        notes=tuple(counted(number, kind) for kind, number in kinds.items()),
        is_output=any(box.is_output for box in boxes),
        nodes=tuple(node for box in boxes for node in box.nodes),
        names=tuple(dict.fromkeys(name for box in boxes for name in box.names)),
        frames=frames[:-1],
        folds=frames,
    )
