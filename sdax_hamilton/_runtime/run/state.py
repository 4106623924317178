"""The state machine of a run, which is one execution of a program.

    PENDING --start--> RUNNING --every node succeeded--> OPEN (only for a block or a scope)
                          |                               |
                          +------------ stop -------------+
                                         |
                                      CLOSING   1. Nodes, the block and borrowers end or unwind.
                                         |      2. The verdict is *settled*, and releases start.
                                       CLOSED

A node's failure stops the run at once, or under `keep_going` when the other nodes have ended.
`error` is the verdict: `None` for a success. Until it is settled, the first error to arrive
replaces a success. After that nothing changes it, or half of a commit could become a rollback. So
if the caller is cancelled during a release, `stop` does nothing: the releases finish as they
began, and the caller gets its cancellation when the run has closed (see `callers`).

Every change is a plain method call, made by whoever noticed its cause. No task drives cleanup, so
there is none whose cancellation could leave cleanup half done. Other modules read a run's fields,
but change them only through its methods, and only on its loop's thread.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from sdax_hamilton._frames import without_our_frames
from sdax_hamilton._phase import RunPhase
from sdax_hamilton._runtime.libraries.stdlib import contents_of
from sdax_hamilton._runtime.run import abort_requests
from sdax_hamilton._runtime.run.contents import Contents
from sdax_hamilton._runtime.run.jobs import Jobs
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.tasks import mark_inside, spawn
from sdax_hamilton._runtime.slow_waits import SlowWaits, slow_waits
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Event, Observer

_log = logging.getLogger("sdax_hamilton")

P = TypeVar("P", bound=Part)

_PENDING, _RUNNING, _OPEN, _CLOSING, _CLOSED = RunPhase


@dataclass(slots=True, eq=False, repr=False)
class Run(Contents):
    """What a plan's run and a fan-out's item have in common."""

    number: int
    listeners: list[Observer]
    outer: "Run | None" = None
    """The run that it is an item of, or that it borrows from."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    context: Context = field(init=False)
    """The context variables of whoever started it."""
    context_contents: object = field(init=False)
    """The `contents_of` that context, by which to tell whether a copy has been changed."""

    slow_waits: SlowWaits = field(init=False)
    """Those of its loop, if it has resources."""

    phase: RunPhase = _PENDING
    computing: bool = True
    """Until every node has finished or unwound."""
    stopping: bool = False
    """From `CLOSING` on. It is read between any two nodes, so it is kept ready."""
    settled: bool = False
    error: BaseException | None = None
    cancellation: BaseException | None = None
    """What the caller is to get because the run was aborted or interrupted."""
    doomed_by: BaseException | None = None
    """A failure that did not stop the run, such as one that a collector takes. The other nodes
    go on and `error` stays `None`, but the resources get this one, and so roll back."""
    heir: "Run | None" = None
    """In a workspace, each call is a short run, and one long run keeps the resources between
    calls. For a call, this is that long run, which takes over its holders when it ends."""
    stays_open: bool = False
    """Whether its resources are to stay held once its nodes have succeeded."""
    is_drill: bool = False
    remarks: tuple[str, ...] = ()
    """What its report should say besides its failures."""
    must_call: Container[str | None] = ()
    """The nodes that are called even if the cache has their results. A drill needs that."""

    failures: list[Failure] = field(default_factory=list)

    _jobs: Jobs | None = None
    """From its start, for as long as it is `computing`."""
    _starts_after: "asyncio.Future[None] | None" = None
    _is_hurried: bool = False
    """A cancellation or an interrupt has come, so no call may take its time to finish."""
    _are_all_cancelled: bool = False
    """Someone is cancelling every task of the loop."""
    _finishing: tuple["asyncio.Task[None]", ...] = ()
    _is_at_last_work: bool = False
    _segments_left: int = field(init=False)
    _parts: dict[type[Part], Part] = field(default_factory=dict)
    _retried: dict[str, tuple[BaseException, ...]] = field(default_factory=dict)
    _on_failure: list[Callable[[BaseException], None]] = field(default_factory=list)

    @property
    def closed(self) -> bool:
        """Whether cleanup has drained."""
        return self.phase is _CLOSED

    @property
    def root(self) -> "Run":
        """The plan's own run: this one, or the one that it is an item of, at any depth."""
        return self.outer.root if self.item and self.outer else self

    # From one phase to the next.

    def start(self) -> None:
        """Begin to call the nodes. The first of them run on the loop's next pass."""
        if not self.stopping:
            self.phase = _RUNNING
        self._segments_left = self.program.segment_count
        self.context = copy_context()
        # The mark lets us find a task that waits for its own run. An item with no resources holds
        # nothing that could be waited for, so the mark of the run around it will do.
        if not self.item or self.program.labels:
            self.context.run(mark_inside, self, False)
        if self.program.labels:
            self.slow_waits = slow_waits(self.loop)
        (self.context_contents,) = contents_of(self.context)
        jobs = self._jobs = Jobs(self)
        if self._starts_after:
            jobs.create_task(self._schedule_when_done(self._starts_after, jobs))
        else:
            self._schedule(jobs)
        jobs.start_ready()

    def start_after(self, first: "asyncio.Future[None]") -> None:
        """Have a run that is about to start call no node until that is done."""
        self._starts_after = first

    def bypass_cache(self, names: Container[str | None]) -> None:
        """Call these nodes whatever the cache holds."""
        self.must_call = names

    def end_segment(self) -> None:
        """Every step of a segment has its value."""
        self._segments_left -= 1

    def end_computing(self) -> None:
        """Every job has ended."""
        self.computing, self._jobs = False, None
        if self._segments_left and not self.stopping:
            self.fail("(unknown)", asyncio.CancelledError("A node cancelled its own task."))
        if self.stopping:
            self.advance()
        elif self.failures:
            self.stop(self.failures[0].exception)
        elif not self.stays_open:
            self.stop(None)
        else:
            self.phase = _OPEN
            self._on_open()

    def stop(self, error: BaseException | None) -> None:
        """Begin to end, with the error as the verdict unless there is one already."""
        if error is not None and not isinstance(error, Exception):
            self._hurry()
        if self.settled or self.error is not None or (self.stopping and error is None):
            return
        was_stopping, self.stopping, self.phase, self.error = self.stopping, True, _CLOSING, error
        # A loop that is not running is being shut down, and has cancelled the nodes itself.
        if self._jobs and not was_stopping and self.loop.is_running():
            cancel = partial(self._jobs.cancel, only_once=self.root._are_all_cancelled)
            if self.program.processor:
                # Of nodes that run side by side, one that fails in this same pass is still heard.
                self.loop.call_soon(cancel)
            else:
                cancel()
        if error is not None:
            self._tell_parts_of(error)
            for callback in self._on_failure:
                callback(error)
        self._on_stop()
        self.advance()

    def cancel(self, cancellation: BaseException) -> None:
        """Stop, and have the caller get this exception, unless an earlier one is on its way."""
        if not self.closed:
            self.expect_cancellation(cancellation)
            self.stop(self.cancellation)

    def expect_cancellation(self, cancellation: BaseException) -> None:
        """The part of `cancel` that is safe in a signal handler."""
        if self.cancellation is None:
            self.cancellation = cancellation

    def abort(self, reason: str) -> None:
        """End as a cancellation does."""
        self.cancel(asyncio.CancelledError(f"The run was aborted: {reason}."))

    def abort_with_all_tasks(self) -> None:
        """One of our own tasks was cancelled from outside, and so most likely were all."""
        self.root._are_all_cancelled = True
        self.abort("its tasks were cancelled, as when the event loop ends")

    def allow_to_finish(self, call: "asyncio.Task[None]") -> bool:
        """Whether a call may go on although the run is stopping. Only a failure allows that.

        If a cancellation or an interrupt follows, the call is cancelled after all.
        """
        root = self.root
        if root._is_hurried or not isinstance(self.error, Exception):
            return False
        root._finishing += (call,)
        return True

    def advance(self) -> None:
        """Settle the verdict and start the releases, if nothing uses the resources any more."""
        if abort_requests.pending:
            abort_requests.heed(self.loop)
        if not self.stopping or self.settled or self.computing or self._is_in_use():
            return
        if self._parts:
            if self._start_last_work():
                return
            if self.error is None and (objection := self.objection()):
                return self._fail_for(objection)
        self.settled = True
        if self.program.labels:
            verdict = self.doomed_by if self.error is None else self.error
            if verdict is None and self.program.commits_first:
                self.releases.commit_first(self.program.commits_first)
            self.releases.start(None, verdict)
        if not (self.program.labels and self.releases.points_left):
            self._close()

    def release_now(self, points: Iterable[int]) -> None:
        """Release a part of the resources as a success, while the run goes on."""
        abort_requests.heed(self.loop)
        if not self.stopping:
            if objection := self.objection():
                self._fail_for(objection)
            else:
                self.releases.start(points, self.doomed_by)

    def released(self, name: str) -> None:
        """A holder has finished its release, well or not."""
        if name in self.releases.holders:
            for part in self._parts.values():
                part.on_release(name)
            self.releases.finish(name)
            if not self.settled:
                self._on_release()
            elif not self.releases.points_left:
                self._close()

    # Failures. Recording one does not stop the run.

    def record(self, failures: Iterable[Failure], replacing: Failure | None = None) -> None:
        """Keep failures for the caller: last, or in the place of one that stood in for them."""
        at = len(self.failures) if replacing is None else self.failures.index(replacing)
        self.failures[at : at + 1] = failures

    def fail(
        self, node: str, error: BaseException, inputs: Mapping[str, Any] | None = None
    ) -> Failure:
        """Record a node's exception, and stop."""
        failure = self.fail_later(node, error, inputs)
        self.stop(failure.exception)
        return failure

    def fail_later(
        self, node: str, error: BaseException, inputs: Mapping[str, Any] | None = None
    ) -> Failure:
        """Record a node's exception, or each one in it if it is a group, and carry on.

        Nothing commits from now on, and the run fails when its other nodes have ended.
        """
        earlier = self.earlier_attempts(node)
        found = [
            Failure(node, "run", without_our_frames(leaf), inputs or {}, self.item, earlier)
            for leaf in leaves(error)
        ]
        self.record(found)
        self.doom(found[0].exception)
        self._tell_parts_of(found[0].exception)
        return found[0]

    def fail_outside_a_node(self, error: BaseException) -> None:
        """It was raised in SDAX or in our own code, most likely by a signal's handler."""
        if isinstance(error, Exception) or self.cancellation is None:
            self.fail("(unknown)", error)

    def remark(self, words: str) -> None:
        """Add a line to the run's failure tree, should it fail."""
        self.remarks += (words,)

    def doom(self, error: BaseException, *, as_drill: bool = False) -> None:
        """Carry on, but let nothing commit. In a drill, that holds for the items too."""
        self.is_drill |= as_drill
        if self.doomed_by is None:
            self.doomed_by = error

    def call_on_failure(self, callback: Callable[[BaseException], None]) -> Callable[[], None]:
        """Have the callback hear at once if the run fails, until the result is called."""
        self._on_failure.append(callback)
        return lambda: self._on_failure.remove(callback)

    def earlier_attempts(self, name: str) -> tuple[BaseException, ...]:
        """What the node's attempts so far have raised."""
        return self._retried.get(name, ())

    def set_earlier_attempts(self, name: str, errors: Sequence[BaseException]) -> None:
        """A retry of the node has been decided on, or called off."""
        self._retried[name] = tuple(errors)

    # Its parts, and the runs around it.

    def part(self, kind: type[P]) -> P:
        """The run's one part of that kind."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return cast(P, self._parts[kind])

    def has_part(self, kind: type[Part]) -> bool:
        """Whether that part has been asked for."""
        return kind in self._parts

    def has_half_done_work(self) -> bool:
        """See `Part.has_half_done_work`."""
        return any(part.has_half_done_work() for part in self._parts.values())

    def objection(self) -> BaseException | None:
        """See `Part.objection`."""
        for part in self._parts.values():
            if (objection := part.objection()) is not None:
                return objection
        return None

    def lineage(self) -> list["Run"]:
        """This run, and each one around it, outwards."""
        return [self, *self.outer.lineage()] if self.outer else [self]

    def home_of(self, name: str) -> "Run":
        """The run that made the value, or was given it by its caller."""
        is_outers = name in self.program.from_outside
        return self.outer.home_of(name) if self.outer and is_outers else self

    # Events.

    def emit(self, kind: Callable[..., Event], *details: object) -> None:
        """Tell the listeners, if there are any. One that fails changes nothing."""
        if self.listeners:
            event = kind(self.number, self.loop.time(), self.item, *details)
            for listener in self.listeners:
                try:
                    listener(event)
                except (KeyboardInterrupt, SystemExit) as interrupt:
                    # Ctrl-C can land in an observer as well as in a node.
                    # An item's results may have been collected by now, so it fails the whole run.
                    root = self.root
                    if not any(type(each.exception) is type(interrupt) for each in root.failures):
                        root.fail("(observer)", interrupt)
                except BaseException:
                    _log.exception("Observer %r failed on %s.", listener, type(event).__name__)

    def forget_failures(self) -> None:
        """Their tracebacks lead back here, in a cycle that would keep every value alive."""
        self.failures, self.records = [], {}
        self.error = self.cancellation = self.doomed_by = None

    def _schedule(self, jobs: Jobs) -> None:
        assert self.program.processor is not None
        try:
            self.program.processor.start(jobs)
        except (KeyboardInterrupt, SystemExit) as from_signal:
            self.fail_outside_a_node(from_signal)

    async def _schedule_when_done(self, first: "asyncio.Future[None]", jobs: Jobs) -> None:
        if not self.stopping:
            await asyncio.wait([first])
            self._schedule(jobs)

    def _fail_for(self, objection: BaseException) -> None:
        self.record([Failure("(connection)", "run", objection)])
        self.stop(objection.__cause__)

    def _tell_parts_of(self, error: BaseException) -> None:
        for part in list(self._parts.values()):
            part.on_failure(error)

    def _start_last_work(self) -> bool:
        """Start what a part must do before the verdict, and say whether there was any."""

        async def do(work: Awaitable[None]) -> None:
            task.runs_user_code = True
            mark_inside(self, holding=True)
            try:
                await work
            finally:
                self._is_at_last_work = False
                self.advance()

        for part in list(self._parts.values()):
            if not self._is_at_last_work and (work := part.last_work()):
                self._is_at_last_work = True
                task = spawn(do(work), self, "sdax-hamilton streams")
        return self._is_at_last_work

    def _hurry(self) -> None:
        self._is_hurried = True
        for call in self._finishing:
            call.cancel()
        self._finishing = ()

    def _close(self) -> None:
        self.phase = _CLOSED
        for part in list(self._parts.values()):
            part.on_close()
        self._on_close()
        self._parts.clear()
        self._drop_values()
        self._retried.clear()

    # What a plan's run and an item each add.

    def _is_in_use(self) -> bool:
        return False

    def _on_open(self) -> None:
        """The resources stay held."""

    def _on_stop(self) -> None:
        """The run has begun to stop, or an ending that was a success has become a failure."""

    def _on_release(self) -> None:
        """A resource has gone ahead of the rest."""

    def _on_close(self) -> None:
        """Cleanup has drained. The values are dropped next."""
