"""What the notebook may know of runs, and do to them. It is its one way into the runtime."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal

from sdax_hamilton._history import History
from sdax_hamilton._phase import RunPhase
from sdax_hamilton._runtime.run import abort_requests, ending, giving_up, live
from sdax_hamilton._runtime.run.blocking import block_on
from sdax_hamilton._runtime.run.interrupts import guard_runs
from sdax_hamilton._runtime.run.live import abort_everything
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import (
    current_mark,
    is_in_a_release,
    runs_waiting_for,
    runs_waiting_for_this_task,
)
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Report
from sdax_hamilton.events import Observer

__all__ = ["abort_everything", "block_on", "guard_runs"]

Command = Literal["abort", "close", "step", "release", "give up"]
_CLICKED = "its button was pressed"
_HUNG_AFTER = 1.0
"""Seconds before a click can give a release up. A click that comes late or twice must not hit the
healthy release that has followed the hung one."""


class RunView:
    """One run, from any thread. It keeps the run's values alive, so drop it when the run ends."""

    def __init__(self, run: PlanRun) -> None:
        self._run = run
        self.number = run.number
        self.selection = run.selection
        self.loop = run.loop
        self.mode = run.mode
        self.is_drill = run.is_drill
        self.plan_key: object = run.program
        """The same object for every run of one plan, for as long as that plan lives."""
        self.is_aborting = False
        """Whether an abort was asked for through this view. The run may not have heard yet."""

    @property
    def phase(self) -> RunPhase:
        """Where the run is in its life."""
        return self._run.phase

    @property
    def is_in_block(self) -> bool:
        """Whether an `async with` block owns the run, so that others may only abort it."""
        return self.mode == "block" or self._run.block is not None

    @property
    def leaves_resources_held(self) -> bool:
        """Whether they outlast its nodes: in a block, a scope or a workspace."""
        return self.mode != "execute" or self._run.heir is not None

    @property
    def block_task(self) -> "asyncio.Task[Any] | None":
        """The task whose `async with` block is using the resources."""
        block = self._run.block
        return block.task if block else None

    @property
    def records(self) -> Mapping[str, Acquisition[Any]]:
        """As `Scope.records`, but a copy, which the run's own thread cannot change."""
        return dict(self._run.records)

    @property
    def held(self) -> list[str]:
        """The resources that the run has yet to release."""
        return [name for name, each in self.records.items() if each.state in ("held", "releasing")]

    def is_behind(self, value: object) -> bool:
        """Whether the value is this run's `Scope` or `Workspace`."""
        # Not `isinstance`, which would run the code of a user's proxy.
        is_a_handle = type(value).__module__ in ("sdax_hamilton.scope", "sdax_hamilton.workspace")
        return is_a_handle and any(field is self._run for field in vars(value).values())

    def borrows_from(self, other: "RunView") -> bool:
        """Whether it runs within that scope, directly or not, or is a call of that workspace."""
        if self._run.heir is other._run:
            return True
        lender = self._run.lender
        while lender and lender is not other._run:
            lender = lender.lender
        return lender is not None

    def start_after(self, first: "asyncio.Future[None]") -> None:
        """Have a run that is about to start call no node until that is done."""
        self._run.start_after(first)

    def remark(self, words: str) -> None:
        """Add a line to the run's failure tree, should it fail."""
        self._run.remark(words)

    def value_of(self, name: str) -> Any:
        """An output or a held resource, by its node's name. Any other is a `KeyError`."""
        return self._run.value_of(name)

    def report(self) -> Report | None:
        """What has failed so far, with the root cause first."""
        run = self._run
        if not (failures := list(run.failures)):
            return None
        failures.sort(key=lambda failure: failure.exception is not run.error)
        results = run.plain_results() if run.closed else {}
        return Report(tuple(failures), results, tuple(run.holdings()), remarks=run.remarks)

    @property
    def has_history(self) -> bool:
        """Whether it is recorded even if it is never shown: a scope, or a workspace's call."""
        return self.mode == "scope" or self._run.heir is not None

    def history(self) -> History:
        """The history that the run has, or else a new one. Ask before the run starts."""
        for listener in self._run.listeners:
            if isinstance(owner := getattr(listener, "__self__", None), History):
                return owner
        history = History(self.selection)
        self.listen(history.record)
        return history

    def listen(self, observer: Observer) -> None:
        """Add an observer. Added mid-run, it is sure only of `RunStopping` and `RunEnded`."""
        self._run.listeners.append(observer)

    @property
    def release_order(self) -> list[str]:
        """As `Scope.release_order`."""
        return [self.selection.nodes[name].label for name in self._run.release_order()]

    def can(self, command: Command, name: str | None = None) -> bool:
        """Whether the command would do something now. `name` is a node's."""
        run = self._run
        if command == "give up":
            return bool(self._hung(name))
        if not self.loop.is_running() or self.is_aborting or run.settled:
            return False
        if command == "abort":
            return run.cancellation is None
        if run.phase != "open" or self.is_in_block:
            return False
        return command == "close" or any(name in (None, each) for each in run.release_order())

    def ask(self, command: Command, name: str | None = None) -> Future[None]:
        """Begin the command, without waiting. The future raises what `Scope`'s method would.

        An abort counts from this moment, even if the run's loop is blocked. To give up with no
        `name` is to give up every release that hangs.
        """
        if command == "abort":
            return self.ask_to_abort(_CLICKED)
        hung = self._hung(name) if command == "give up" else []
        for each in hung:
            each.give_up(_CLICKED)
        return asyncio.run_coroutine_threadsafe(
            self._carry_out(command, name or "", hung), self.loop
        )

    def ask_to_abort(self, reason: str) -> Future[None]:
        """As `ask`, with the reason that the cancellation will give."""
        self.is_aborting = not self._run.settled
        abort_requests.add(self.loop, partial(self._abort_unless_settled, reason))
        # No cancellation reaches a plan that one of its nodes runs with `execute_sync`.
        for inner in self._nested() if self.is_aborting else ():
            abort_requests.add(inner.loop, partial(inner._abort_unless_settled, reason))
        return asyncio.run_coroutine_threadsafe(ending.await_end(self._run), self.loop)

    async def abort(self, reason: str) -> None:
        """As `Scope.abort`, with the reason that the cancellation will give."""

        async def abort_with_reason() -> None:
            self._abort_unless_settled(reason)
            await ending.await_end(self._run)

        await ending.on_its_loop(self._run, "abort", abort_with_reason)

    def _nested(self) -> list["RunView"]:
        return [
            RunView(run)
            for run in list(live.runs.values())
            if any(outer.number == self.number for outer in runs_waiting_for(run.started_in))
            and not (is_in_a_release(run.started_in) or run.is_idle() or run.loop.is_closed())
        ]

    def _hung(self, name: str | None) -> list[giving_up.Releasing]:
        return _older_than(_HUNG_AFTER, giving_up.releases_of(self._run, name))

    def _abort_unless_settled(self, reason: str) -> None:
        # Once releases have begun it is too late, and the caller must not be told of an abort.
        if self._run.settled:
            self.is_aborting = self._run.error is not None
        else:
            self._run.abort(reason)

    async def _carry_out(
        self, command: Command, name: str, hung: list[giving_up.Releasing]
    ) -> None:
        run = self._run
        if command == "give up":
            for each in hung:
                await each.until_ended()
        elif command == "close":
            await ending.close(run)
        elif command == "step":
            await ending.step(run)
        else:
            await ending.release(run, name)


