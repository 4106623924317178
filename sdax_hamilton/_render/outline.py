"""A tree of styled lines, and its two forms: text, and HTML that collapses."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from markupsafe import Markup

from sdax_hamilton._render import style
from sdax_hamilton._render.style import AMBER, FAINT, GREEN, GREY, MONO, RED, pill, span

Tone = Literal[
    "plain", "strong", "name", "faint", "code", "source", "bad", "good", "alarm", "aside"
]
Piece = tuple[Tone, str]
Line = list[Piece]
"""Pieces of printable text, each with how it is stressed."""

_STYLES: dict[Tone, str] = {
    "strong": "font-weight:bold",
    "name": f"{MONO};font-weight:bold",
    "faint": FAINT,
    "code": MONO,
    "source": f"{MONO};padding:2px 6px;border-radius:3px;background-color:{GREY.tint(0.14)}",
    "bad": f"color:{RED};font-weight:bold",
    "good": f"color:{GREEN};font-weight:bold",
}
_PILLS = {"alarm": RED, "aside": AMBER}
_TEXT_FORMS = {"name": "`{}`", "alarm": "[{}]", "aside": "[{}]"}


@dataclass(slots=True)
class Branch:
    title: Line
    children: "list[Branch]" = field(default_factory=list)
    show: Literal["open", "closed", "on request"] = "open"
    """HTML collapses all but `open`. Text cannot expand, and omits what is `on request`."""
    node: str | None = None
    """The node that a click on it chooses in the explorer."""


def as_text(branches: list[Branch]) -> str:
    """An indented line for each branch."""
    return "\n".join(_text_lines(branches, ""))


def _text_lines(branches: list[Branch], indent: str) -> Iterator[str]:
    for branch in branches:
        pieces = (_TEXT_FORMS.get(tone, "{}").format(text) for tone, text in branch.title)
        yield (indent + "".join(pieces)).rstrip()
        if branch.show != "on request":
            yield from _text_lines(branch.children, indent + "  ")


def as_html(branches: list[Branch]) -> Markup:
    """Nested `<details>`, which need no script."""
    return style.joined(map(_branch_html, branches))


def line_html(line: Line) -> Markup:
    """One line, with no element around it."""
    return style.joined(_piece_html(tone, text) for tone, text in line)


def _branch_html(branch: Branch) -> str:
    title = line_html(branch.title)
    if branch.node is not None:
        title = style.tag("span", title, data_node=style.node_key(branch.node))
    is_open = branch.show == "open"
    children = branch.children if is_open else _without_source(branch.children)
    if not children:
        return style.div(style.WRAPS, title)
    return style.collapsible(title, as_html(children), is_open=is_open)


def _without_source(branches: list[Branch]) -> list[Branch]:
    """A line of source may hold a secret, and what is folded is saved without being seen."""
    return [
        replace(branch, children=_without_source(branch.children))
        for branch in branches
        if all(tone != "source" for tone, _ in branch.title)
    ]


def _piece_html(tone: Tone, text: str) -> str:
    if tone in _PILLS:
        return pill(_PILLS[tone], text)
    return span(_STYLES[tone], text) if tone in _STYLES else text
