"""Runs a fan-out's body once for each item of its source, a bounded number at a time.

A *sweep* reads the source, and starts an item for each value while there is room. An item that has
ended and can be used again does not always need the sweep for that:

* If the next value can be read without waiting, the item reads it and goes on at once. So light
  items cost no pass of the event loop. Whatever is out of the ordinary, it leaves to the sweep.
* Otherwise it gives up its room and is *set aside*, until the sweep has a value for it.
"""

import asyncio
import operator
from contextvars import copy_context
from time import perf_counter
from typing import Any

from sdax_hamilton._runtime import variables
from sdax_hamilton._runtime.call.failing import (
    goes_on_after,
    handle_failure,
    is_our_cancellation,
    tolerates,
)
from sdax_hamilton._runtime.call.step import Arguments
from sdax_hamilton._runtime.call.timeouts import END
from sdax_hamilton._runtime.call.tolerated import Tally, mark_origin
from sdax_hamilton._runtime.fanout.collectors import Collected
from sdax_hamilton._runtime.fanout.item import Item
from sdax_hamilton._runtime.fanout.layout import Layout
from sdax_hamilton._runtime.fanout.room import ITEMS_IN_FLIGHT, Budget, Room
from sdax_hamilton._runtime.fanout.slices import Slice
from sdax_hamilton._runtime.fanout.source import Source
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.libraries.stdlib import contents_of
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton.events import ItemEnded, ItemStarted, SourceEnded


async def run_fan_out(layout: Layout, parent: Run, arguments: Arguments) -> list[list[Any]]:
    """Run every item, and give a list for each collector. To its level, all that is one call."""
    own = len(layout.step.keywords)
    template = layout.body.blank_values()
    for name, value in zip(layout.shares, arguments[own:], strict=True):
        template[layout.body.slots[name]] = value
    results = await Sweep(layout, parent, template).run(arguments[:own])
    # The collectors depend on these through the items. What an item sets ends with it.
    for name in layout.shares if parent.settings else ():
        variables.apply(parent.settings.get(name, {}))
    return results


