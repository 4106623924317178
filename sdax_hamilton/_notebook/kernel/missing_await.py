"""Adds the fix to Python's own error for using the result of `execute` without `await`.

`execute` cannot say so itself: it has to give a true coroutine, whose errors are Python's.
"""

import inspect
import traceback

from sdax_hamilton.errors import add_note_once


def name_the_fix(error: BaseException) -> None:
    """Add a note if the error is about a coroutine, and its line uses one of ours."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not (frames and isinstance(error, TypeError | AttributeError) and "coroutine" in str(error)):
        return
    frame = frames[-1]
    for name in (*frame.f_code.co_names, *frame.f_code.co_varnames):
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        if inspect.iscoroutine(value) and value.__name__ == "execute":
            add_note_once(error, f"`{name}` has not run. Write `{name} = await plan.execute(...)`.")
            return
    if "execute" in frame.f_code.co_names:
        add_note_once(error, "`execute` must be awaited first. Write `(await plan.execute(...))`.")
