"""The marks, colours and HTML that all views share.

HTML has inline styles only, since an untrusted notebook drops the rest. Text takes the page's
colour, and backgrounds are translucent tints, so one document suits a light and a dark theme.

Build HTML only with these functions. They escape every plain `str`, so a forgotten escape shows as
stray angle brackets and never runs. An f-string turns `Markup` back into a plain `str`.
"""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import LiteralString

from markupsafe import Markup, escape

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
    "cached": ("≡", TEAL),
    "failed": ("✗", RED),
    "cancelled": ("⊘", GREY),
    "held": ("●", AMBER),
    "open": ("●", AMBER),
    "releasing": ("◐", PURPLE),
    "closing": ("◐", PURPLE),
    "released": ("✓", GREEN),
    "closed": ("✓", GREEN),
    "release failed": ("✗", RED),
    "fresh": ("✓", GREEN),
    "stale": ("↻", PURPLE),
    "missing": ("○", GREY),
    "aborted": ("⊘", GREY),
    "released on abort": ("⊘", GREY),
    "released on failure": ("↩", GREY),
    "partly done": ("!", AMBER),
}
"""Each state has a mark as well as a colour, and is always named too."""

MONO = "font-family:Menlo,Consolas,monospace;font-size:12px"
FAINT = "opacity:0.7"
RULE = f"1px solid {GREY.tint(0.3)}"
NO_WRAP = "white-space:nowrap"
WRAPS = "white-space:pre-wrap;overflow-wrap:break-word"
_CELL = f"padding:3px 10px 3px 0;text-align:left;vertical-align:top;border-bottom:{RULE}"


def escaped(text: str, most: int = SHORT) -> Markup:
    """Users' text, made short and printable, and safe for HTML or a Graphviz label."""
    return escape(one_line(text, most))


def joined(parts: Iterable[str], between: str = "") -> Markup:
    """The parts one after another. As everywhere here, whatever is not `Markup` is escaped."""
    return escape(between).join(parts)


def tag(name: LiteralString, *children: str, **attributes: str | None) -> Markup:
    """An element. `class_` gives `class`, `data_node` gives `data-node`, and `None` nothing."""
    written = joined(
        Markup(' {}="{}"').format(key.rstrip("_").replace("_", "-"), value)
        for key, value in attributes.items()
        if value is not None
    )
    end = Markup("" if name == "img" else f"</{name}>")
    return Markup("<{}{}>{}{}").format(name, written, joined(children), end)


def node_key(name: str) -> str:
    """What stands for a node in `data-node` and in the explorer: short, whatever its name."""
    digest = hashlib.blake2s(name.encode(errors="backslashreplace"), digest_size=6)
    return digest.hexdigest()


def marked(state: str) -> str:
    """`✓ done`."""
    return f"{STATES[state][0]} {state}"


def span(style: str, *children: str) -> Markup:
    """Styled text or markup."""
    return tag("span", *children, style=style)


def div(style: str, *children: str) -> Markup:
    """The same, as a block."""
    return tag("div", *children, style=style or None)


def pill(colour: Colour, *children: str) -> Markup:
    """A small rounded label."""
    shape = "padding:1px 8px;border-radius:10px;white-space:nowrap"
    return span(f"{shape};background-color:{colour.tint(0.18)}", *children)


def state_pill(state: str, words: str | None = None) -> Markup:
    """The state's mark and colour, with its name or other words."""
    mark, colour = STATES[state]
    return pill(colour, span(f"color:{colour}", mark), " ", words or state)


def panel(kind: str, content: str, style: str = "") -> Markup:
    """The outermost element of a view. Its classes stop MathJax from reading `$` as maths."""
    return tag(
        "div",
        content,
        class_=f"sdax-{kind} tex2jax_ignore mathjax_ignore",
        style=f"font-size:13px;line-height:1.6;text-align:left;{style}",
    )


def exportable(content: Markup, text: str) -> Markup:
    """A whole output, which shows as `text` in an HTML export that was sanitised.

    JupyterLab's export does that by default. It drops every style, and spells out as raw text any
    tag outside a short list. Its own style sheet hides the class `anchor-link`. So without our two
    inline styles, the content is hidden and the text shows.
    """
    look = "display:block;color:inherit;text-decoration:none"
    shown = tag("a", content, class_="anchor-link", style=look)
    return shown + tag("pre", text, class_="tex2jax_ignore mathjax_ignore", style="display:none")


def static_bundle(content: Markup, text: str, svg: str | None = None) -> dict[str, str]:
    """A cell's output. A drawing's SVG is for front ends with no HTML, such as the Qt console."""
    hint = '\nTo export it as it looks, untick "Sanitize HTML output" in the dialog.'
    bundle = {"text/plain": text, "text/html": str(exportable(content, text + hint))}
    return bundle | ({"image/svg+xml": svg} if svg else {})


def collapsible(title: str, content: str, *, is_open: bool) -> Markup:
    """An indented section that the reader can fold, with no script and no kernel."""
    return tag(
        "details",
        tag("summary", title, style=f"cursor:pointer;display:list-item;{WRAPS}"),
        div(f"margin:0 0 2px 4px;padding-left:14px;border-left:{RULE}", content),
        open="" if is_open else None,
    )


def table(
    headings: Iterable[str], rows: Iterable[Iterable[tuple[str, str]]], nodes: Iterable[str] = ()
) -> Markup:
    """A table whose cells are each some extra style and some content.

    `nodes` names the node of each row, so that a click on the row can choose it in the explorer.
    """
    look = f"{_CELL};{FAINT};font-weight:normal;{NO_WRAP}"
    head = tag("tr", *(tag("th", heading, style=look) for heading in headings))
    body = (
        tag(
            "tr",
            *(tag("td", content, style=f"{_CELL};{extra}") for extra, content in row),
            style="background:transparent",
            data_node=node and node_key(node),
        )
        for row, node in zip(rows, chain(nodes, repeat(None)), strict=False)
    )
    return tag(
        "table",
        tag("thead", head, style="border:none"),
        tag("tbody", *body),
        style="margin:6px 0 0 0;border-collapse:collapse;table-layout:auto;font-size:13px",
    )


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def as_of(seconds_ago: float = 0) -> str:
    """For a view of a run that goes on, if the view itself will not change again."""
    return time.strftime(
        "as of %d %b %H:%M:%S, not live", time.localtime(time.time() - seconds_ago)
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
