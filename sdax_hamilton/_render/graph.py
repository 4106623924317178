"""Draws a plan, or a run of it."""

import os
import re
from collections import Counter
from pathlib import Path

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._history import History
from sdax_hamilton._render import dot
from sdax_hamilton._render.drawing import Drawing, image_html, lay_out
from sdax_hamilton._render.folding import within_limits
from sdax_hamilton._render.picture import Box, Key, Picture, cleanup_picture, data_picture
from sdax_hamilton._render.style import GREY, STATES, marked
from sdax_hamilton._wording import did_you_mean, listing

_VIEWS = {"data": data_picture, "cleanup": cleanup_picture}
_IMAGE_SUFFIXES = (".svg", ".png", ".pdf")
_SOURCE_SUFFIXES = (".dot", ".gv")
_PNG_DPI = 144

_PAINTS = {
    state: dot.Paint(colour.pale(0.06 if colour is GREY else 0.22), str(colour), marked(state))
    for state, (_, colour) in STATES.items()
}
_UNCOMPUTED = dot.Paint(GREY.pale(0.06), str(GREY))
_BLANK = dot.Paint("#010101", "#020202", "\ue000")
"""Placeholders that a live layout is drawn with, to be replaced. No user's text can spell them."""

_STATES_BY_URGENCY = (
    *("release failed", "failed", "releasing", "acquiring", "running", "backing off", "queued"),
    *("held", "cancelled", "pending", "waiting", "released", "done"),
)


def draw(
    selection: Selection,
    *,
    view: str = "data",
    history: History | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Drawing:
    """The drawing, coloured by state if there is a history, and also written to `path` if given."""
    picture = _picture(selection, view)
    drawing = dot.write(picture, {} if history is None else _paints(picture, history))
    if path is not None:
        _save(drawing, Path(path))
    return drawing


class LiveGraph:
    """A drawing that is laid out once, and painted again for each state of a run.

    Making one blocks until the layout is done, but leaves the GIL free, so a thread can do it.
    """

    def __init__(self, selection: Selection, *, view: str = "data") -> None:
        self._picture = picture = _picture(selection, view)
        drawing = dot.write(
            picture,
            {key: _BLANK if box.nodes else _UNCOMPUTED for key, box in _painted(picture).items()},
        )
        self._description = f"Drawing of {drawing.comment}"
        svg = lay_out(drawing.source, "svg").decode()
        self._head, *parts = re.split(r'<g id="(n\d+)"', svg)
        keys = {box_id: key for key, box_id in dot.box_ids(picture).items()}
        self._pieces = [
            (keys[box_id], f'<g id="{box_id}"{rest}')
            for box_id, rest in zip(parts[::2], parts[1::2], strict=True)
        ]

    def svg(self, history: History) -> str:
        """The drawing in the run's present state."""
        paints = _paints(self._picture, history)
        return self._head + "".join(
            _repaint(piece, paints[key]) if key in paints else piece for key, piece in self._pieces
        )

    def html(self, history: History) -> str:
        """The same, as an image for a notebook."""
        return image_html(self.svg(history), self._description)


def _repaint(piece: str, paint: dot.Paint) -> str:
    return (
        piece.replace(f'fill="{_BLANK.fill}"', f'fill="{paint.fill}"')
        .replace(f'stroke="{_BLANK.line}"', f'stroke="{paint.line}"')
        .replace(_BLANK.caption, paint.caption)
    )


def _picture(selection: Selection, view: str) -> Picture:
    if not isinstance(view, str) or view not in _VIEWS:
        raise ValueError(
            f"view must be one of {listing(_VIEWS)}, not {view!r}.{did_you_mean(view, _VIEWS)}"
        )
    return within_limits(_VIEWS[view](selection))


def _painted(picture: Picture) -> dict[Key, Box]:
    return {key: box for key, box in picture.boxes.items() if box.kind != "joint"}


def _paints(picture: Picture, history: History) -> dict[Key, dot.Paint]:
    return {key: _paint(box, history) for key, box in _painted(picture).items()}


def _paint(box: Box, history: History) -> dot.Paint:
    if not box.nodes:
        return _UNCOMPUTED
    if box.kind == "group":
        states = Counter(_state(name, history) for name in box.nodes)
        state = min(states, key=_STATES_BY_URGENCY.index)
        detail = f"{states[state]:,} of {len(box.nodes):,}"
    else:
        (name,) = box.nodes
        state = _state(name, history)
        if not box.inside:
            return _PAINTS[state]
        started = history.fan_outs[box.inside[-1]].started
        detail = f"{_items_counted(name, state, history):,} of {started:,}"
    paint = _PAINTS[state]
    return dot.Paint(paint.fill, paint.line, f"{paint.caption} · {detail}")


def _items_counted(name: str, state: str, history: History) -> int:
    """The items that are in the state, or for a node at work, those it is done with."""
    if name in history.fan_outs:
        return history.fan_outs[name].ended
    node, resource = history.nodes[name], history.resources.get(name)
    if resource is None or state == "failed":
        return node.failed if state == "failed" else node.succeeded
    counts = {"held": resource.count("held"), "release failed": resource.failed}
    return counts.get(state, resource.released)


def _state(name: str, history: History) -> str:
    """A resource's own state, unless the trouble was in acquiring it."""
    state = history.nodes[name].state
    resource = history.resources.get(name)
    if resource is None or state in ("queued", "backing off"):
        return state
    return state if state == "failed" and not resource.failed else resource.state


def _save(drawing: Drawing, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in _SOURCE_SUFFIXES:
        path.write_text(drawing.source, encoding="utf-8")
    elif suffix in _IMAGE_SUFFIXES:
        if suffix == ".png":
            drawing = drawing.copy()
            drawing.graph_attr["dpi"] = str(_PNG_DPI)
        path.write_bytes(drawing.pipe(format=suffix[1:]))
    else:
        hint = f" For that view, pass view={path.name!r}." if path.name in _VIEWS else ""
        raise ValueError(
            f"Cannot tell which format to write to {str(path)!r}: end the path in one of "
            f"{listing(_IMAGE_SUFFIXES + _SOURCE_SUFFIXES)}.{hint}"
        )
