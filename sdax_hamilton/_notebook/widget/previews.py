"""A function's source and a node's value, as the side panel shows them."""

import base64
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.core.getipython import get_ipython
from IPython.lib.pretty import pretty
from markupsafe import Markup
from pygments.lexers.python import PythonLexer
from pygments.token import Token

from sdax_hamilton._plain_text import describe, one_line
from sdax_hamilton._render.style import (
    BLUE,
    GREEN,
    GREY,
    MONO,
    PURPLE,
    TEAL,
    div,
    joined,
    span,
    tag,
)

_MOST_LINES = 80
_MOST_CHARACTERS = 6_000
_MOST_RICH_CHARACTERS = 2_000_000
_COLOURS = {
    Token.Keyword: PURPLE,
    Token.Name.Function: BLUE,
    Token.Name.Decorator: TEAL,
    Token.String: GREEN,
    Token.Number: TEAL,
    Token.Comment: GREY,
}


def printable(text: str) -> str:
    """The text's first lines, with anything unprintable in them spelled out."""
    lines = text[:_MOST_CHARACTERS].expandtabs(4).splitlines()
    if len(lines) > _MOST_LINES or len(text) > _MOST_CHARACTERS:
        lines[_MOST_LINES:] = ["…"]
    return "\n".join(one_line(line, _MOST_CHARACTERS) for line in lines)


def source_html(function: Any) -> Markup:
    """Empty for what has no source, such as a function that Hamilton generated."""
    try:
        source = printable(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError):
        return Markup()
    tokens = PythonLexer(ensurenl=False).get_tokens(source)
    return _code(joined(_coloured(kind, text) for kind, text in tokens))


def value_html(values: Callable[[str], Any], name: str) -> Markup:
    """The value as a cell would show it, as far as that needs no script."""
    try:
        value = values(name)
    except KeyError:
        return div("", "It is no longer kept.")
    if rich := _rich(value):
        return tag("div", rich, class_="sdax-value")
    try:
        text = pretty(value, max_width=48, max_seq_length=_MOST_LINES)  # type: ignore[no-untyped-call]
    except Exception as error:
        text = f"repr() raised {describe(error)}"
    return _code(printable(text))


def _rich(value: object) -> Markup | None:
    shell: Any = get_ipython()
    formatters = (shell.display_formatter if shell else DisplayFormatter()).formatters
    for kind in ("text/html", "image/png", "image/jpeg", "image/svg+xml"):
        shown = formatters[kind](value)
        data = shown[0] if isinstance(shown, tuple) else shown
        if not data or len(data) > _MOST_RICH_CHARACTERS:
            continue
        if kind != "text/html":
            raw = data.encode() if kind == "image/svg+xml" else data
            encoded = raw if isinstance(raw, str) else base64.b64encode(raw).decode()
            return tag("img", alt="The value", src=f"data:{kind};base64,{encoded}")
        if "<script" not in data:
            # This is the value's own HTML. The page keeps only its harmless tags and attributes.
            return Markup(data.encode(errors="replace").decode())
    return None


def _coloured(kind: Any, text: str) -> str:
    colour = next((colour for family, colour in _COLOURS.items() if kind in family), None)
    return span(f"color:{colour}", text) if colour else text


def _code(content: str) -> Markup:
    look = f"margin:3px 0;padding:6px 8px;border-radius:6px;background-color:{GREY.tint(0.1)}"
    return div(f"{MONO};{look};line-height:1.45;white-space:pre-wrap", content)
