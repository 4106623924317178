"""Makes a picture that is too large to lay out into one of modules and namespaces."""

from collections import Counter, defaultdict

from sdax_hamilton._render.picture import Box, Key, Picture
from sdax_hamilton._wording import counted

MOST_BOXES = 2_000
MOST_ARROWS = 6_000


def within_limits(picture: Picture) -> Picture:
    """The picture itself if it fits, or else folded. `ValueError` if even that is too large."""
    if _fits(picture):
        return picture
    folded = _fold(picture)
    limit = f"a drawing holds up to {MOST_BOXES:,} boxes and {MOST_ARROWS:,} arrows"
    if not _fits(folded):
        raise ValueError(
            f"Even folded by module and namespace, this graph has {_size(folded)}, and {limit}. "
            "Draw a plan of fewer outputs: driver.prepare([...]).visualize()."
        )
    folded.remark = f"Folded by module and namespace: {limit}."
    return folded


def _fits(picture: Picture) -> bool:
    return len(picture.boxes) <= MOST_BOXES and len(picture.arrows) <= MOST_ARROWS


def _size(picture: Picture) -> str:
    return f"{len(picture.boxes):,} boxes and {len(picture.arrows):,} arrows"


def _fold(picture: Picture) -> Picture:
    groups: dict[Key, list[Box]] = defaultdict(list)
    group_of = {key: ("group", box.group) for key, box in picture.boxes.items()}
    for key, box in picture.boxes.items():
        groups[group_of[key]].append(box)
    arrows = dict.fromkeys((group_of[a], group_of[b], link) for a, b, link in picture.arrows)
    return Picture(
        {key: _group_box(key[1], boxes) for key, boxes in groups.items()},
        [(tail, head, link) for tail, head, link in arrows if tail != head],
    )


def _group_box(name: str, boxes: list[Box]) -> Box:
    kinds = Counter(box.kind for box in boxes if box.kind not in ("joint", "shutdown"))
    return Box(
        "group",
        name,
        notes=tuple(counted(number, kind) for kind, number in kinds.items()),
        is_output=any(box.is_output for box in boxes),
        nodes=tuple(node for box in boxes for node in box.nodes),
    )
