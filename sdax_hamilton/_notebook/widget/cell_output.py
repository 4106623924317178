"""A widget in one output of a cell, and a static copy of it in the next.

The copy is what a saved, exported or untrusted notebook shows. A style rule hides it for as long as
the widget is on the page. They cannot share one output: JupyterLab would prefer the widget even
when its kernel has gone, and would draw it afresh, without the focus, whenever the copy changed.
"""

import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell
from markupsafe import Markup

from sdax_hamilton._notebook.kernel.ipykernel_internals import hear_at_once
from sdax_hamilton._render.style import static_bundle, tag

W = TypeVar("W")

BUTTON = "width:80px;flex:0 0 auto"

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PANEL = "> .jp-OutputArea-output.lm-Panel"
_VIEWLESS = f".jp-OutputArea-child:has({_PANEL}):not(:has({_PANEL} > *))"
_RULES = f"""
body:has(.sdax-live-ID) :is(.sdax-copy-ID, .jp-OutputArea-child:has(.sdax-copy-ID)),
{_VIEWLESS}:has(+ * .sdax-copy-ID) {{ display: none }}
.sdax-live.jupyter-widgets-disconnected::before,
.sdax-live .jupyter-widgets-disconnected::before {{ display: none }}
.sdax-scopes.jupyter-widgets-disconnected {{ opacity: 0.6 }}
.sdax-scopes.jupyter-widgets-disconnected::before {{ display: block; font: inherit;
  content: "The kernel has gone. This is the last that it showed." }}
"""
"""Hides the copy of a widget that shows, and the "model not found" of one that cannot.

A widget that loses its kernel while on the screen says so once, with no broken link on each part.
"""
_NOTHING = {"text/plain": "", "text/html": ""}
"""An output cannot be removed, and one with no type at all makes exporters warn."""


class _Root(ipywidgets.VBox):  # type: ignore[misc]
    was_fetched = False
    """Whether a page has asked for it, as one does that was reloaded."""

    def get_state(self, key: object = None, drop_defaults: bool = False) -> Any:
        self.was_fetched |= key is None and self.comm is not None
        return super().get_state(key, drop_defaults)


class CellOutput:
    """Owns its widgets, which the kernel would otherwise keep for ever."""

    def __init__(self, repaint: Callable[[], None]) -> None:
        self._repaint = repaint
        self._id = uuid.uuid4().hex
        # `%%capture` swaps the publisher, and would swallow the updates of earlier outputs.
        self._publisher: Any = InteractiveShell.instance().display_pub
        self._sent: set[str] = set()
        self._root: Any = None
        self._final_html: Any = None
        self._widgets: list[Any] = []
        self._shared: dict[object, Any] = {}
        self._messages = 0

    @property
    def is_shown(self) -> bool:
        """Whether it is in its cell yet."""
        return bool(self._sent)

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

    def button(
        self,
        label: str,
        action: Callable[[], None],
        *,
        css: str,
        tooltip: str = "",
        is_urgent: bool = False,
    ) -> Any:
        """A button, disabled at first, whose click does the action and then has it painted.

        An urgent one counts even while a cell blocks. Its action may be done twice for one click.
        """

        def click(_button: object) -> None:
            action()
            self._repaint()

        made = self.make(
            ipywidgets.Button, css=css, description=label, tooltip=tooltip, disabled=True
        )
        made.on_click(click)
        if is_urgent:
            hear_at_once(
                made.comm, lambda data: click(made) if data.get("method") == "custom" else None
            )
        return made

    def change(self, widget: Any, **traits: Any) -> None:
        """Send those of the traits that differ, in one message."""
        changed = {name: new for name, new in traits.items() if getattr(widget, name) != new}
        if changed:
            self._messages += 1
            with widget.hold_sync():
                for name, new in changed.items():
                    setattr(widget, name, new)

    def stack(self, kind: str, *children: Any) -> None:
        """Make these the output's widget."""
        self.adopt(_Root(children, layout=self._own(ipywidgets.Layout())))
        self._root.add_class(f"sdax-{kind}")

    def adopt(self, root: Any) -> None:
        """Make this the output's widget."""
        self._root = self._own(root)
        with root.hold_sync():
            root.add_class("sdax-live").add_class(f"sdax-live-{self._id}")

    def publish(self, html: str, text: str, *, svg: str | None = None) -> None:
        """Show the widget if it is not shown yet, and bring its copy up to date."""
        if not self.is_shown:
            view = {"version_major": 2, "version_minor": 0, "model_id": self._root.model_id}
            self._send({**_NOTHING, _WIDGET: view}, "widget")
        rules = tag("style", Markup(_RULES.replace("ID", self._id)))
        copy = tag("div", Markup(html), rules, class_=f"sdax-copy sdax-copy-{self._id}")
        self._send(static_bundle(copy, text, svg), "copy")

    def make_static(self, html: str, text: str, *, svg: str | None = None) -> None:
        """Show only the HTML, and remove the widgets from the kernel. This may be repeated."""
        self._send(static_bundle(Markup(html), text, svg), "copy")
        self._send(_NOTHING, "widget")
        if isinstance(self._root, _Root) and self._root.was_fetched:
            self._keep_as_widget(html)
        self._shared.clear()
        while self._widgets:
            self._widgets.pop().close()

    def take_message_count(self) -> int:
        """How many updates were sent since this was last asked."""
        count, self._messages = self._messages, 0
        return count

    def _keep_as_widget(self, html: str) -> None:
        # A reloaded page has forgotten our display id, and so ignores the static HTML. Closing the
        # widgets would leave it with nothing, so the root stays, with that HTML as its one child.
        if self._final_html is None:
            self._final_html = ipywidgets.HTML()
            self._root.children = [self._final_html]
            self._widgets.remove(self._root)
            self._widgets.remove(self._root.layout)
        self._final_html.value = html

    def _send(self, bundle: dict[str, Any], part: str) -> None:
        where = {"display_id": f"{self._id}-{part}"}
        self._publisher.publish(bundle, transient=where, update=part in self._sent)
        self._sent.add(part)
        self._messages += 1

    def _own(self, widget: W) -> W:
        self._widgets.append(widget)
        return widget
