"""The HTML that only the inspector and `%scopes` need."""

from collections.abc import Iterable

from markupsafe import Markup

from sdax_hamilton._render import style
from sdax_hamilton._render.style import FAINT, MONO, escaped, panel, span
from sdax_hamilton._wording import first_few

_MOST_NAMES = 12


def names(each: Iterable[str], most: int = _MOST_NAMES) -> Markup:
    """Users' names in code type, cutting a long list short."""
    return Markup(first_few((span(MONO, escaped(name, 60)) for name in each), most))


def remark(words: str) -> Markup:
    """A quiet line in place of a tab's content."""
    return panel("remark", escaped(words), f"{FAINT};padding:4px 0")


def title(outputs: Iterable[str], aside: str = "") -> Markup:
    """What the run computes, and a quiet word on it."""
    line = style.tag("b", names(outputs, 4)) + span(f"{FAINT};margin-left:12px", aside)
    return panel("title", line, "padding:3px 0")
