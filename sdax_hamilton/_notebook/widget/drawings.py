"""Shows what `visualize` returns in the explorer."""

import asyncio
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from IPython.display import publish_display_data
from markupsafe import Markup

from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.cell_output import CellOutput
from sdax_hamilton._notebook.widget.explorer import Explorer
from sdax_hamilton._notebook.widget.graph_pane import GraphPane
from sdax_hamilton._notebook.widget.painter import Painter
from sdax_hamilton._render.drawing import Drawing, Subject, image_html
from sdax_hamilton._render.layout import Layout


class DrawingExplorer(Explorer):
    """A scope's drawing follows that scope. A workspace's stays as it was, and says so."""

    def __init__(self, drawing: Drawing, subject: Subject, painter: Painter) -> None:
        with suppress(RuntimeError):
            subject = replace(subject, loop=asyncio.get_running_loop())
        # The drawing itself is laid out, since the user may have added to it.
        self.layout = Layout(subject.viewpoint.picture(subject.selection), drawing)
        ready: Future[Layout] = Future()
        ready.set_result(self.layout)
        self.drawn_at = time.strftime("As of %H:%M:%S, not live.") if subject.progress else ""
        self._is_snapshot = bool(subject.progress and subject.progress.states)
        super().__init__(subject, GraphPane(subject, lambda: ready), painter)

    def _heading(self) -> dict[str, Any]:
        return {"html": str(markup.remark(self.drawn_at))} if self._is_snapshot else {}


class DrawingOutput(DrawingExplorer):
    """The same in a cell's output, with a static image beside it."""

    def __init__(self, drawing: Drawing, subject: Subject, painter: Painter) -> None:
        super().__init__(drawing, subject, painter)
        svg, description = self.layout.svg, self.layout.description
        note = markup.remark(self.drawn_at) if self.drawn_at else Markup()
        self._static = note + image_html(svg, description), repr(drawing)
        self._output = CellOutput(self.wake)
        self._output.adopt(self.widget)
        self.paint()
        self._output.publish(*self._static, svg=svg)

    def finish(self) -> None:
        self._output.make_static(*self._static, svg=self.layout.svg)
        super().finish()


def show(drawing: Drawing, painter: Painter) -> None:
    """Display the drawing in the cell that is running."""
    if drawing.subject is None:
        publish_display_data(drawing._repr_mimebundle_())  # type: ignore[no-untyped-call]
    else:
        painter.add(DrawingOutput(drawing, drawing.subject, painter))
