"""Runs a fan-out's body once for each item of its source, a bounded number at a time.

A *pass* reads the source, and starts an *item* for each value while there is room. An item is a
small run, with a task of its own. To make those and wind them up costs several times what a light
body does. So an item that ends with nothing to release or report goes on to the source's next value
itself, if that can be read without waiting. Whatever is out of the ordinary is left to the pass.
"""

import asyncio
import operator
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from sdax_hamilton._graph.iterators import is_read_once, refuse_groups, reread_error
from sdax_hamilton._graph.levels import FanOut
from sdax_hamilton._graph.overlap import is_inline, source_guards_items
from sdax_hamilton._graph.yields import yields_inside_a_block
from sdax_hamilton._runtime import variables
from sdax_hamilton._runtime.call.failing import goes_on_after, is_our_cancellation, tolerates
from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.call.timeouts import END
from sdax_hamilton._runtime.call.tolerated import Tally, mark_origin
from sdax_hamilton._runtime.fanout.budget import ITEMS_IN_FLIGHT, Budget
from sdax_hamilton._runtime.fanout.collectors import Collected, Collectors
from sdax_hamilton._runtime.fanout.shared_iterator import SharedIterator
from sdax_hamilton._runtime.fanout.source import Source
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.libraries.stdlib import contents_of
from sdax_hamilton._runtime.run.jobs import Jobs
from sdax_hamilton._runtime.run.program import Program
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.waiting import SLICE, Waiters
from sdax_hamilton.events import ItemEnded, ItemStarted, SourceEnded


class Runner:
    """What all the passes over one source share. To its level, a whole fan-out is one call."""

    def __init__(
        self,
        fan_out: FanOut,
        step: Step,
        body: Program,
        shares: Sequence[str],
        collectors: Collectors,
    ) -> None:
        self.step = step
        self.body = body
        self.shares = shares
        self.collectors = collectors
        self.guards_items = source_guards_items(fan_out)
        self.is_serial = self.guards_items or is_inline(fan_out)
        """Whether one item ends before the source goes on, as in a `for` loop."""
        # Among async code, a block may be a cancel scope, which belongs to the task that opened it.
        is_tied = yields_inside_a_block(step.node.function) and not is_inline(fan_out)
        self.items_may_go_on = not (is_tied or body.labels)
        self._overlaps = not self.is_serial and step.node.policy.concurrency != 1
        self._reread = body.selection.rereads.get(step.node.name)
        self._exact = step.check.exact if step.check else None

    def check(self, value: object) -> None:
        """Raise if what the source gave is not fit to be an item."""
        if type(value) is not self._exact:
            self.step.check_result(value)
        if self._reread and is_read_once(value, self.step.node.type):
            raise reread_error(self.step.node.label, self._reread)
        if self._overlaps:
            refuse_groups(self.step.node.label, value)

    async def run(self, parent: Run, arguments: Arguments) -> list[list[Any]]:
        """Run every item, and give a list for each collector."""
        own = len(self.step.keywords)
        template = self.body.blank_values()
        for name, value in zip(self.shares, arguments[own:], strict=True):
            template[self.body.slots[name]] = value
        results = await _Pass(self, parent, template).run(arguments[:own])
        # The collectors depend on these through the items. What an item sets ends with it.
        for name in self.shares if parent.settings else ():
            variables.apply(parent.settings.get(name, {}))
        return results


class _Item(Run):
    """A small run of the body, whose resources are released as it ends."""

    __slots__ = ("_owner", "budget", "is_collected", "tally")

    def __init__(self, owner: "_Pass", body: Program, values: list[Any], position: int) -> None:
        parent = owner.parent
        item = (*parent.item, position)
        Run.__init__(
            self, body, values, parent.number, parent.listeners, parent, parent.loop, item=item
        )
        self.budget = owner.shared_budget
        self._owner = owner
        self.tally = owner.tally
        self.is_collected = False
        if parent.is_drill and parent.doomed_by:
            self.doom(parent.doomed_by, as_drill=True)

    def _schedule(self, jobs: Jobs) -> None:
        if self.program.processor:
            super()._schedule(jobs)
        else:
            jobs.create_task(self._work())

    async def _work(self) -> None:
        program, owner, task = self.program, self._owner, asyncio.current_task(self.loop)
        assert task is not None
        while True:
            for job in program.chain:
                await job(self)
            shared = owner.source.shared
            if not shared or task.cancelling() or self._leaves_anything():
                return
            if not owner.give_next(self, shared):
                return
            self._segments_left = program.segment_count
            if program.readers:
                self._readers_left = program.readers.copy()
            if shared.read_at > owner.pause_at:
                await owner.pause()

    def _leaves_anything(self) -> bool:
        """Whether its nodes have changed more of it than its values."""
        return bool(
            self.stopping
            or self.doomed_by is not None
            or self._parts
            or self._retried
            or self._item_holdings
            or self.settings
            or self.remarks
        )

    def _on_stop(self) -> None:
        if self.error is not None:
            self._owner.note_failure(self.error)

    def _on_close(self) -> None:
        self._owner.end_item(self)
        self.forget_failures()
        del self._owner


