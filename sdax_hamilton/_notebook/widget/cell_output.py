"""A widget in a cell's output, with static HTML beside it and, in the end, in its place.

JupyterLab prefers a widget to the HTML beside it even when its kernel has gone, and then shows only
"model not found". So a second output holds a spare copy, which is hidden in every other case.
"""

import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell

from sdax_hamilton._notebook.kernel.ipykernel_internals import hear_at_once
from sdax_hamilton._notebook.widget import markup

W = TypeVar("W")

BUTTON = "width:80px;flex:0 0 auto"

_WIDGET = "application/vnd.jupyter.widget-view+json"
_PANEL = "> .jp-OutputArea-output.lm-Panel"
_VIEWLESS = f".jp-OutputArea-child:has({_PANEL}):not(:has({_PANEL} > *))"
_WITHOUT_KERNEL = f"""<style>
{_VIEWLESS} + * .sdax-spare {{ display: block !important }}
{_VIEWLESS}:has(+ * .sdax-spare) {{ display: none }}
.jp-OutputArea-child:has({_PANEL}.jupyter-widgets) ~ * .sdax-spare {{ display: block !important }}
.sdax-live .jupyter-widgets-disconnected::before {{ display: none }}
.sdax-live.jupyter-widgets-disconnected {{ opacity: 0.6 }}
.sdax-live.jupyter-widgets-disconnected::before {{
  content: "The kernel has gone. This is the last that it showed."; font: inherit }}
</style>"""
"""Shows the spare in place of a widget that has no view, or after it if a print came between.

A widget that loses its kernel while on the screen gets one line, not a broken link on each part.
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
            ipywidgets.Button, css=css, description=label, tooltip=tooltip or None, disabled=True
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
        self._root = self.make(_Root, *children)
        with self._root.hold_sync():
            self._root.add_class("sdax-live").add_class(f"sdax-{kind}")

    def publish(self, html: str, text: str) -> None:
        """Show the widget, with the HTML beside it for a save or an export."""
        self._send({"text/plain": text, "text/html": html, _WIDGET: self._root.get_view_spec()})
        self.publish_spare(html)

    def publish_spare(self, html: str) -> None:
        """Refresh only the spare copy, which does not redraw the widget."""
        note = markup.remark("A saved copy. The live view needs the kernel that ran this cell.")
        spare = f'<div class="sdax-spare" hidden style="display:none">{html}{note}</div>'
        self._send({**_NOTHING, "text/html": spare + _WITHOUT_KERNEL}, "spare")

    def make_static(self, html: str, text: str) -> None:
        """Show only the HTML, and remove the widgets from the kernel. This may be repeated."""
        self._send({"text/plain": text, "text/html": html})
        self._send(_NOTHING, "spare")
        if self._root.was_fetched:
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

    def _send(self, bundle: dict[str, Any], part: str = "main") -> None:
        where = {"display_id": f"{self._id}-{part}"}
        self._publisher.publish(bundle, transient=where, update=part in self._sent)
        self._sent.add(part)
        self._messages += 1

    def _own(self, widget: W) -> W:
        self._widgets.append(widget)
        return widget