def live_runs() -> list[RunView]:
    """The runs of this process that have not ended, oldest first."""
    return [RunView(run) for run in list(live.runs.values())]


def live_numbers() -> list[int]:
    """The numbers of those."""
    return list(live.runs)


def live_run(number: int) -> RunView | None:
    """The run with that number, unless it has ended."""
    run = live.runs.get(number)
    return RunView(run) if run else None


def give_up_releases(reason: str, *, older_than: float) -> list[str]:
    """From any thread, give up and name each that has held up others for so many seconds."""
    slow = _older_than(older_than, giving_up.under_way.copy().values())
    hung = [each for each in slow if each.holds_up_others]
    for each in hung:
        each.give_up(reason)
    return [each.name for each in hung]


def _older_than(
    seconds: float, releases: Iterable[giving_up.Releasing]
) -> list[giving_up.Releasing]:
    latest = time.monotonic() - seconds
    return [each for each in releases if each.began < latest and not each.given_up]


def on_termination(hook: Callable[[], None]) -> None:
    """Call the hook, in a signal handler, when SIGTERM or SIGHUP begins to abort the runs."""
    live.termination_watchers.append(hook)


def is_inside_a_run() -> bool:
    """Whether the current task works for a node or a shutdown."""
    return current_mark() is not None and bool(runs_waiting_for_this_task())


def on_new_run(hook: Callable[[RunView], None]) -> Callable[[], None]:
    """Call the hook in the caller's task just before each run starts. Call the result to stop."""

    def watcher(run: PlanRun) -> None:
        hook(RunView(run))

    live.watchers.append(watcher)
    return partial(live.watchers.remove, watcher)


def on_failure(hook: Callable[[BaseException], object]) -> Callable[[], None]:
    """Call the hook with what each failed run raises, caught or not. Call the result to stop."""
    live.failure_watchers.append(hook)
    return partial(live.failure_watchers.remove, hook)


def tell_cells_apart(current_cell: Callable[[], object]) -> None:
    """Give the runtime a function whose result differs from one cell to the next."""
    live.current_cell = current_cell
