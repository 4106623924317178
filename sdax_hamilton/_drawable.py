"""The `visualize` that drivers, plans, scopes and workspaces share."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import refuses_plainly

if TYPE_CHECKING:
    import graphviz


class Drawable:
    """Something that can draw its graph."""

    @refuses_plainly
    def visualize(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        view: Literal["data", "cleanup"] = "data",
        focus: str | Collection[str] | None = None,
        depth: int | None = None,
    ) -> "graphviz.Digraph":
        """Draw the graph, with its ownership and release order. No `dot` program is needed.

        A driver draws every node, and a plan those that it runs. A scope also marks each with its
        state. A workspace draws the dataflow as it now stands, with what is fresh, stale, failed
        and held.

        Args:
            path: Also write the drawing there, as SVG, PNG, PDF or DOT by its suffix.
            view: `"cleanup"` keeps only the resources and their release order.
            focus: Keep only these nodes, and what lies upstream and downstream of them.
            depth: How many arrows away from `focus` to go. `None` goes all the way.
        """
        from sdax_hamilton._render.graph import draw

        selection, progress = self._to_draw()
        return draw(selection, view=view, focus=focus, depth=depth, path=path, **progress)

    def _to_draw(self) -> tuple[Selection, dict[str, Any]]:
        """The nodes, and those arguments of `draw` that say how far they have got."""
        raise NotImplementedError
