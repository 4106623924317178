"""Shows an uncaught failure of a plan as its tree."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from IPython.display import display

from sdax_hamilton import _run_view
from sdax_hamilton._frames import down_to_the_user, without_our_frames
from sdax_hamilton._notebook.kernel import ipython_internals
from sdax_hamilton._notebook.kernel.method_hooks import Undo, wrap
from sdax_hamilton._notebook.kernel.missing_await import name_the_fix
from sdax_hamilton._plain_text import describe
from sdax_hamilton._render import shell_terms
from sdax_hamilton._render.tracebacks import cancellation_behind
from sdax_hamilton.errors import Failure, Report, report_of
from sdax_hamilton.tree import FailureTree, failure_tree

last: FailureTree | None = None
"""What `%failures` shows."""

_DEBUG_FRAME_SOURCE = """\
# This failure came from no line of the node, or from another process, so it has no frame here.
# Its inputs are the variables here.
raise __failure__
"""


def remember(error: BaseException) -> FailureTree:
    """Make the error's tree the last one."""
    global last
    last = failure_tree(error)
    return last


def remember_every_failure() -> Undo:
    """Have `%failures` give the last run that failed, even if its exception was caught."""

    def undo() -> None:
        stop_listening()
        shell_terms.is_last_failure = None

    stop_listening = _run_view.on_failure(remember)
    shell_terms.is_last_failure = _is_last
    return undo


def _is_last(report: Report) -> bool:
    known = last.failures if last else ()
    return [id(each.exception) for each in known] == [id(f.exception) for f in report.failures]


def show(error: BaseException) -> None:
    """Display the error's tree in the current cell."""
    display(remember(error))  # type: ignore[no-untyped-call]


def show_trees(shell: Any, before_tree: Callable[[], object]) -> Undo:
    """Have the shell show a plan's failure as a tree, and any other error as usual.

    IPython's `set_custom_exc` would not do: it holds one handler, which cannot decline an error.
    """

    def showtraceback(
        original: Callable[..., Any], exc_tuple: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        if error is not None and _is_from_a_plan(error):
            before_tree()
            _fail_cell(shell, error)
        else:
            if error is not None:
                name_the_fix(error)
            original(exc_tuple, *args, **kwargs)

    return wrap(shell, "showtraceback", showtraceback)


def _is_from_a_plan(error: BaseException) -> bool:
    if report_of(error):
        return True
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_from_a_plan, error.exceptions))
    cancellation = cancellation_behind(error)
    return cancellation is not None and _is_from_a_plan(cancellation)


def _fail_cell(shell: Any, error: BaseException) -> None:
    show(error)
    assert last is not None
    root = last.failures[0]
    ipython_internals.set_error_to_debug(shell, _to_debug(shell, root) or error)
    summary = describe(root.exception)
    if root.node is not None:
        summary += f" (in {root.node!r})\n"
        summary += "`tree = %failures` keeps the node's inputs; `%debug` enters it."
    ipython_internals.show_as_cell_error(shell, error, summary)
    if shell.call_pdb:
        shell.debugger(force=True)


def _to_debug(shell: Any, failure: Failure) -> BaseException | None:
    """An exception whose traceback leads into the node, or else to a frame with its inputs."""
    error = cancellation_behind(failure.exception) or failure.exception
    frames = down_to_the_user(error.__traceback__)
    if frames and frames is error.__traceback__:
        return error
    # A debugger opens where a traceback ends. The real exception has to keep its own, for its tree.
    copy = RuntimeError(describe(error))
    if frames:
        copy.__cause__ = error
        return copy.with_traceback(frames)
    if failure.node is None:
        return None
    code = compile(_DEBUG_FRAME_SOURCE, shell.compile.cache(_DEBUG_FRAME_SOURCE), "exec").replace(
        co_name=failure.node
    )
    with suppress(RuntimeError):
        exec(code, {"__failure__": copy}, dict(failure.inputs))
    return without_our_frames(copy)
