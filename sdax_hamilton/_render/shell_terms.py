"""The words of a failure tree that differ in a shell: a frame's place, and what to type next.

Renderers know nothing of IPython, so `_notebook` replaces the two functions at the top.
"""

import re
from collections.abc import Callable
from typing import Literal

from sdax_hamilton.errors import Report

Askable = Literal["list", "results", "inputs"]

cell_number: Callable[[str], int | None] = dict[str, int]().get
"""The execution count of the cell whose code has this file name, if it is a cell's."""
is_last_failure: Callable[[Report], bool] | None = None
"""Whether `%failures` would give this report. `None` where there is no such magic."""

_CELL_FILE = re.compile(r"<ipython-input-(\d+)-|.*/(ipykernel_\d+/|xpython_\d+/|ipython-input-)")


def place(file: str, line: int, function: str) -> str:
    """`shop.py:3 in total`, or as IPython says it, `Cell In[5], line 3, in total`."""
    where = line_of(file, line)
    return f"{where}{',' * (', line ' in where)} in {function}"


def line_of(file: str, line: int) -> str:
    """`shop.py:3`, or `Cell In[5], line 3`."""
    path = file.replace("\\", "/")
    looks_like_a_cell = _CELL_FILE.match(path)
    if number := cell_number(file) or (looks_like_a_cell and looks_like_a_cell[1]):
        return f"Cell In[{number}], line {line}"
    if looks_like_a_cell:
        return f"A cell, line {line}"
    return f"{path.rpartition('/')[2]}:{line}"


def hint(report: Report, part: Askable, index: int = 0) -> str:
    """What gives that part of the report. A cell has no `e` to pass to `failure_tree`."""
    if is_last_failure and is_last_failure(report):
        return f"%failures inputs {index}" if part == "inputs" else f"%failures {part}"
    attributes = {"list": "failures", "results": "results", "inputs": f"failures[{index}].inputs"}
    return f"failure_tree(e).{attributes[part]}"
