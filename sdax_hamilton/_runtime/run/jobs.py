"""The tasks in which a run's jobs call its nodes."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, Protocol

Job = Coroutine[Any, Any, None]


class RunOfJobs(Protocol):
    """What the jobs need of their `Run`."""

    loop: asyncio.AbstractEventLoop
    context: Context

    def fail_outside_a_node(self, error: BaseException) -> None:
        """A job has raised something that it should have recorded itself."""

    def end_computing(self) -> None:
        """The last job has ended, well or not."""


class Jobs:
    """The task group that SDAX is given. SDAX says when a job may start, and this says where.

    SDAX names the first jobs when it is started, and later ones as the last act of a job that they
    waited for. Unlike `asyncio.TaskGroup`, this has no task that waits for the others: the last
    job to end tells the run.
    """

    __slots__ = ("_ready", "_tasks", "run")

    def __init__(self, run: RunOfJobs) -> None:
        self.run = run
        self._ready: list[Job] = []
        self._tasks: dict[Job, _JobTask] = {}
        """By the job that each began with."""

    def create_task(self, job: Job) -> None:
        """The job may start. The name is the one that SDAX calls."""
        self._ready.append(job)

    def start_ready(self) -> None:
        """Give each such job a task, or tell the run if there is no job left."""
        run = self.run
        for job in self._ready:
            work, context = self._work(job), run.context.copy()
            task = _JobTask(work, loop=run.loop, name="sdax-hamilton job", context=context)
            task.if_never_begun = self._drop
            self._tasks[job] = task
        self._ready.clear()
        if not self._tasks:
            run.end_computing()

    def cancel(self, *, only_once: bool) -> None:
        """Cancel the jobs. With `only_once`, let those unwind that someone else has cancelled."""
        for task in self._tasks.values():
            if not (only_once and task.cancelling()):
                task.cancel()

    async def _work(self, job: Job) -> None:
        try:
            await job
            # With no other job at work, the next would gain nothing by waiting for a task of its
            # own. Only one goes on here, so that a long row of them still lets the loop run.
            if self._ready and len(self._tasks) == 1 and not self._tasks[job].cancelling():
                following = self._ready.pop(0)
                self.start_ready()
                await following
        except asyncio.CancelledError:
            pass
        except (Exception, BaseExceptionGroup, KeyboardInterrupt, SystemExit) as error:
            # An interrupt that ended the task would stop the loop.
            self.run.fail_outside_a_node(error)
        del self._tasks[job]
        self.start_ready()

    def _drop(self, task: "asyncio.Task[None]") -> None:
        for job in [job for job, its_task in self._tasks.items() if its_task is task]:
            job.close()
            del self._tasks[job]
            self.start_ready()


class _JobTask(asyncio.Task[None]):
    """Anyone may cancel it, as a node's own timeouts do."""

    __slots__ = ("if_never_begun",)

    if_never_begun: Callable[["asyncio.Task[None]"], None]

    def cancel(self, msg: object = None) -> bool:
        # A task that is cancelled before it begins runs no code at all, not even a `finally`.
        work: Any = self.get_coro()
        if inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
            self.add_done_callback(self.if_never_begun)
        return super().cancel(msg)
