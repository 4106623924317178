"""A run against time, with what was slow and why, as HTML and as text."""

from collections import Counter
from collections.abc import Iterable

from markupsafe import Markup

from sdax_hamilton._history import History
from sdax_hamilton._plain_text import SHORT, elided, for_any_stream, one_line
from sdax_hamilton._render import attempts, style
from sdax_hamilton._render.chart import Chart
from sdax_hamilton._render.lanes import Lane, busy_seconds, lanes
from sdax_hamilton._render.outline import Branch, as_html, as_text
from sdax_hamilton._render.style import MONO, NO_WRAP, div, duration, span, tag
from sdax_hamilton._render.time_axis import TimeAxis
from sdax_hamilton._wording import counted

MOST_LANES = 200
_MOST_ROWS = 10
_MOST_TROUBLED = 20
_LABEL = 48
_HEADINGS = ("slowest nodes", *attempts.HEADINGS)


class Timeline:
    """A run against time, as it stood when asked for. `str()` gives text; a notebook, a chart."""

    def __init__(self, history: History, now: float, *, live: bool) -> None:
        start = now if history.started is None else history.started
        end = now if history.ended is None else history.ended
        every_lane = lanes(history, end)
        important = sorted(every_lane, key=_importance, reverse=True)[:MOST_LANES]
        self._labels = _distinct_labels(lane.name for lane in important)
        busy = [(b.start, b.end) for lane in every_lane for b in lane.bars if b.kind != "held"]
        shown = [lane for lane in every_lane if lane.name in self._labels]
        self._chart = Chart(shown, self._labels, TimeAxis(start, end, busy))
        length = busy_seconds(history, every_lane, end)
        self._title = f"{counted(len(every_lane), 'node')} in {duration(length)}"
        if len(shown) < len(every_lane):
            self._title += f"; showing {len(shown)}: failed, critical, then slowest"
        if not live and history.phase != "closed":
            self._title += f" · {style.as_of()}"
        slowest = sorted(important, key=lambda lane: -lane.working - lane.waiting)[:_MOST_ROWS]
        self._figures = {lane.name: attempts.figures(history, lane.name, end) for lane in slowest}
        by_lane = (attempts.troubles(history, lane.name, is_alone=False) for lane in shown)
        troubles = list(filter(None, by_lane))
        self._troubles = [branch for each in troubles[:_MOST_TROUBLED] for branch in each]
        if rest := [branch for each in troubles[_MOST_TROUBLED:] for branch in each]:
            more = f"and {counted(len(troubles) - _MOST_TROUBLED, 'more node')}"
            self._troubles.append(Branch([("faint", more)], rest, "on request"))

    def __repr__(self) -> str:
        lines = [self._title, *self._chart.lines()]
        if self._figures:
            rows = ((self._labels[name], *each) for name, each in self._figures.items())
            lines += ["", *style.columns([_HEADINGS, *rows])]
        if self._troubles:
            lines += ["", as_text(self._troubles)]
        return "\n".join(lines)

    def __str__(self) -> str:
        return for_any_stream(repr(self))

    def _repr_html_(self) -> Markup:
        return style.exportable(self.html(), repr(self))

    def html(self) -> Markup:
        """As a part of a larger view."""
        if not self._labels:
            return style.panel("timeline", "No node has started.")
        rows = (
            [
                (NO_WRAP, span(MONO, self._labels[name])),
                *((NO_WRAP, words) for words in each[:-1]),
                ("", one_line(each.waited)),
            ]
            for name, each in self._figures.items()
        )
        parts = (
            div("", tag("b", self._title), " ", self._chart.legend_html()),
            self._chart.html(),
            style.table(_HEADINGS, rows, self._figures),
            div("margin-top:8px", as_html(self._troubles)),
        )
        look = "padding:4px 0;max-width:1100px;max-height:720px;overflow:auto"
        return style.panel("timeline", style.joined(parts), look)


def timeline(history: History, now: float, *, live: bool = False) -> Timeline:
    """The run so far. `now` is on the clock of its events, and `live` is as for a table."""
    return Timeline(history, now, live=live)


def _importance(lane: Lane) -> tuple[bool, bool, float]:
    has_failed = any(bar.kind == "failed" for bar in lane.bars)
    return has_failed, lane.is_critical, lane.working + lane.waiting


def _distinct_labels(names: Iterable[str]) -> dict[str, str]:
    short = {name: elided(name, _LABEL) for name in names}
    uses = Counter(short.values())
    return {name: each if uses[each] == 1 else elided(name, SHORT) for name, each in short.items()}