class Sweep:
    """One sweep over one source. `template` is an item's values, but for the source's."""

    def __init__(self, layout: Layout, parent: Run, template: list[Any]) -> None:
        self.parent = parent
        self.reuses_items = not layout.body.labels
        """Never if they have resources, and no longer once the source has ended."""
        self.unbegun = 0
        """How many items have a value but have not begun. No later value may overtake them."""
        self._layout = layout
        self._step = step = layout.step
        self._name = step.node.name
        self._template = template
        self._slot = layout.body.slots[self._name]
        self._source = Source(step, parent)
        self._waiters = Waiters(parent.loop)
        outer = parent.sweep if isinstance(parent, Item) else None
        self._shared_budget: Budget = outer._shared_budget if outer else Budget(ITEMS_IN_FLIGHT)
        unstated = None if step.node.policy.concurrency else self._shared_budget
        self._room = Room(Budget(1) if layout.is_serial else unstated, step.limits, self._waiters)
        self._tally: Tally = outer._tally if outer else Tally()
        self._collected = Collected(layout.collectors, layout.body, self._tally)
        self._in_flight: dict[Item, None] = {}
        self._aside: dict[Item, asyncio.Future[bool]] = {}
        """Each is told whether it has a new value."""
        self._unclosed = 0
        self._error: BaseException | None = None
        self.slice = Slice()

    async def run(self, arguments: Arguments) -> list[list[Any]]:
        parent, failures = self.parent, self._collected.failures
        stop_listening = parent.call_on_failure(self.stop)
        try:
            try:
                await self._read(self._source, arguments)
            except Exception as error:
                # If the source's error is to stand for the enclosing item, it stands for these too.
                if not parent.stopping and self._are_tolerated(error):
                    failures.clear()
                raise
            is_tolerated = self._are_tolerated()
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
                self._tally.log(self._name)
            stop_listening()
            parent.add_holdings(self._collected.holdings())
            if failures:
                parent.record(failures)
                parent.doom(failures[0].exception)
                if self._error is not None:
                    parent.stop(failures[0].exception)
            failures.clear()
            # The traceback of an error holds this frame, which must not lead back to the error.
            self._error = None
            del self._collected

    def _are_tolerated(self, *others: BaseException) -> bool:
        """Whether an enclosing fan-out's collectors would take each of the items' failures."""
        errors = [*others, *(each.exception for each in self._collected.failures)]
        return all(tolerates(self._step.tolerance, error) for error in errors)

    def stop(self, error: BaseException) -> None:
        """Start no more items, stop those in flight, and fail the parent if it must fail."""
        if self._error is None:
            self._stop_items(error)
            if not tolerates(self._step.tolerance, error):
                self.parent.stop(error)

    def note_failure(self, error: BaseException) -> None:
        """An item or the source has failed."""
        # To resume a source inside its block would tell it that the failed item had succeeded.
        if self._layout.guards_items or not goes_on_after(self._step, error):
            self.stop(error)

    def end_item(self, item: Item) -> None:
        """The item has closed."""
        if not item.is_collected:
            untolerated = len(self._collected.failures)
            error = self._collected.take(item)
            if item.listeners:
                is_taken = item.error is None and len(self._collected.failures) == untolerated
                self._emit(item, ItemEnded, error, error is not None and is_taken)
        self._aside.pop(item, None)
        if item in self._in_flight:
            del self._in_flight[item]
            self._room.leave()
        for failure in item.failures if self._collected.failures else ():
            self.note_failure(failure.exception)
        self._unclosed -= 1
        if not self._unclosed:
            self._waiters.wake()

    # For an item that is to be used again.

    def collect(self, item: Item) -> None:
        """Keep its results, and free its other values."""
        self._collected.keep(item)
        item.is_collected = True
        item.values.clear()
        if item.listeners:
            self._emit(item, ItemEnded, None, False)

    def is_due_to_pause(self) -> bool:
        """Whether items that read for themselves have kept the loop waiting long enough."""
        shared = self._source.shared
        return shared is not None and shared.read_at > self.slice.ends_at

    def read_next_for(self, item: Item) -> bool:
        """Load it with the source's next value, and say whether that could be done at once."""
        shared = self._source.shared
        may_read = self._layout.items_may_read and self._error is None and self._room.may_keep()
        if not (shared and shared.is_free and may_read and self.reuses_items) or self.unbegun:
            return False
        try:
            value = shared.read()
            if value is not END:
                self._layout.check(value)
        except BaseException as error:
            shared.put_back_error(error)
            return False
        # The item's task has the context variables that the source had set when it was made.
        is_outdated = contents_of(shared.context)[0] is not item.context_contents
        if value is END or is_outdated or self._error is not None:
            shared.put_back(value)
            return False
        self._load(item, value, shared.seconds)
        return True

    def set_aside(self, item: Item) -> "asyncio.Future[bool]":
        """Free its room. The future says whether it has been loaded again, or is to close."""
        has_value: asyncio.Future[bool] = asyncio.Future(loop=item.loop)
        self._aside[item] = has_value
        del self._in_flight[item]
        self._room.leave()
        if not self.reuses_items:
            self._close_those_aside()
        return has_value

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
            self.parent.emit(SourceEnded, self._name, source.is_exhausted, source.take_seconds())
            await self._wait_for_items()
            try:
                if source.shared:
                    source.shared.raise_error_put_back()  # The sweep stopped before it saw that.
            except BaseException as error:
                handle_failure(self.parent, self._step, error)
            try:
                await source.close(self._error if self._layout.guards_items else None)
            except BaseException as error:
                if not is_our_cancellation(self.parent, error):
                    self.parent.fail(self._name, error)

    async def _start_items(self, source: Source) -> None:
        while self._error is None:
            await self._room.enter()
            has_started = False
            try:
                value = await source.next() if self._error is None else END
                if value is END or self._error is not None:
                    return
                self._layout.check(value)
                in_context = source.shared.context.run if source.shared else operator.call
                in_context(self._start_item, value, source.take_seconds())
                has_started = True
                del value
            finally:
                if not has_started:
                    self._room.leave()
            if perf_counter() > self.slice.ends_at:
                await self.slice.pause()

    def _start_item(self, value: Any, source_seconds: float) -> None:
        """It is called in the source's context, which the item is to see."""
        self.unbegun += 1
        while self._aside:
            item, has_value = self._aside.popitem()
            if has_value.cancelled():
                continue
            sees_the_same = contents_of(copy_context())[0] is item.context_contents
            has_value.set_result(sees_the_same)
            if sees_the_same:
                self._in_flight[item] = None
                return self._load(item, value, source_seconds)
        item = Item(self, self._layout.body)
        self._in_flight[item] = None
        self._unclosed += 1
        if settings := self.parent.settings:
            item.note_settings(self._name, variables.settings_since(self.parent.context))
            for name in self._layout.shares:
                item.note_settings(name, settings.get(name, {}))
        self._load(item, value, source_seconds)
        item.start()

    def _load(self, item: Item, value: Any, source_seconds: float) -> None:
        values = self._template.copy()
        values[self._slot] = value
        item.load(values, self._collected.add_position())
        if item.listeners:
            self._emit(item, ItemStarted, source_seconds)

    def _emit(self, item: Item, kind: type[ItemStarted | ItemEnded], *details: object) -> None:
        """In a context of its own, so that what an observer sets reaches no later item."""
        copy_context().run(item.emit, kind, self._name, *details)

    def _stop_items(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
            for item in list(self._in_flight):
                item.stop(error)

    def _close_those_aside(self) -> None:
        while self._aside:
            _, has_value = self._aside.popitem()
            if not has_value.cancelled():
                has_value.set_result(False)

    async def _wait_for_items(self) -> None:
        self.reuses_items = False
        self._close_those_aside()
        await self._waiters.until(lambda: not self._unclosed, self.stop)
