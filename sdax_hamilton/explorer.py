"""The explorer as a widget, for notebooks that have no IPython extensions, such as marimo."""

from typing import TYPE_CHECKING

from sdax_hamilton._notebook.widget.drawings import DrawingExplorer
from sdax_hamilton._notebook.widget.painter import Painter
from sdax_hamilton._render.drawing import Drawing

if TYPE_CHECKING:
    import anywidget
    import graphviz

__all__ = ["explore"]


def explore(drawing: "graphviz.Digraph") -> "anywidget.AnyWidget":
    """A widget in which the drawing can be zoomed, searched, folded and clicked.

    Args:
        drawing: What `visualize()` returned, on a driver, a plan, a scope or a workspace.
    """
    if not isinstance(drawing, Drawing) or drawing.subject is None:
        raise TypeError(
            f"explore takes what visualize() returns, not a {type(drawing).__name__} from "
            "elsewhere. Write explore(plan.visualize())."
        )
    painter = Painter()
    explorer = DrawingExplorer(drawing, drawing.subject, painter)
    explorer.paint()
    painter.add(explorer)
    return explorer.widget
