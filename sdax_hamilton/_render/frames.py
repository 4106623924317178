"""The frames around a drawing's boxes: modules, namespaces such as subdags, and fan-outs."""

from typing import Literal, NamedTuple

from sdax_hamilton._graph.selection import Selection


class Frame(NamedTuple):
    kind: Literal["module", "namespace", "fan-out", "given"]
    """Given values, such as inputs, are framed only to be folded in a very large drawing."""
    name: str

    @property
    def title(self) -> str:
        """What the frame is called, open or folded."""
        return f"for each item of {self.name}" if self.kind == "fan-out" else self.name


Frames = tuple[Frame, ...]
"""From the outermost in. It also stands for the last of them."""


def frames_around(selection: Selection, name: str) -> Frames:
    """Frames cannot overlap, so a whole fan-out lies in the module or namespace of its source."""
    inside = selection.nesting.get(name, ())
    own = _homes(selection, name)
    if not inside:
        return own
    outer = _homes(selection, inside[0])
    inner = (frame for frame in own if frame.kind == "namespace" and frame not in outer)
    return (*outer, *(Frame("fan-out", source) for source in inside), *inner)


def outwards_in(frames: Frames) -> list[Frames]:
    """Each of the frames, with those around it."""
    return [frames[: depth + 1] for depth in range(len(frames))]


def _homes(selection: Selection, name: str) -> Frames:
    node = selection.nodes[name]
    *spaces, _ = node.label.split(".", 4)
    if not spaces:
        return (Frame("module", node.module),)
    return tuple(Frame("namespace", ".".join(spaces[: n + 1])) for n in range(len(spaces)))
