"""Which part of a plan a drawing shows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._render.focus import focused
from sdax_hamilton._render.folding import within_limits
from sdax_hamilton._render.frames import Frames
from sdax_hamilton._render.picture import Picture, cleanup_picture, data_picture
from sdax_hamilton._wording import did_you_mean, listing

VIEWS = {"data": data_picture, "cleanup": cleanup_picture}


@dataclass(frozen=True, slots=True)
class Viewpoint:
    view: str = "data"
    focus: tuple[str, ...] = ()
    depth: int | None = None
    folded: frozenset[Frames] | None = None
    """`None` folds nothing, unless the drawing would be too large."""

    @classmethod
    def checked(cls, view: object, focus: object, depth: object) -> Self:
        """From the arguments of `visualize`."""
        if not isinstance(view, str) or view not in VIEWS:
            raise ValueError(
                f"view must be one of {listing(VIEWS)}, not {view!r}.{did_you_mean(view, VIEWS)}"
            )
        names = [focus] if isinstance(focus, str) else [] if focus is None else focus
        if not isinstance(names, Collection) or not all(isinstance(n, str) for n in names):
            raise TypeError(f"focus must be a node's name or a list of names, not {focus!r}.")
        if not names and (focus is not None or depth is not None):
            raise ValueError("Name at least one node to focus on, as in focus=['db'], depth=1.")
        if depth is not None and (type(depth) is not int or depth < 0):
            raise ValueError(f"depth must be None or an int of 0 or more, not {depth!r}.")
        return cls(view, tuple(names), depth)

    def picture(self, selection: Selection) -> Picture:
        """What is seen of the selection from here."""
        picture = VIEWS[self.view](selection)
        if self.focus:
            picture = focused(picture, self.focus, self.depth)
        return within_limits(picture, self.folded)
