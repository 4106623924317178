"""How a user knows a scope: by its variable, its cell and its age."""

import ast
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from IPython.core.getipython import get_ipython

from sdax_hamilton._notebook.kernel import cells
from sdax_hamilton._plain_text import one_line
from sdax_hamilton._run_view import RunView
from sdax_hamilton._wording import first_few, listing


def variables(run: RunView) -> list[str]:
    """The user's variables whose value is the run's scope or workspace."""
    shell = get_ipython()
    named = list(shell.user_ns.items()) if shell else []
    # `_` and `_3` are IPython's own names for the results of cells.
    return [name for name, value in named if run.is_behind(value) and not _is_output(name)]


def cell_words(run: RunView) -> str:
    """`In [3]`, or what is known instead."""
    origin = cells.origin_of(run)
    if origin is None or origin.cell is None:
        return "a cell that is not known"
    if origin.cell.number is None:
        return "the running cell" if origin.cell.is_running else "an earlier cell"
    return f"In [{origin.cell.number}]"


def whereabouts(run: RunView, names: Collection[str]) -> str:
    """`scope, from In [3], 2 min old`, where `names` are the run's `variables`."""
    if run.mode == "execute":
        return "a call in flight"
    subject = " = ".join(names) or ("an `async with`" if run.is_in_block else "in no variable")
    terms = [f"workspace {subject}" if run.mode == "workspace" else subject]
    if origin := cells.origin_of(run):
        # In whole minutes, or a live list would send a message every second.
        hours, minutes = divmod(int(time.monotonic() - origin.opened_at) // 60, 60)
        age = f"{hours} h {minutes} min" if hours else f"{minutes or 'under 1'} min"
        terms += [f"from {cell_words(run)}", f"{age} old"]
    return ", ".join(terms)


def line(status: str, outputs: Iterable[str], held: Collection[str], where: str) -> str:
    """A line of `%scopes`, as text."""
    holding = f", holding {listing(held)}" if held else ""
    return one_line(f"{status}: {listing(outputs) or 'no resource'}{holding} ({where})", 400)


def rivalry(rivals: Sequence[tuple[RunView, list[str]]]) -> str:
    """What to tell of the `cells.rivals` of a run."""
    holders = (
        f"{listing(names)} ({' = '.join(variables(run)) or 'a scope'}, from {cell_words(run)})"
        for run, names in rivals
    )
    return f"An earlier cell still held the same resources: {first_few(holders, 3)}."


def opens_again(run: RunView, source: str) -> bool:
    """Whether the source is sure to put a new scope or workspace in a variable of the run's."""
    shell: Any = get_ipython()
    names = variables(run)
    try:
        statements = ast.parse(shell.transform_cell(source)).body
    except (SyntaxError, ValueError):
        return False
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=value)
            ) if name in names and _is_opening(value):
                return True
        # The cell may use the old scope before it opens the next.
        if any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(statement)):
            return False
    return False


def _is_opening(value: ast.expr | None) -> bool:
    match value:
        case ast.Await(ast.Call(ast.Attribute(attr="open"))):
            return True
        case ast.Call(ast.Attribute(attr="workspace")):
            return True
    return False


def _is_output(name: str) -> bool:
    return not name.strip("_0123456789")
