"""A widget in a cell's output, with static HTML beside it and, in the end, in its place."""

import uuid
from typing import Any, TypeVar

import ipywidgets
from IPython.display import publish_display_data

W = TypeVar("W")

_WIDGET = "application/vnd.jupyter.widget-view+json"


class Output:
    """Owns its widgets, which the kernel would otherwise keep for ever."""

    def __init__(self) -> None:
        self._id = uuid.uuid4().hex
        self.is_shown = False
        self._widgets: list[Any] = []
        self._shared: dict[object, Any] = {}
        self._messages = 0

    def make(self, kind: type[W], *children: Any, css: str = "", **traits: Any) -> W:
        """A widget. Those that look alike share a layout and a style, each a widget of its own."""
        if css not in self._shared:
            rules = dict(rule.split(":") for rule in css.split(";") if rule)
            self._shared[css] = self._own(ipywidgets.Layout(**rules))
        if children:
            traits["children"] = children
        if style := getattr(kind, "style", None):
            if style.klass not in self._shared:
                self._shared[style.klass] = self._own(style.klass())
            traits["style"] = self._shared[style.klass]
        return self._own(kind(layout=self._shared[css], **traits))  # type: ignore[call-arg]

    def change(self, widget: Any, **traits: Any) -> None:
        """Send those of the traits that differ, in one message."""
        changed = {name: new for name, new in traits.items() if getattr(widget, name) != new}
        if changed:
            self._messages += 1
            with widget.hold_sync():
                for name, new in changed.items():
                    setattr(widget, name, new)

    def publish(self, html: str, text: str, widget: Any = None) -> None:
        """Show the widget, or only the HTML. Either way, the HTML is what an export keeps."""
        bundle = {"text/plain": text, "text/html": html}
        if widget is not None:
            bundle[_WIDGET] = widget.get_view_spec()
        publish_display_data(  # type: ignore[no-untyped-call]
            bundle, transient={"display_id": self._id}, update=self.is_shown
        )
        self.is_shown = True
        self._messages += 1

    def take_message_count(self) -> int:
        """How many updates were sent since this was last asked."""
        count, self._messages = self._messages, 0
        return count

    def close_widgets(self) -> None:
        """Remove them from the kernel and the page."""
        self._shared.clear()
        while self._widgets:
            self._widgets.pop().close()

    def _own(self, widget: W) -> W:
        self._widgets.append(widget)
        return widget
