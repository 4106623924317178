"""The only importer of SDAX, which schedules the segments and paces every retry.

No exception of the user's may reach SDAX: it takes a `CancelledError` for success, and a
`KeyboardInterrupt` that ends one of its tasks stops the event loop. So a job records what went
wrong in its run, and raises only `Halt` or `Again`.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import sdax
from sdax.sdax_core import PhaseContext, _ExecutionContext

from sdax_hamilton._policy import NO_POLICY, Policy
from sdax_hamilton._runtime.waiting import outlast

RETRYABLE_BY_DEFAULT = (TimeoutError, ConnectionError, sdax.RetryableException)

_MOST_WAVES_AT_ONE_DEPTH = 128


class Halt(asyncio.CancelledError):
    """Ends a job of a stopping run. SDAX then starts nothing that depends on it."""


class Again(Exception):
    """Asks SDAX for another attempt, `wait` seconds later than its backoff would."""

    def __init__(self, wait: float) -> None:
        self.wait = wait


Work = Callable[[Any], Coroutine[Any, Any, None]]


@dataclass(slots=True, eq=False, repr=False)
class Job:
    """One SDAX task: `function` gets the run, once the jobs at the positions `after` are done."""

    function: Work
    after: Collection[int] = ()
    policy: Policy = NO_POLICY
    inline: bool = False

    def with_retries(self) -> Work:
        """The function, inside SDAX's retry loop if it needs that. The loop uses no phase."""
        if not self.policy.retries:
            return self.function
        retry: Any = PhaseContext._execute_with_retry
        call = _task_function(self)
        return lambda run: retry(None, call, _ExecutionContext(run), None)


class TaskGroup(Protocol):
    """Where SDAX's tasks go."""

    @property
    def run(self) -> object:
        """What each job is called with."""

    def create_task(self, job: Coroutine[Any, Any, None]) -> None:
        """The job may start."""


class Processor:
    """An SDAX processor, built once and used by any number of runs at a time.

    SDAX's public entry makes its tables afresh for each call, and runs the jobs in an
    `asyncio.TaskGroup`. That group needs a task to wait in, and hears of each job's end a pass of
    the loop late, which together is half the cost of a small run. So we make the tables once,
    and give SDAX's scheduler a task group of our own.
    """

    def __init__(self, jobs: Sequence[Job], empty_job: Work) -> None:
        """The jobs are in dependency order, which keeps SDAX's recursive cycle check shallow."""
        jobs = _spread_out(jobs, empty_job)
        analysis = _build(jobs).analysis
        calls = {name: job.with_retries() for name, job in zip(_names(jobs), jobs, strict=True)}
        self._waves = {wave.wave_num: wave for wave in analysis.pre_execute_graph.waves}
        self._first_wave = analysis.pre_root_wave_id
        self._jobs_awaited = analysis.wave_dep_count
        self._waves_after = analysis.task_to_consumer_waves
        self._is_job = calls.__contains__
        self._call = lambda name, group: calls[name](group.run)

    def start(self, group: TaskGroup) -> None:
        """Start the first jobs. Each job that ends well starts those that were waiting for it."""
        scheduler: Any = PhaseContext._WavePhaseRunner(
            self._waves,
            self._jobs_awaited,
            [0] * len(self._jobs_awaited),
            self._waves_after,
            self._is_job,
            self._call,
            propagate_exceptions=True,
            complete_on_error=False,
            tg_wrapper=group,
        )
        # It is a coroutine, but never waits, so this runs it to its end.
        next(scheduler.schedule_wave(self._first_wave).__await__(), None)


def _names(jobs: Sequence[Job]) -> list[int]:
    """SDAX starts a wave in order of name: let those that wait begin before those that block."""
    return [position + job.inline * len(jobs) for position, job in enumerate(jobs)]


def _build(jobs: Sequence[Job]) -> Any:
    names = _names(jobs)
    builder: Any = sdax.AsyncDagTaskProcessorBuilder()
    for name, job in zip(names, jobs, strict=True):
        task = sdax.AsyncTask(name, _task_function(job))
        builder.add_task(task, tuple(names[before] for before in job.after))
    return builder.build()


def _task_function(job: Job) -> Any:
    return sdax.TaskFunction(
        job.function,
        retries=job.policy.retries,
        initial_delay=job.policy.initial_delay,
        # With no delay to scale, a factor could only overflow.
        backoff_factor=job.policy.backoff_factor if job.policy.initial_delay else 1.0,
        retryable_exceptions=(Again,),
    )


def _spread_out(jobs: Sequence[Job], empty_job: Work) -> list[Job]:
    """Keep SDAX's build linear, by making the graph deeper where it is very wide.

    SDAX calls the jobs that wait for the same set of jobs a wave, and its build is quadratic in
    the number of waves at one depth. So we add a chain of gates, which are jobs that do nothing,
    and make each wave that finds its depth full also wait for a gate that lies deeper.
    """
    spread: list[Job] = []
    position_of: list[int] = []
    depths: list[int] = []
    gates: list[int] = []
    placed: dict[frozenset[int], tuple[frozenset[int], int]] = {}
    waves: dict[int, int] = defaultdict(int)
    next_with_room: dict[int, int] = {}
    for job in jobs:
        wave = frozenset(job.after)
        if wave not in placed:
            after = frozenset(position_of[before] for before in wave)
            natural = 1 + max((depths[before] for before in wave), default=-1)
            depth = next_with_room.get(natural, natural)
            while waves[depth] >= _MOST_WAVES_AT_ONE_DEPTH:
                depth += 1
            next_with_room[natural] = depth
            waves[depth] += 1
            if depth > natural:
                while len(gates) < depth:
                    spread.append(Job(empty_job, gates[-1:]))
                    gates.append(len(spread) - 1)
                after |= {gates[depth - 1]}
            placed[wave] = after, depth
        after, depth = placed[wave]
        position_of.append(len(spread))
        depths.append(depth)
        spread.append(Job(job.function, after, job.policy, job.inline))
    return spread


class Backoff:
    """SDAX's pauses between attempts, for attempts that must stay in their own task.

    SDAX runs a stand-in job, which fails whenever the real attempt has. When SDAX calls the
    stand-in again, the pause is over.
    """

    @staticmethod
    def processor_for(policy: Policy) -> Work:
        """Build what every `Backoff` of one policy shares."""
        return cast(Work, _build([Job(Backoff._stand_in_for_attempt, policy=policy)]).process_tasks)

    def __init__(self, processor: Work) -> None:
        self._failures: asyncio.Queue[None] = asyncio.Queue()
        self._may_start = asyncio.Event()
        self._is_first = True
        self._pacer = asyncio.ensure_future(processor(self))
        self._pacer.add_done_callback(lambda _: self._may_start.set())

    async def pause(self, extra: float) -> bool:
        """Report a failed attempt, and wait for the next. False if the wait was cancelled."""
        self._may_start.clear()
        self._failures.put_nowait(None)
        try:
            if not self._pacer.done():
                await self._may_start.wait()
            await asyncio.sleep(extra)
        except asyncio.CancelledError:
            return False
        return True

    async def end(self) -> bool:
        """No more attempts are wanted. True if the task was cancelled meanwhile."""
        self._pacer.cancel()
        return await outlast(self._pacer)

    async def _stand_in_for_attempt(self) -> None:
        if not self._is_first:
            self._may_start.set()
        self._is_first = False
        await self._failures.get()
        raise Again(0)