class _Pass:
    """One pass over one source."""

    def __init__(self, runner: Runner, parent: Run, template: list[Any]) -> None:
        self.parent = parent
        self._body = runner.body
        self._step = runner.step
        self._name = runner.step.node.name
        self._runner = runner
        self._limits = runner.step.limits
        self.shared_budget: Budget = (
            parent.budget if isinstance(parent, _Item) else Budget(ITEMS_IN_FLIGHT)
        )
        unstated = None if runner.step.node.policy.concurrency else self.shared_budget
        self._budget = Budget(1) if runner.is_serial else unstated
        self._is_reading = False
        self._places = 0
        """How many of the budget's places it holds: one for each item beyond its first."""
        self._template = template
        self.tally: Tally = parent.tally if isinstance(parent, _Item) else Tally()
        self._collected = Collected(runner.collectors, runner.body, self.tally)
        self._in_flight: dict[_Item, None] = {}
        self._error: BaseException | None = None
        self._waiters = Waiters(parent.loop)
        self._items_may_go_on = runner.items_may_go_on
        self._slot = runner.body.slots[self._name]
        self.source = Source(runner.step, parent)
        self.pause_at = perf_counter() + SLICE
        """When the pass and its items, all together, must next let the loop run."""

    async def run(self, arguments: Arguments) -> list[list[Any]]:
        parent, failures = self.parent, self._collected.failures
        stop_listening = parent.call_on_failure(self.stop)
        try:
            await self._read(self.source, arguments)
            # An enclosing fan-out's collectors may take the failure as that of their own item.
            is_tolerated = all(tolerates(self._step.tolerance, f.exception) for f in failures)
            if self._error is None and not (failures and is_tolerated):
                return self._collected.results()
            if parent.stopping or not is_tolerated:
                raise Halt
            self._error = failures[0].exception if self._error is None else self._error
            if failures and failures[0].exception is self._error:
                mark_origin(failures[0])
            failures.clear()
            raise self._error
        finally:
            if not parent.item:
                self.tally.log(self._name)
            stop_listening()
            parent.add_holdings(self._collected.holdings())
            if failures:
                parent.record(failures)
                parent.doom(failures[0].exception)
                if self._error is not None:
                    parent.stop(failures[0].exception)
            failures.clear()
            self._error = None

    def stop(self, error: BaseException) -> None:
        """Start no more items, stop those in flight, and fail the parent if it must fail."""
        if self._error is None:
            self._stop_items(error)
            if not tolerates(self._step.tolerance, error):
                self.parent.stop(error)

    def note_failure(self, error: BaseException) -> None:
        """An item or the source has failed."""
        # To resume a source inside its block would tell it that the failed item had succeeded.
        if self._runner.guards_items or not goes_on_after(self._step, error):
            self.stop(error)

    def end_item(self, item: _Item) -> None:
        """The item has closed."""
        if not item.is_collected:
            untolerated = len(self._collected.failures)
            error = self._collected.take(item)
            if item.listeners:
                is_taken = item.error is None and len(self._collected.failures) == untolerated
                item.emit(ItemEnded, self._name, error, error is not None and is_taken)
        del self._in_flight[item]
        self._leave_room()
        for failure in item.failures if self._collected.failures else ():
            self.note_failure(failure.exception)
        if not self._in_flight:
            self._waiters.wake()

    def give_next(self, item: _Item, shared: SharedIterator) -> bool:
        """Make an item that has succeeded into the next one, and say whether that could be done."""
        if not (self._items_may_go_on and shared.is_free and self._error is None):
            return False
        if self._limits and not self._limits.may_keep_place(self._is_reading):
            return False
        self._collected.keep(item)
        item.is_collected = True
        if item.listeners:
            item.emit(ItemEnded, self._name, None, False)
        values = item.values = self._template.copy()
        try:
            value = shared.read()
            if value is not END:
                self._runner.check(value)
        except BaseException as error:
            shared.put_back(error=error)
            return False
        # The item's task has the context variables that the source had set when it was made.
        is_outdated = contents_of(shared.context)[0] is not item.variables
        if value is END or is_outdated or self._error is not None:
            shared.put_back(value)
            return False
        values[self._slot] = value
        item.item, item.is_collected = (*self.parent.item, self._collected.make_room()), False
        if item.listeners:
            item.emit(ItemStarted, self._name, shared.seconds)
        return True

    async def pause(self) -> None:
        """Let the loop run. All who pause in one pass of it share the next slice of time."""
        if self.pause_at:
            self.pause_at = 0
            self.parent.loop.call_soon(self._begin_slice)
        await asyncio.sleep(0)

    def _begin_slice(self) -> None:
        self.pause_at = perf_counter() + SLICE

    async def _read(self, source: Source, arguments: Arguments) -> None:
        """Start the items. Whatever happens, all have closed before the source is closed."""
        try:
            await source.open(arguments)
            await self._start_items(source)
        except asyncio.CancelledError as cancellation:
            if is_our_cancellation(self.parent, cancellation):
                raise
            if source.is_suspended():
                self._stop_items(cancellation)
                await self._wait_for_items()
                await source.explain(cancellation)
                raise
            self.parent.fail(self._name, cancellation)
            raise Halt from None
        except BaseException as error:
            self.note_failure(error)
            raise
        finally:
            self._items_may_go_on = False
            self.parent.emit(SourceEnded, self._name, source.is_exhausted, source.take_seconds())
            await self._wait_for_items()
            try:
                if source.shared:
                    source.shared.take_back()  # The pass was stopped before it saw an error.
            except BaseException as error:
                self.parent.fail(self._name, error)
            try:
                await source.close(self._error if self._runner.guards_items else None)
            except BaseException as error:
                if not is_our_cancellation(self.parent, error):
                    self.parent.fail(self._name, error)

    async def _start_items(self, source: Source) -> None:
        while self._error is None:
            await self._wait_for_room()
            has_started = False
            try:
                value = await source.next() if self._error is None else END
                if value is END or self._error is not None:
                    return
                self._runner.check(value)
                in_context = source.shared.context.run if source.shared else operator.call
                in_context(self._start_item, value, source.take_seconds())
                has_started = True
                del value
            finally:
                self._is_reading = False
                if not has_started:
                    self._leave_room()
            if perf_counter() > self.pause_at:
                await self.pause()

    async def _wait_for_room(self) -> None:
        """Unless this raises, `_leave_room` must follow."""
        budget = self._budget
        try:
            while budget and len(self._in_flight) > self._places:
                if budget.take(self._waiters):
                    self._places += 1
                else:
                    await self._waiters.next_wake()
            self._is_reading = True
            if self._limits:
                await self._limits.enter()
        except BaseException:
            self._is_reading = False
            self._give_back_places()
            raise
        finally:
            if budget:
                budget.stop_waiting(self._waiters)

    def _leave_room(self) -> None:
        if self._limits:
            self._limits.leave()
        self._give_back_places()

    def _give_back_places(self) -> None:
        at_work = len(self._in_flight) + self._is_reading
        while self._budget and self._places and self._places >= at_work:
            self._places -= 1
            self._budget.give_back(self._waiters)

    def _start_item(self, value: Any, source_seconds: float) -> None:
        values = self._template.copy()
        values[self._slot] = value
        item = _Item(self, self._body, values, self._collected.make_room())
        self._in_flight[item] = None
        if settings := self.parent.settings:
            item.note_settings(self._name, variables.settings_since(self.parent.context))
            for name in self._runner.shares:
                item.note_settings(name, settings.get(name, {}))
        if item.listeners:
            item.emit(ItemStarted, self._name, source_seconds)
        item.start()

    def _stop_items(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
            for item in list(self._in_flight):
                item.stop(error)

    async def _wait_for_items(self) -> None:
        await self._waiters.until(lambda: not self._in_flight, self.stop)
