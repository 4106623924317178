"""The marks, colours and HTML that all views share.

HTML has inline styles only, since an untrusted notebook drops the rest. Text takes the page's
colour, and backgrounds are translucent tints, so one document suits a light and a dark theme.
"""

import html
from collections.abc import Iterable
from dataclasses import dataclass

from sdax_hamilton._plain_text import SHORT, one_line


@dataclass(frozen=True, slots=True)
class Colour:
    """A middle tone, which shows on white and on black."""

    red: int
    green: int
    blue: int

    def __str__(self) -> str:
        return self.pale(1)

    def tint(self, opacity: float) -> str:
        """Translucent, for HTML."""
        return f"rgba({self.red},{self.green},{self.blue},{opacity})"

    def pale(self, strength: float) -> str:
        """Mixed with white, for a drawing, whose text is always dark."""
        parts = (round(255 - (255 - part) * strength) for part in (self.red, self.green, self.blue))
        return "#" + bytes(parts).hex()


GREY = Colour(128, 136, 148)
BLUE = Colour(52, 128, 235)
GREEN = Colour(36, 156, 84)
AMBER = Colour(212, 132, 12)
RED = Colour(229, 72, 77)
PURPLE = Colour(150, 100, 228)
TEAL = Colour(16, 156, 164)

STATES = {
    "waiting": ("○", GREY),
    "pending": ("○", GREY),
    "queued": ("⋯", GREY),
    "running": ("▸", BLUE),
    "acquiring": ("▸", BLUE),
    "backing off": ("↻", BLUE),
    "done": ("✓", GREEN),
    "failed": ("✗", RED),
    "cancelled": ("⊘", GREY),
    "held": ("●", AMBER),
    "open": ("●", AMBER),
    "releasing": ("◐", PURPLE),
    "closing": ("◐", PURPLE),
    "released": ("✓", GREEN),
    "closed": ("✓", GREEN),
    "release failed": ("✗", RED),
}
"""Each state has a mark as well as a colour, and is always named too."""

MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
FAINT = "opacity:0.7"
RULE = f"1px solid {GREY.tint(0.3)}"
NO_WRAP = "white-space:nowrap"
WRAPS = "white-space:pre-wrap;overflow-wrap:break-word"
_CELL = f"padding:3px 10px 3px 0;text-align:left;vertical-align:top;border-bottom:{RULE}"


def escaped(text: str, most: int = SHORT) -> str:
    """Users' text, made safe for HTML content, an attribute, or a Graphviz label."""
    return html.escape(one_line(text, most))


def marked(state: str) -> str:
    """`✓ done`."""
    return f"{STATES[state][0]} {state}"


def span(style: str, markup: str) -> str:
    """Style some markup."""
    return f'<span style="{style}">{markup}</span>'


def pill(colour: Colour, markup: str) -> str:
    """A small rounded label."""
    shape = "padding:1px 8px;border-radius:10px;white-space:nowrap"
    return span(f"{shape};background-color:{colour.tint(0.18)}", markup)


def state_pill(state: str, words: str | None = None) -> str:
    """The state's mark and colour, with its name or other words."""
    mark, colour = STATES[state]
    return pill(colour, f"{span(f'color:{colour}', mark)} {words or state}")


def panel(kind: str, markup: str, style: str = "") -> str:
    """The outermost element of a view. Its classes stop MathJax from reading `$` as maths."""
    return (
        f'<div class="sdax-{kind} tex2jax_ignore mathjax_ignore" '
        f'style="font-size:13px;line-height:1.6;text-align:left;{style}">{markup}</div>'
    )


def collapsible(title: str, markup: str, *, is_open: bool) -> str:
    """An indented section that the reader can fold, with no script and no kernel."""
    return (
        f"<details{' open' * is_open}>"
        f'<summary style="cursor:pointer;display:list-item;{WRAPS}">{title}</summary>'
        f'<div style="margin:0 0 2px 4px;padding-left:14px;border-left:{RULE}">{markup}</div>'
        "</details>"
    )


def table(headings: Iterable[str], rows: Iterable[Iterable[tuple[str, str]]]) -> str:
    """A table whose cells are each some extra style and some markup."""
    look = f"{_CELL};{FAINT};font-weight:normal;{NO_WRAP}"
    head = "".join(f'<th style="{look}">{heading}</th>' for heading in headings)
    cells = ("".join(f'<td style="{_CELL};{s}">{markup}</td>' for s, markup in r) for r in rows)
    body = "".join(f'<tr style="background:transparent">{row}</tr>' for row in cells)
    return (
        '<table style="margin:6px 0 0 0;border-collapse:collapse;table-layout:auto;font-size:13px">'
        f'<thead style="border:none"><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    )


def duration(seconds: float) -> str:
    """`40 µs`, `12 ms`, `1.5 s`, `2 min 5 s`, `1 h 2 min`."""
    seconds = max(seconds, 0)
    if seconds >= 3600:
        return f"{seconds // 3600:.0f} h {seconds % 3600 // 60:.0f} min"
    if seconds >= 60:
        return f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s"
    scale, unit = (
        (1, "s") if seconds >= 0.995 else (1e3, "ms") if seconds >= 995e-6 else (1e6, "µs")
    )
    amount = seconds * scale
    return f"{round(amount, 1 if amount < 10 else None):g} {unit}"
