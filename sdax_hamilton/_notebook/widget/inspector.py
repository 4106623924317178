"""The widget that follows a run: four tabs and its buttons, then static HTML once it has closed."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from itertools import islice
from typing import Any

import ipywidgets
from markupsafe import Markup

from sdax_hamilton._notebook.widget import markup
from sdax_hamilton._notebook.widget.cell_displays import Display
from sdax_hamilton._notebook.widget.cell_output import BUTTON, CellOutput
from sdax_hamilton._notebook.widget.graph_layouts import layout_of
from sdax_hamilton._notebook.widget.painter import View
from sdax_hamilton._notebook.widget.resource_chooser import ResourceChooser
from sdax_hamilton._notebook.widget.watch import Watch
from sdax_hamilton._plain_text import describe
from sdax_hamilton._render.drawing import image_html
from sdax_hamilton._render.failures import failures_html
from sdax_hamilton._render.layout import Layout
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.style import RULE, panel
from sdax_hamilton._render.table import NOT_RECORDED, table_html, table_text
from sdax_hamilton._render.timeline import timeline
from sdax_hamilton._run_view import Command

_TABS = ("Resources", "Graph", "Timeline", "Failures")
_CHARTS = ("Graph", "Timeline")
_SCROLLS = "margin:0;max_height:720px;overflow:auto"
_UNBOUNDED = """<style>.sdax-live .sdax-graph, .sdax-live .sdax-timeline {
  max-height: none !important; overflow: visible !important }</style>"""
"""Each update replaces a chart and would reset its scroll bar, so the widget around it scrolls."""
_DETAILS = "Each resource"
_MOST_NODES_UNASKED = 60
"""A larger graph is laid out, and so saved, only if its tab is opened."""
_MOST_SAVED_RESOURCES = 15
_SPARE_PAUSE = 5.0
"""Seconds by which the copy that a save keeps may lag behind a run."""


class Inspector(Display, View):
    """Shows one run at a time. Hold the painter's lock to use it; clicks need none."""

    def __init__(self, watch: Watch, repaint: Callable[[], None]) -> None:
        self.watch = watch
        self._repaint = repaint
        self._has_cell_ended = self._is_static = False
        self._output = CellOutput(repaint)
        self._build()
        self.show(watch)
        self.paint()

    def show(self, watch: Watch) -> None:
        self.watch = watch
        self._chooser.show(watch)
        self._layout: Future[Layout] | None = None
        self._painted: object = None
        self._published: object = None
        self._spared: object = None
        self._changed_at = self._painted_at = self._spared_at = time.monotonic()
        self._failed_clicks = 0

    def end_cell(self) -> None:
        self._has_cell_ended = True

    def paint(self) -> int:
        watch = self.watch
        if watch.failed_clicks > self._failed_clicks:
            self._failed_clicks = watch.failed_clicks
            self._output.change(self._tabs, selected_index=_TABS.index("Failures"))
        if self._has_cell_ended and watch.history.phase == "closed" and not watch.is_acting:
            self._paint_closed()
        elif self._is_due():
            self._paint_controls()
            self._paint_tab()
            self._publish_for_saving()
        self._publish_spare()
        return self._output.take_message_count()

    def finish(self) -> None:
        self._make_static()
        self.is_finished = True

    def _build(self) -> None:
        make = self._output.make
        self._title = make(ipywidgets.HTML, css="flex:1 1 auto;margin:0")
        self._step = self._button("Step", "Release the next resource, as a success", "step")
        self._close = self._button("Close", "End as a success: shutdowns commit", "close")
        self._abort = self._button("Cancel", "End as a cancellation: they roll back", "abort")
        unpainted = markup.remark("Waiting for the kernel…")
        self._pages = {
            tab: make(
                ipywidgets.HTML, css=_SCROLLS if tab in _CHARTS else "margin:0", value=unpainted
            )
            for tab in _TABS
        }
        self._chooser = ResourceChooser(self._output, self.watch, self._repaint)
        table, *others = self._pages.values()
        resources = make(ipywidgets.VBox, table, self._chooser.widget)
        self._tabs = make(ipywidgets.Tab, resources, *others, titles=_TABS)
        self._tabs.observe(lambda _: self._repaint(), "selected_index")
        buttons = self._step, self._close, self._abort
        head = make(ipywidgets.HBox, self._title, *buttons, css="align_items:center")
        self._output.stack("inspector", head, self._tabs)

    def _button(self, label: str, tooltip: str, action: Command) -> Any:
        return self._output.button(
            label,
            lambda: self.watch.act(action),
            css=BUTTON,
            tooltip=tooltip,
            is_urgent=action == "abort",
        )

    @property
    def _tab(self) -> str:
        return _TABS[self._tabs.selected_index or 0]

    def _is_due(self) -> bool:
        """Whether to redraw: at once after a change, else ever more rarely, for the timers."""
        watch, run, now = self.watch, self.watch.run, time.monotonic()
        state = (
            *(watch.history.version, watch.was_just_clicked, watch.is_acting, watch.notice),
            *(self._has_cell_ended, watch.is_in_block),
            *(self._tab, self._chooser.state, self._has_layout()),
        )
        if state != self._painted:
            self._painted, self._changed_at = state, now
        else:
            pause = min(max(0.5, (now - self._changed_at) / 10), 60)
            # A redraw would fold what the user has unfolded.
            is_still = watch.history.phase == "open" and "<details" in self._pages[self._tab].value
            if run is None or is_still or now - self._painted_at < pause:
                return False
        self._painted_at = now
        return True

    def _paint_controls(self) -> None:
        watch, change = self.watch, self._output.change
        phase = watch.history.phase
        may_release = watch.may_close and not watch.is_acting
        order = watch.release_order if phase == "open" and not watch.is_in_block else []
        aside = f"next to release: {markup.names(order[:1])}" if order else ""
        if watch.is_in_block and phase == "open":
            aside = "in use by an <code>async with</code> block"
        change(self._title, value=markup.title(watch.outputs, aside, watch.notice))
        change(self._step, disabled=not (may_release and order))
        change(self._close, disabled=not may_release)
        change(
            self._abort,
            description="Cancel" if phase in ("pending", "running") else "Abort",
            disabled=not watch.may_abort,
        )
        report = watch.report
        failures = f"Failures ({len(report.failures):,})" if report else "Failures"
        change(self._tabs, titles=(*_TABS[:-1], failures))
        if self._tab == "Resources":
            self._chooser.paint(may_release)

    def _paint_tab(self) -> None:
        tab = self._tab
        if tab == "Graph" and self.watch.history.is_recorded:
            self._ask_for_layout()
        self._output.change(
            self._pages[tab],
            value=Markup(_UNBOUNDED) * (tab in _CHARTS) + self._page(tab, live=True),
        )

    def _page(self, tab: str, *, live: bool = False) -> str:
        history, now = self.watch.history, self.watch.now()
        if tab == "Resources":
            return table_html(history, now, live=live)
        if tab == "Failures":
            return failures_html(history, self.watch.report)
        if not history.is_recorded:
            return markup.remark(NOT_RECORDED)
        if tab == "Timeline":
            return timeline(history, now, live=live).html()
        if self._layout is None or not self._layout.done():
            return markup.remark("Laying out the graph…")
        if error := self._layout.exception():
            return markup.remark(describe(error))
        layout = self._layout.result()
        return image_html(layout.painted(Progress(history)), layout.description)

    def _ask_for_layout(self) -> None:
        if self._layout is None:
            self._layout = layout_of(self.watch.plan_key, self.watch.history.selection)

    def _has_layout(self) -> bool:
        return self._layout is not None and self._layout.done()

    def _publish_for_saving(self) -> None:
        """Refresh what a save would keep. That redraws the widget, so it is done rarely."""
        history = self.watch.history
        is_at_rest = self._has_cell_ended and history.phase == "open" and not self.watch.is_acting
        if is_at_rest and self._saves_its_graph():
            self._ask_for_layout()
        if not self._output.is_shown or (is_at_rest and self._published != history.version):
            self._published = self._spared = history.version
            self._output.publish(self._static_html(whole=False), self._text())

    def _publish_spare(self) -> None:
        """Keep the hidden spare copy recent, in case the kernel dies during a long run."""
        version, now = self.watch.history.version, time.monotonic()
        if not self._is_static and self._spared != version and now - self._spared_at > _SPARE_PAUSE:
            self._spared, self._spared_at = version, now
            self._output.publish_spare(self._static_html(whole=False))

    def _paint_closed(self) -> None:
        if self._saves_its_graph():
            self._ask_for_layout()
        is_complete = self._layout is None or self._layout.done()
        if is_complete or not self._is_static:
            self._make_static()
        self.is_finished = is_complete

    def _make_static(self) -> None:
        self._output.make_static(self._static_html(whole=True), self._text())
        self._is_static = True

    def _saves_its_graph(self) -> bool:
        history = self.watch.history
        return history.is_recorded and len(history.nodes) <= _MOST_NODES_UNASKED

    def _text(self) -> str:
        return table_text(self.watch.history, self.watch.now())

    def _static_html(self, *, whole: bool) -> str:
        history = self.watch.history
        html = markup.title(history.selection.outputs) + self._page("Resources")
        if whole:
            nodes = history.selection.nodes
            details = {
                nodes[name].label: markup.resource(
                    history, name, self.watch.shutdown_errors.get(name)
                )
                for name in islice(history.resources, _MOST_SAVED_RESOURCES)
            }
            chosen = self._chooser.chosen
            label = nodes[chosen].label if chosen else None
            folded = {
                _DETAILS: markup.sections(details, label),
                "Graph": self._has_layout() and self._page("Graph"),
                "Timeline": self._page("Timeline"),
                "Failures": (self.watch.report or history.tolerated_count)
                and self._page("Failures"),
            }
            in_view = self._tab if self._tab != "Resources" else chosen and _DETAILS
            html += markup.sections({tab: page for tab, page in folded.items() if page}, in_view)
        return panel("inspector", html, f"padding:4px 12px 8px;border:{RULE};border-radius:4px")
