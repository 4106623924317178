"""Aborts scopes between cells: before a cell runs again, and after `%scopes abort`.

IPython's own hooks are sync, and could wait for cleanup only by patching the kernel's loop. So the
wait goes around the whole execution of a cell.

A cell that was edited, or is half of one that was split, may no longer open a scope, and then must
abort nothing. So unless its source shows that it does, the abort waits until it really opens one.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sdax_hamilton._notebook.kernel import cells, ipython_internals, scope_names, uncaught
from sdax_hamilton._notebook.kernel.method_hooks import Undo, result_of, wrap
from sdax_hamilton._notebook.kernel.stop_button import on_interrupt
from sdax_hamilton._run_view import RunView, block_on
from sdax_hamilton._wording import counted, listing

_RERUN = "its cell was run again", " that this cell left open"
_under_way: set["asyncio.Task[None]"] = set()


def abort(runs: Sequence[RunView], reason: str, remark: str = "") -> None:
    """Abort the runs, say so, and show what fails. In a kernel, that ends after this returns."""
    work = partial(_abort_and_tell, cells.disown(runs), reason, remark)
    loop = ipython_internals.loop_of_cells()
    if loop.is_running():
        task = loop.create_task(work())
        _under_way.add(task)
        task.add_done_callback(_under_way.discard)
    else:
        block_on(work, loop)


def abort_before_reruns(shell: Any, after_waiting: Callable[[], object]) -> Undo:
    """Have each cell first abort what its last execution left open."""

    async def execute(original: Callable[..., Any], code: str, *args: Any, **kwargs: Any) -> Any:
        _abort_left_open(code, kwargs)
        if not await _wait_for_aborts(after_waiting):
            return _interrupted_reply(shell)
        reply = await result_of(original, code, *args, **kwargs)
        return reply if await _wait_for_aborts(after_waiting) else _interrupted_reply(shell)

    def run_cell(original: Callable[..., Any], raw_cell: str, *args: Any, **kwargs: Any) -> Any:
        _abort_left_open(raw_cell, kwargs)
        return original(raw_cell, *args, **kwargs)

    if hasattr(getattr(shell, "kernel", None), "do_execute"):
        return wrap(shell.kernel, "do_execute", execute)
    return wrap(shell, "run_cell", run_cell)


def _abort_left_open(source: str, options: dict[str, Any]) -> None:
    left = cells.left_open(cells.key_of(options.get("cell_id"), source))
    if any(cell.source == source or scope_names.opens_again(run, source) for run, cell in left):
        abort([run for run, _ in left], *_RERUN)


def abort_before(run: RunView, cell: cells.Cell) -> None:
    """If the run that is about to start is a scope, first abort what its cell left open."""
    if run.mode in ("scope", "workspace") and cell.aborting is None:
        left = [each for each, _ in cells.left_open(cell.key) if not run.borrows_from(each)]
        if left:
            cell.aborting = run.loop.create_task(_abort_and_tell(cells.disown(left), *_RERUN))
            _under_way.add(cell.aborting)
            cell.aborting.add_done_callback(_under_way.discard)
    if cell.aborting and not cell.aborting.done() and cell.aborting.get_loop() is run.loop:
        run.start_after(cell.aborting)


async def _abort_and_tell(runs: Sequence[RunView], reason: str, remark: str) -> None:
    held = [name for run in runs for name in run.held]
    outcomes = await asyncio.gather(*(_abort_and_catch(run, reason) for run in runs))
    holding = f", holding {listing(dict.fromkeys(held))}" if held else ""
    print(f"Aborted {counted(len(runs), 'scope')}{remark}{holding}.")
    for error in filter(None, outcomes):
        uncaught.show(error)


async def _abort_and_catch(run: RunView, reason: str) -> BaseException | None:
    try:
        await run.abort(reason)
    except BaseException as error:
        return error
    return None


async def _wait_for_aborts(after_waiting: Callable[[], object]) -> bool:
    """Wait for the aborts on this loop. Returns False if the stop button ended the wait first."""
    if not _under_way:
        return True
    loop = asyncio.get_running_loop()
    tasks = {task for task in list(_under_way) if task.get_loop() is loop}
    _under_way.difference_update(tasks)
    waiting = loop.create_task(asyncio.wait(tasks)) if tasks else None
    if waiting:
        with on_interrupt(partial(loop.call_soon_threadsafe, waiting.cancel)):
            await asyncio.wait([waiting])
        after_waiting()
    return not (waiting and waiting.cancelled())


def _interrupted_reply(shell: Any) -> dict[str, Any]:
    message = "Stopped waiting for cleanup, which goes on. `%scopes` shows what is left."
    print(message, file=sys.stderr)
    return {
        "status": "error",
        "ename": "KeyboardInterrupt",
        "evalue": message,
        "traceback": [],
        "execution_count": shell.execution_count - 1,
        "user_expressions": {},
        "payload": [],
    }
