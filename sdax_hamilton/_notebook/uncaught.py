"""Shows an uncaught failure of a plan as its tree."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any

from IPython.display import display

from sdax_hamilton._notebook.wrapping import Undo, wrap
from sdax_hamilton._plain_text import describe
from sdax_hamilton.errors import report_of
from sdax_hamilton.tree import FailureTree, failure_tree

last: FailureTree | None = None
"""What `%failures` shows."""


def remember(error: BaseException) -> FailureTree:
    """Make the error's tree the last one."""
    global last
    last = failure_tree(error)
    return last


def show(error: BaseException) -> None:
    """Display the error's tree in the current cell."""
    display(remember(error))  # type: ignore[no-untyped-call]


def show_trees(shell: Any) -> Undo:
    """Have the shell show trees. `set_custom_exc` has one slot, and cannot pass an error on."""

    def showtraceback(
        original: Callable[..., Any], exc_tuple: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        if error is not None and _is_from_a_plan(error):
            _fail_cell(shell, error)
        else:
            original(exc_tuple, *args, **kwargs)

    return wrap(shell, "showtraceback", showtraceback)


def _is_from_a_plan(error: BaseException) -> bool:
    if report_of(error):
        return True
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_from_a_plan, error.exceptions))
    cause = error.__cause__
    is_deadline = isinstance(error, TimeoutError) and isinstance(cause, asyncio.CancelledError)
    return is_deadline and cause is not None and _is_from_a_plan(cause)


def _fail_cell(shell: Any, error: BaseException) -> None:
    show(error)
    assert last is not None
    root = last.failures[0]
    # A result that fails its type check was raised by no frame of the user's.
    leaf = root.exception if root.exception.__traceback__ else error
    shell._get_exc_info((type(leaf), leaf, leaf.__traceback__))
    shell.InteractiveTB.tb = leaf.__traceback__
    place = "" if root.node is None else f" (in {root.node!r})"
    lines = [describe(root.exception) + place]
    if root.node is not None:
        debug = "; `%debug` enters it" if leaf is root.exception else ""
        lines.append(f"`tree = %failures` keeps the node's inputs{debug}.")
    shell._showtraceback(type(error), error, ["\n".join(lines)])
    if shell.call_pdb:
        shell.debugger(force=True)
