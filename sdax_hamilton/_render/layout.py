"""A drawing that is laid out once, and painted again for each state of a run."""

import re
from typing import Any

from sdax_hamilton._render import dot
from sdax_hamilton._render.drawing import Drawing, lay_out
from sdax_hamilton._render.labels import shortened
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.picture import Picture
from sdax_hamilton._render.style import STATES, node_key


class Layout:
    """Making one blocks until Graphviz is done, but leaves the GIL free, so a thread can do it."""

    def __init__(self, picture: Picture, drawing: Drawing) -> None:
        self.picture = picture
        self.description = drawing.description
        self.svg = lay_out(drawing.source, "svg", drawing.engine).decode()
        self.frames = {id_: frames for frames, id_ in dot.frame_ids(picture).items()}
        """What a click folds, by the frame's id, or unfolds, by the id of its box."""
        self._ids = dot.box_ids(picture)
        self.frames.update((self._ids[k], b.folds) for k, b in picture.boxes.items() if b.folds)

    @classmethod
    def of(cls, picture: Picture, *, has_states: bool) -> "Layout":
        """With room in each box for any state, if it is to show them."""
        blanks = {key: dot.BLANK for key, box in picture.boxes.items() if box.nodes}
        return cls(picture, dot.write(picture, blanks if has_states else None))

    def painted(self, progress: Progress) -> str:
        """The SVG, with the run's present state in place of each blank."""
        captions = {self._ids[k]: each for k, each in progress.captions(self.picture).items()}
        head, *parts = re.split(r'(?=<g id="n\d+")', self.svg)
        return head + "".join(
            dot.repainted(part, *captions[id_]) if (id_ := part.split('"')[1]) in captions else part
            for part in parts
        )

    def scene(self) -> dict[str, Any]:
        """What the explorer's page needs to know, besides how things look."""
        ids, picture = self._ids, self.picture
        return {
            "svg": self.svg,
            "boxes": {
                ids[key]: {
                    "title": shortened(box.title),
                    "nodes": [(node_key(name), shortened(name)) for name in box.names],
                }
                for key, box in picture.boxes.items()
            },
            "flow": [(ids[tail], ids[head]) for tail, head in picture.flow()],
            "folds": {id_: shortened(frames[-1].title) for id_, frames in self.frames.items()},
            "legend": legend if len(legend := dot.legend_entries(picture)) > 1 else [],
            "remark": picture.remark,
        }

    def paints(self, progress: Progress) -> dict[str, tuple[str, str, str]]:
        """For the same page: each box's state, its colour and its caption."""
        return {
            self._ids[key]: (state, str(STATES[state][1]), words)
            for key, (state, words) in progress.captions(self.picture).items()
        }
