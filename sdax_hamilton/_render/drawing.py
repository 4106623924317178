"""A `graphviz.Digraph` that needs no `dot`: the Graphviz inside pygraphviz lays it out."""

import asyncio
import base64
import re
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import graphviz
from markupsafe import Markup

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.style import panel, static_bundle, tag
from sdax_hamilton._render.viewpoint import Viewpoint

_LAYOUT = """\
import sys
sys.path[:] = sys.argv[3:]
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(prog=sys.argv[1], format=sys.argv[2]))
"""
_SMALLEST_SCALE = 0.85
"""An image shrinks only so far, so that its smallest text keeps 9 pixels. Then it scrolls."""


def lay_out(source: str, format: str, engine: str = "dot") -> bytes:
    """Run Graphviz on DOT source, in a child process.

    In this one it would hold the GIL throughout, which stalls every run and the stop button, and
    its font library would print warnings into the cell.
    """
    # Some notebook hosts install packages into a folder that only `sys.path` knows of.
    command = [sys.executable, "-P", "-c", _LAYOUT, engine, format, *_import_path()]
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"Graphviz could not draw {format!r} (exit {done.returncode}): {reason}")
    return done.stdout


def _import_path() -> list[str]:
    """Without the working folder, where a user's `random.py` would hide the standard one."""
    return [str(each) for each in sys.path if Path(each).resolve() != Path.cwd()]


def image_html(svg: str, description: str) -> Markup:
    """A `data:` image, which an untrusted notebook keeps."""
    svg = svg.replace('<polygon fill="white" stroke="none"', '<polygon fill="none"', 1)
    points = re.findall(r'<svg width="(\d+)pt" height="(\d+)', svg[:1000])[0]
    width, height = (int(each) * 4 / 3 for each in points)
    # With its size given, the page does not jump while a repainted image loads.
    image = tag(
        "img",
        alt=description,
        width=f"{width:.0f}",
        height=f"{height:.0f}",
        style=f"max-width:100%;min-width:{width * _SMALLEST_SCALE:.0f}px;height:auto;margin:0",
        src=f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}",
    )
    return panel("graph", image, "overflow:auto;max-height:900px")


@dataclass(frozen=True, slots=True)
class Subject:
    """What a drawing is of, so that the explorer can tell more of it and draw it in other ways."""

    selection: Selection
    viewpoint: Viewpoint
    progress: Progress | None = None
    values: Callable[[str], Any] | None = None
    """Gives a node's value, or raises `KeyError` if it is not kept."""
    loop: asyncio.AbstractEventLoop | None = None
    """The loop on which values may be read."""


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph that shows in a notebook, and whose `pipe` and `render` work, with no `dot`."""

    subject: Subject | None = None
    """A copy has none, and shows as a plain image."""

    @property
    def description(self) -> str:
        """`Drawing of 3 nodes, 1 resource`."""
        return f"Drawing of {self.comment}"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "subject": None}

    def __repr__(self) -> str:
        return f"<{self.description}; save it with visualize('graph.svg')>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        svg = self.pipe(format="svg", encoding="utf-8")
        return static_bundle(image_html(svg, self.description), repr(self), svg)

    # These three are where the graphviz package would start `dot`.

    def _pipe_lines(self, engine: str, format: str, lines: Iterable[str], **_: Any) -> bytes:
        return lay_out("".join(lines), format, engine)

    def _pipe_lines_string(self, engine: str, format: str, lines: Iterable[str], **_: Any) -> str:
        return self._pipe_lines(engine, format, lines).decode()

    def _render(self, engine: str, format: str, source: str, outfile: Any = None, **_: Any) -> str:
        path = Path(outfile or f"{source}.{format}")
        path.write_bytes(lay_out(self.source, format, engine))
        return str(path)
