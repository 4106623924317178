"""The tasks that a run starts, and which runs the current task is working for."""

import asyncio
import contextvars
import weakref
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime.libraries.anyio_ import is_from_cancel_scope

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run.state import Run


class GuardedTask(asyncio.Task[None]):
    """A task of a run, which turns a cancellation from outside into an orderly abort of that run.

    `asyncio.run` at its end, and many signal handlers, cancel every task on the loop. That would
    break off releases, in no order. But we cannot refuse every cancellation either: a timeout or a
    task group inside a resource works by cancelling the task that it was entered in.
    """

    __slots__ = ("run", "runs_user_code")

    run: "Run"
    runs_user_code: bool

    def cancel(self, msg: object = None) -> bool:
        if self.run.closed or (self.runs_user_code and not self._is_from_outside(msg)):
            return super().cancel(msg)
        if not self.done():
            self.run.abort_with_all_tasks()
        return False

    def interrupt(self) -> None:
        """Really cancel it."""
        super().cancel()

    def _is_from_outside(self, message: object) -> bool:
        if not self.get_loop().is_running():
            return True
        if is_from_cancel_scope(message) or self.run in runs_waiting_for_this_task():
            return False
        # A task group cancels from a callback, and so from no task, when a child crashes. If other
        # code started that child, the test above has missed it.
        return self.run.settled or asyncio.current_task() is not None


def spawn(coroutine: Coroutine[Any, Any, None], run: "Run", name: str) -> GuardedTask:
    """Start a task of the run."""
    task = GuardedTask(coroutine, loop=run.loop, name=name)
    task.run, task.runs_user_code = run, False
    return task


# A run, whether the task is one of its holders, and the mark of the run around that one. The
# reference is weak, since a context lives as long as any timer or connection that was made in it.
Mark = tuple["weakref.ref[Run]", bool, "Mark | None"]
_inside = contextvars.ContextVar[Mark | None]("sdax_hamilton.inside", default=None)
current_mark = _inside.get


def mark_inside(run: "Run", holding: bool) -> None:
    """Note that this task, and those it starts, work for the run's nodes or one of its holders."""
    outer = _inside.get()
    while outer and not outer[0]():
        outer = outer[2]
    _inside.set((weakref.ref(run), holding, outer))


def is_in_a_holder() -> bool:
    """Whether this task holds a resource, or was started by one that does."""
    mark = _inside.get()
    return mark is not None and mark[1]


def is_in_a_release(mark: Mark | None) -> bool:
    """Whether the task with this mark works for a resource that is being released."""
    while mark:
        reference, holding, mark = mark
        if holding and (run := reference()) and run.settled and not run.closed:
            return True
    return False


def runs_waiting_for_this_task() -> list["Run"]:
    """The runs that cannot end before the current node or holder does."""
    return runs_waiting_for(_inside.get())


def runs_waiting_for(mark: Mark | None) -> list["Run"]:
    """The same for the task that has this mark."""
    waiting = []
    while mark:
        reference, holding, mark = mark
        if (run := reference()) and (not run.closed if holding else run.computing):
            waiting.append(run)
    return waiting
