"""Makes the titles of boxes narrow, and tells apart any that would read alike."""

import re
from collections import Counter
from collections.abc import Mapping

from sdax_hamilton._plain_text import one_line
from sdax_hamilton._render.picture import Box, Key

SMALL_PRINT = 48
"""The characters at which a type or a note is cut."""
_LINE = 24
_MOST_CHARACTERS = 144
_KEPT_AT_THE_END = 48
"""Generated names tend to differ at their ends, so a long one loses its middle."""


def title_lines(boxes: Mapping[Key, Box]) -> dict[Key, list[str]]:
    """The lines of each box's title."""
    short = {key: shortened(box.title) for key, box in boxes.items()}
    seen: Counter[tuple[str, str, str]] = Counter()
    lines = {}
    for key, box in boxes.items():
        seen[reading := (short[key], box.kind, one_line(box.subtitle, SMALL_PRINT))] += 1
        lines[key] = _wrapped(short[key] + (f" ({seen[reading]})" if seen[reading] > 1 else ""))
    return lines


def shortened(name: str) -> str:
    """The name on one printable line, and whole unless it is absurdly long."""
    if len(name) > _MOST_CHARACTERS:
        name = f"{name[: _MOST_CHARACTERS - _KEPT_AT_THE_END]}…{name[-_KEPT_AT_THE_END:]}"
    return one_line(name, 10 * _MOST_CHARACTERS)


def _wrapped(title: str) -> list[str]:
    """Lines break after a dot or an underscore where they can."""
    lines = [""]
    for word in re.findall(rf"[^._]{{1,{_LINE}}}[._]?|[._]", title):
        if lines[-1] and len(lines[-1] + word) > _LINE:
            lines.append("")
        lines[-1] += word
    return lines
