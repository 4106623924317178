"""The widget: a graph, and a side panel for the node that is chosen in it.

The page sends each wish as a message that names an `ask`. That only changes what is to be shown,
on whichever thread it arrives, and the painter then sends whatever differs.
"""

import json
import time
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import anywidget
import traitlets

from sdax_hamilton._notebook.kernel.ipykernel_internals import hear_at_once
from sdax_hamilton._notebook.widget.buttons import Button
from sdax_hamilton._notebook.widget.graph_pane import GraphPane
from sdax_hamilton._notebook.widget.painter import Painter, View
from sdax_hamilton._notebook.widget.side_panel import SidePanel
from sdax_hamilton._render.drawing import Subject

_PAGE = {each.name: each.read_text("utf-8") for each in (files(__package__) / "page").iterdir()}
_MODULES = {name: text for name, text in _PAGE.items() if name.endswith(".js")}
_CLOCK = "%H:%M:%S"
_LONGEST_PAUSE = 60
_HEARTBEAT = 3
"""Seconds. A page is not told that its kernel has crashed, but notices when the time stops."""


class _Widget(anywidget.AnyWidget):
    """A front end may save these traits. So source and values are never traits, only messages.

    HTML goes as a plain `str`, since marimo would send `Markup` as an object.
    """

    _esm = f"{_PAGE['loader.js']}\nexport default async () => load({json.dumps(_MODULES)});"
    _css = _PAGE["explorer.css"]

    heading: Any = traitlets.Dict().tag(sync=True)
    scene: Any = traitlets.Dict().tag(sync=True)
    paints: Any = traitlets.Dict().tag(sync=True)
    page: Any = traitlets.Dict().tag(sync=True)
    heard: Any = traitlets.Dict().tag(sync=True)
    """For each page, the number of its last message. So a page knows that it has its answer."""
    is_live = traitlets.Bool().tag(sync=True)
    as_of = traitlets.Unicode().tag(sync=True)


class Explorer(View):
    """Explores a subject. Hold the painter's lock to use it; the page's messages need none."""

    def __init__(self, subject: Subject, graph: GraphPane, painter: Painter) -> None:
        self._painter = painter
        self._heard: dict[str, int] = {}
        self._beaten_at = time.monotonic()
        self._was_explored = False
        self._details: object = None
        self.follow(subject, graph)
        # Whole from the start: a page that is still restoring its widgets may miss early updates.
        self.widget = _Widget(**self._traits(), as_of=time.strftime(_CLOCK))
        self.widget.on_msg(lambda _widget, message, _buffers: self.hear(message))
        hear_at_once(self.widget.comm, self._hear_data)

    def follow(self, subject: Subject, graph: GraphPane) -> None:
        """Show something else."""
        self.graph = graph
        self.panel = SidePanel(subject, self.wake)
        self._progress = subject.progress
        self._painted: object = None
        self._changed_at = self._painted_at = time.monotonic()

    @property
    def is_in_use(self) -> bool:
        """Whether someone is exploring it, or has reloaded the page, which then ignores updates."""
        return self._was_explored or len(self._heard) > 1

    def wake(self) -> None:
        """Have it painted now."""
        self._painter.wake(self)

    def hear(self, message: Mapping[str, Any]) -> None:
        """Take a message from a page. Each may arrive twice: at once, and then in its turn."""
        if message["number"] > self._heard.get(message["page"], 0):
            self.panel.choose(message["node"])
            self._answer(message)
            self._heard[message["page"]] = message["number"]
            self.wake()

    def paint(self) -> int:
        # Asked first, so that the paint before a rest is of a run that had already ended.
        is_live = self._is_live()
        traits = self._traits() if self._is_due() else {}
        messages = self._paint_details() if traits else 0
        messages += self._send({**traits, "is_live": is_live})
        self.is_resting = not (is_live or self.graph.is_busy)
        return messages

    def finish(self) -> None:
        self.is_finished = True
        self._close_widget()

    def _close_widget(self) -> None:
        self.widget.layout.close()
        self.widget.close()

    def _traits(self) -> dict[str, Any]:
        heard = self._heard.copy()
        scene, paints = self.graph.show(self._progress)
        heading = {**self._heading(), "tools": self.graph.buttons(self.panel.name)}
        heading["notice"] = heading.get("notice") or self.graph.notice
        page = self._page()
        return {"heading": heading, "scene": scene, "paints": paints, "page": page, "heard": heard}

    def _send(self, traits: dict[str, Any]) -> bool:
        """Send those that differ, in one message, with the time."""
        changed = {name: new for name, new in traits.items() if getattr(self.widget, name) != new}
        now = time.monotonic()
        if not (changed or (traits["is_live"] and now - self._beaten_at > _HEARTBEAT)):
            return False
        self._beaten_at = now
        with self.widget.hold_sync():
            for name, new in {**changed, "as_of": time.strftime(_CLOCK)}.items():
                setattr(self.widget, name, new)
        return True

    def _hear_data(self, data: Mapping[str, Any]) -> None:
        if data.get("method") == "custom":
            self.hear(data["content"])

    def _answer(self, message: Mapping[str, Any]) -> None:
        ask = message["ask"]
        if ask == "hello":
            return
        self._was_explored = True
        if ask == "value":
            self.panel.toggle_value()
        else:
            self.graph.answer(ask, message.get("frame"), self.panel.name)

    def _is_live(self) -> bool:
        """Whether what it shows may change without a word from the page."""
        history = self._progress.history if self._progress else None
        return history is not None and history.phase != "closed"

    def _state(self) -> tuple[object, ...]:
        """Differs whenever there is something new to show."""
        history = self._progress.history if self._progress else None
        layout = self.graph.is_busy, self.graph.is_ready
        return history and history.version, self._heard.copy(), self.panel.value, *layout

    def _is_due(self) -> bool:
        """Whether to redraw: at once after a change, else ever more rarely, for the timers."""
        state, now = self._state(), time.monotonic()
        if state != self._painted:
            self._painted, self._changed_at = state, now
        elif now - self._painted_at < min(max(0.5, (now - self._changed_at) / 10), _LONGEST_PAUSE):
            return False
        self._painted_at = now
        return True

    def _paint_details(self) -> int:
        details = self.panel.details(self._node_buttons())
        # It is sent again after each message, which may have come from a page that lacks it.
        if (sent := (details, self._heard.copy())) == self._details:
            return 0
        self._details = sent
        if details:
            self.widget.send(details)
        return bool(details)

    def _heading(self) -> dict[str, Any]:
        """`html`, `buttons` and a `notice`, each optional."""
        return {}

    def _page(self) -> dict[str, Any]:
        """The `tabs`, the open `tab` and its `html`, if there are any."""
        return {}

    def _node_buttons(self) -> list[Button]:
        """What else may be done to the chosen node."""
        return []
