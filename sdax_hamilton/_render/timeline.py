"""Draws a run against time, as HTML and as text."""

from typing import NamedTuple

from markupsafe import Markup

from sdax_hamilton._history import History
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render import style
from sdax_hamilton._render.lanes import WAITS, Bar, Kind, Lane, lanes
from sdax_hamilton._render.style import AMBER, BLUE, FAINT, GREY, MONO, PURPLE, RED, duration, span
from sdax_hamilton._render.time_axis import TimeAxis
from sdax_hamilton._wording import counted

MOST_LANES = 200
_ROOMY_LANES = 40
_TEXT_WIDTH = 56
_CRITICAL = "◆"


class _Look(NamedTuple):
    character: str
    height: int
    css: str
    mark: str = ""


# Later ones are drawn over earlier ones. Each differs in form as well as in colour.
_LOOKS: dict[Kind, _Look] = {
    "held": _Look("─", 4, f"background-color:{AMBER}"),
    "queued": _Look("·", 2, f"border-top:2px dotted {GREY}"),
    "backoff": _Look("~", 2, f"border-top:2px dashed {RED}"),
    "attempt": _Look("█", 12, f"background-color:{BLUE};border-radius:2px"),
    "cancelled": _Look("░", 12, f"border:1px dashed {GREY};background-color:{GREY.tint(0.2)}"),
    "release": _Look("▒", 12, f"border:2px solid {PURPLE};background-color:{PURPLE.tint(0.3)}"),
    "failed": _Look("x", 12, f"background-color:{RED};border-radius:2px", "✗"),
}
_LAYERS = list(_LOOKS)


