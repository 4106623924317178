"""Draws lanes of bars against time, as HTML and as text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render import style
from sdax_hamilton._render.lanes import WAITS, Bar, Kind, Lane
from sdax_hamilton._render.style import (
    AMBER,
    BLUE,
    FAINT,
    GREY,
    MONO,
    PURPLE,
    RED,
    div,
    duration,
    span,
    tag,
)
from sdax_hamilton._render.time_axis import TimeAxis

_ROOMY_LANES = 40
_TEXT_WIDTH = 56
_CRITICAL = "◆"
_NOTICEABLE_SHARE = 0.1
"""Of a lane's own time. A shorter wait is not named beside the lane."""


class _Look(NamedTuple):
    character: str
    height: int
    css: str
    mark: str = ""


# Later ones are drawn over earlier ones. Each differs in form as well as in colour.
_LOOKS: dict[Kind, _Look] = {
    "held": _Look("─", 4, f"background-color:{AMBER}"),
    "items": _Look("-", 1, f"background-color:{BLUE}"),
    "queued": _Look("·", 2, f"border-top:2px dotted {GREY}"),
    "backoff": _Look("~", 2, f"border-top:2px dashed {RED}"),
    "attempt": _Look("█", 12, f"background-color:{BLUE};border-radius:2px"),
    "cancelled": _Look("░", 12, f"border:1px dashed {GREY};background-color:{GREY.tint(0.2)}"),
    "release": _Look("▒", 12, f"border:2px solid {PURPLE};background-color:{PURPLE.tint(0.3)}"),
    "failed": _Look("x", 12, f"background-color:{RED};border-radius:2px", "✗"),
}
_LAYERS = list(_LOOKS)
_KEYS = {**{kind: kind for kind in _LOOKS}, "items": "waiting for items"}


