"""Draws a plan, or a run of it."""

import inspect
import os
import weakref
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._history import History
from sdax_hamilton._render import dot
from sdax_hamilton._render.drawing import Drawing, Subject
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.viewpoint import VIEWS, Viewpoint
from sdax_hamilton._wording import listing

_IMAGE_SUFFIXES = (".svg", ".png", ".pdf")
_SOURCE_SUFFIXES = (".dot", ".gv")
_PNG_DPI = 144


def draw(
    selection: Selection,
    *,
    view: str = "data",
    focus: str | Collection[str] | None = None,
    depth: int | None = None,
    history: History | None = None,
    states: Mapping[str, tuple[str, str]] | None = None,
    values: Callable[[str], Any] | None = None,
    path: str | os.PathLike[str] | None = None,
) -> Drawing:
    """The drawing, also written to `path` if given. A history or states colour its boxes."""
    viewpoint = Viewpoint.checked(view, focus, depth)
    picture = viewpoint.picture(selection)
    progress = None if history is None and states is None else Progress(history, states or {})
    drawing = dot.write(picture, progress.captions(picture) if progress else None)
    drawing.subject = Subject(selection, viewpoint, progress, _weakly(values))
    if path is not None:
        _save(drawing, Path(path))
    return drawing


def _weakly(values: Callable[[str], Any] | None) -> Callable[[str], Any] | None:
    """A drawing that a notebook keeps must not keep a scope or a workspace alive."""
    if not inspect.ismethod(values):
        return values
    method = weakref.WeakMethod(values)

    def value_of(name: str) -> Any:
        if (alive := method()) is None:
            raise KeyError(name)
        return alive(name)

    return value_of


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
        hint = f" For that view, pass view={path.name!r}." if path.name in VIEWS else ""
        raise ValueError(
            f"Cannot tell which format to write to {str(path)!r}: end the path in one of "
            f"{listing(_IMAGE_SUFFIXES + _SOURCE_SUFFIXES)}.{hint}"
        )