class Timeline:
    """A run against time, as it stood when asked for. `str()` gives text; a notebook, a chart."""

    def __init__(self, every_lane: list[Lane], start: float, end: float) -> None:
        important = sorted(every_lane, key=_importance, reverse=True)[:MOST_LANES]
        kept = {lane.name for lane in important}
        self._lanes = [lane for lane in every_lane if lane.name in kept]
        self._kinds = [k for k in _LOOKS if any(b.kind == k for e in important for b in e.bars)]
        busy = [(b.start, b.end) for lane in every_lane for b in lane.bars if b.kind != "held"]
        self._axis = TimeAxis(start, end, busy)
        self._title = f"{counted(len(every_lane), 'node')} in {duration(end - start)}"
        if len(kept) < len(every_lane):
            self._title += f"; showing {len(kept)}: failed, critical, then slowest"
        self._start = start

    def __repr__(self) -> str:
        names = [one_line(lane.name, 32) for lane in self._lanes]
        width = max(map(len, names), default=0)
        lines = [self._title]
        for name, lane in zip(names, self._lanes, strict=True):
            mark = _CRITICAL if lane.is_critical else " "
            lines.append(f"{mark} {name:{width}} |{self._lane_text(lane)}| {_total(lane)}")
        if self._lanes:
            keys = [f"{_LOOKS[kind].character} {kind}" for kind in self._kinds]
            lines.append("  ".join([*keys, f"{_CRITICAL} critical path"]))
        if cuts := [duration(s.end - s.start) for s in self._axis.stretches if s.is_cut]:
            lines.append(one_line(f"Idle time cut short: {', '.join(cuts)}"))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        if not self._lanes:
            return style.panel("timeline", "No node has started.")
        height = 22 if len(self._lanes) <= _ROOMY_LANES else 15
        margin = 28 + 7.3 * min(max(len(lane.name) for lane in self._lanes), 32)
        rows = "".join(self._lane_html(lane, height, margin) for lane in self._lanes)
        chart = (
            f'<div style="position:relative;margin:4px 130px 0 {margin:.0f}px;padding-top:20px">'
            f"{self._grid_html()}{rows}</div>"
        )
        return style.panel(
            "timeline",
            Markup(f"<div><b>{self._title}</b>{self._legend_html()}</div>{chart}"),
            "padding:4px 0;min-width:560px;max-width:1100px;max-height:720px;overflow:auto",
        )

    def _lane_text(self, lane: Lane) -> str:
        cells = [" "] * _TEXT_WIDTH
        for bar in _layered(lane):
            first = min(int(self._axis.place(bar.start) * _TEXT_WIDTH), _TEXT_WIDTH - 1)
            last = max(round(self._axis.place(bar.end) * _TEXT_WIDTH), first + 1)
            cells[first:last] = _LOOKS[bar.kind].character * (last - first)
        return "".join(cells)

    def _legend_html(self) -> str:
        keys: list[str] = [
            span(f"display:inline-block;vertical-align:middle;width:18px;{_box(look)}", look.mark)
            + f" {kind}"
            for kind, look in _LOOKS.items()
            if kind in self._kinds
        ]
        keys.append(f"{_CRITICAL} critical path")
        return "".join(span("margin-left:16px;font-size:12px;white-space:nowrap", k) for k in keys)

    def _grid_html(self) -> str:
        column = f"position:absolute;top:0;bottom:0;font-size:11px;white-space:nowrap;{FAINT}"
        ticks = [
            f'<div style="{column};left:{place:.2%};padding-left:3px;border-left:{style.RULE}">'
            f"{label}</div>"
            for place, label in self._axis.ticks()
        ]
        cuts = [
            f'<div title="Idle, and cut short" style="{column};left:{cut.left:.2%};'
            f"width:{cut.width:.2%};text-align:center;overflow:hidden;"
            f'background-color:{GREY.tint(0.2)}">⋯ {duration(cut.end - cut.start)} ⋯</div>'
            for cut in self._axis.stretches
            if cut.is_cut
        ]
        return "".join(ticks + cuts)

    def _lane_html(self, lane: Lane, height: int, margin: float) -> str:
        name: str = style.escaped(lane.name, 32)
        name = f"<b>{_CRITICAL} {name}</b>" if lane.is_critical else name
        side = "position:absolute;white-space:nowrap"
        bars = "".join(self._bar_html(lane, bar, height) for bar in _layered(lane))
        return (
            f'<div style="position:relative;height:{height}px;line-height:{height}px">'
            f'<div style="{side};{MONO};right:100%;padding-right:8px">{name}</div>{bars}'
            f'<div style="{side};{FAINT};font-size:12px;left:100%;padding-left:12px">'
            f"{_total(lane)}</div></div>"
        )

    def _bar_html(self, lane: Lane, bar: Bar, height: int) -> str:
        look = _LOOKS[bar.kind]
        left, right = self._axis.place(bar.start), self._axis.place(bar.end)
        top = (height - look.height) // 2
        if bar.kind in WAITS and bar.entries > 1:
            # Some items wait while others run, so their line goes under the bar.
            top = height - look.height
        tip = (
            f"{bar.kind}{f' ({bar.entries:,} times)' if bar.entries > 1 else ''}: "
            f"{duration(bar.end - bar.start)}, from {duration(bar.start - self._start)}"
        )
        paler = ";opacity:0.55" if bar.kind == "attempt" and not lane.is_critical else ""
        return (
            f'<div title="{tip}" style="position:absolute;top:{top}px;left:{left:.2%};'
            f'width:{right - left:.2%};min-width:{11 if look.mark else 3}px;{_box(look)}{paler}">'
            f"{look.mark}</div>"
        )


def timeline(history: History, now: float) -> Timeline:
    """The run so far. `now` is on the clock of its events."""
    start = now if history.started is None else history.started
    end = now if history.ended is None else history.ended
    return Timeline(lanes(history, end), start, end)


def _importance(lane: Lane) -> tuple[bool, bool, float]:
    return any(bar.kind == "failed" for bar in lane.bars), lane.is_critical, lane.working


def _layered(lane: Lane) -> list[Bar]:
    return sorted(lane.bars, key=lambda bar: _LAYERS.index(bar.kind))


def _total(lane: Lane) -> str:
    return duration(lane.working) + (f", {lane.calls:,} calls" if lane.calls > 1 else "")


def _box(look: _Look) -> str:
    text = ";color:white;font-size:10px;line-height:12px;text-align:center" if look.mark else ""
    return f"box-sizing:border-box;height:{look.height}px;{look.css}{text}"