class Chart:
    """Some lanes on one axis. `labels` has the name to show for each."""

    def __init__(self, lanes: Sequence[Lane], labels: Mapping[str, str], axis: TimeAxis) -> None:
        self._lanes = lanes
        self._labels = labels
        self._axis = axis
        self._kinds = [k for k in _LOOKS if any(b.kind == k for e in lanes for b in e.bars)]
        self._widest = max((len(labels[lane.name]) for lane in lanes), default=0)

    def lines(self) -> list[str]:
        """A line for each lane, then the legend."""
        lines = [
            f"{_CRITICAL if lane.is_critical else ' '} {self._labels[lane.name]:{self._widest}} "
            f"|{self._lane_text(lane)}| {_total(lane)}"
            for lane in self._lanes
        ]
        if self._lanes:
            keys = [f"{_LOOKS[kind].character} {_KEYS[kind]}" for kind in self._kinds]
            lines.append("  ".join([*keys, f"{_CRITICAL} critical path"]))
        if cuts := [duration(s.end - s.start) for s in self._axis.stretches if s.is_cut]:
            lines.append(one_line(f"Idle time cut short: {', '.join(cuts)}"))
        return lines

    def html(self) -> Markup:
        """The lanes, with their names to the left and their totals to the right."""
        height = 22 if len(self._lanes) <= _ROOMY_LANES else 15
        left = 28 + 7.3 * self._widest
        right = 16 + 6.6 * max(len(_total(lane)) for lane in self._lanes)
        return div(
            f"position:relative;margin:4px {right:.0f}px 0 {left:.0f}px;padding-top:20px;"
            "min-width:240px",
            *self._grid(),
            *(self._lane_html(lane, height) for lane in self._lanes),
        )

    def legend_html(self) -> Markup:
        """A key for each kind of bar that is drawn."""
        swatch = "display:inline-block;vertical-align:middle;width:18px"
        keys: list[str] = [
            span(f"{swatch};{_box(_LOOKS[kind])}", _LOOKS[kind].mark) + f" {_KEYS[kind]}"
            for kind in self._kinds
        ]
        keys.append(f"{_CRITICAL} critical path")
        look = "margin-left:12px;font-size:12px;white-space:nowrap"
        return style.joined((span(look, key) for key in keys), " ")

    def _lane_text(self, lane: Lane) -> str:
        cells = [" "] * _TEXT_WIDTH
        for bar in _layered(lane):
            left, right = self._axis.place(bar.start), self._axis.place(bar.end)
            if not _is_faint(bar, (right - left) * _TEXT_WIDTH, lane):
                first = min(int(left * _TEXT_WIDTH), _TEXT_WIDTH - 1)
                last = max(round(right * _TEXT_WIDTH), first + 1)
                cells[first:last] = _LOOKS[bar.kind].character * (last - first)
        return "".join(cells)

    def _grid(self) -> list[Markup]:
        column = f"position:absolute;top:0;bottom:0;font-size:11px;white-space:nowrap;{FAINT}"
        ticks = [
            div(f"{column};left:{place:.2%};padding-left:3px;border-left:{style.RULE}", label)
            for place, label in self._axis.ticks()
        ]
        cuts = [
            tag(
                "div",
                f"⋯ {duration(cut.end - cut.start)} ⋯",
                title="Idle, and cut short",
                style=f"{column};left:{cut.left:.2%};width:{cut.width:.2%};text-align:center;"
                f"overflow:hidden;background-color:{GREY.tint(0.2)}",
            )
            for cut in self._axis.stretches
            if cut.is_cut
        ]
        return ticks + cuts

    def _lane_html(self, lane: Lane, height: int) -> Markup:
        label, side = self._labels[lane.name], "position:absolute;white-space:nowrap"
        return tag(
            "div",
            tag(
                "div",
                tag("b", f"{_CRITICAL} {label}") if lane.is_critical else label,
                title=None if label == lane.name else one_line(lane.name, 400),
                style=f"{side};{MONO};right:100%;padding-right:8px",
            ),
            *(self._bar_html(lane, bar, height) for bar in _layered(lane)),
            div(f"{side};{FAINT};font-size:12px;left:100%;padding-left:12px", _total(lane)),
            style=f"position:relative;height:{height}px;line-height:{height}px",
            data_node=style.node_key(lane.name),
        )

    def _bar_html(self, lane: Lane, bar: Bar, height: int) -> Markup:
        look = _LOOKS[bar.kind]
        left, right = self._axis.place(bar.start), self._axis.place(bar.end)
        top = (height - look.height) // 2
        if bar.kind in WAITS and bar.kind != "items" and bar.entries > 1:
            # Some items wait while others run, so their line goes under the bar.
            top = height - look.height
        tip = (
            f"{_KEYS[bar.kind]}{f' ({bar.entries:,} times)' if bar.entries > 1 else ''}: "
            f"{duration(bar.end - bar.start - bar.paused)}, "
            f"from {duration(bar.start - self._axis.stretches[0].start)}"
        )
        opacity = 0.55 if bar.kind == "attempt" and not lane.is_critical else 1
        if _is_faint(bar, (right - left) * _TEXT_WIDTH, lane):
            opacity = 0.2
        return tag(
            "div",
            look.mark,
            title=f"{tip}. {bar.error}" if bar.error else tip,
            style=f"position:absolute;top:{top}px;left:{left:.2%};width:{right - left:.2%};"
            f"min-width:{11 if look.mark else 2}px;{_box(look)};opacity:{opacity}",
        )


def _is_faint(bar: Bar, columns: float, lane: Lane) -> bool:
    """Whether a bar is mostly pauses, or one of a source's instants. Solid, it would look slow."""
    if bar.kind != "attempt":
        return False
    is_instant = columns < 0.05 and lane.bars[0].kind == "items"
    return is_instant or bar.paused > 0.8 * (bar.end - bar.start)


def _layered(lane: Lane) -> list[Bar]:
    return sorted(lane.bars, key=lambda bar: _LAYERS.index(bar.kind))


def _total(lane: Lane) -> str:
    has_waited = lane.waiting > max(_NOTICEABLE_SHARE * lane.working, 0.001)
    waiting = f", {duration(lane.waiting)} waiting" if has_waited else ""
    return duration(lane.working) + waiting + (f", {lane.calls:,} calls" if lane.calls > 1 else "")


def _box(look: _Look) -> str:
    text = ";color:white;font-size:10px;line-height:12px;text-align:center" if look.mark else ""
    return f"box-sizing:border-box;height:{look.height}px;{look.css}{text}"
