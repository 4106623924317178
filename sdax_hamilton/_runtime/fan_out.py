"""Runs a fan-out's body once for each item of its source, a bounded number at a time."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime.attempt import attempt, is_our_cancellation
from sdax_hamilton._runtime.limits import Limits
from sdax_hamilton._runtime.run import Run
from sdax_hamilton._runtime.segment import SLICE
from sdax_hamilton._runtime.source import END, Source
from sdax_hamilton._runtime.step import Missing, Step, Tolerance, tolerates
from sdax_hamilton._runtime.waiting import Halt, Waiters
from sdax_hamilton.acquisition import State
from sdax_hamilton.errors import Failure, Holding
from sdax_hamilton.events import ItemEnded, ItemStarted

if TYPE_CHECKING:
    from sdax_hamilton._runtime.program import Program

ITEMS_IN_FLIGHT = 64


@dataclass(slots=True)
class Spread:
    """What all the runs of one fan-out share. Its value is a list for each of `collected_slots`."""

    body: "Program"
    shared_slots: Sequence[int]
    """Where the body keeps the step's last arguments; those before them are the source's own."""
    item_slot: int
    collected_slots: Sequence[int]
    tolerance: Tolerance
    """That of all its collectors."""
    limits: Limits | None

    async def perform(self, run: Run, step: Step, arguments: Sequence[Any]) -> Any:
        """Run every item, as one attempt of the source."""
        return await attempt(run, step, arguments, _Items(self, run, step).run_all)


class _ItemRun(Run):
    def __init__(self, items: "_Items", values: list[Any], position: int) -> None:
        parent = items.parent
        super().__init__(items.spread.body, values, parent.number, parent.listeners)
        self.item = (*parent.item, position)
        self._items = items
        self.drill = parent.drill
        if parent.drill:
            self.doomed_by = parent.doomed_by

    def _on_stop(self) -> None:
        if self.error is not None:
            self._items.stop(self.error)

    def _on_close(self) -> None:
        self._items.gather(self)
        self._forget_failures()
        del self._items


class _Items:
    """One pass over one source."""

    def __init__(self, spread: Spread, parent: Run, step: Step) -> None:
        self.spread = spread
        self.parent = parent
        self._step = step
        self._name = step.node.name
        self._limits = spread.limits or Limits(ITEMS_IN_FLIGHT, None)
        self._collected: list[list[Any]] = [[] for _ in spread.collected_slots]
        self._in_flight: dict[int, _ItemRun] = {}
        self._failures: list[Failure] = []
        self._other_holdings: Counter[tuple[str, State]] = Counter()
        self._error: BaseException | None = None
        self._waiters = Waiters(parent.loop)

    async def run_all(self, *arguments: Any) -> list[list[Any]]:
        own = len(arguments) - len(self.spread.shared_slots)
        template = self.spread.body.blank.copy()
        for slot, value in zip(self.spread.shared_slots, arguments[own:], strict=True):
            template[slot] = value
        self.parent.on_failure.append(self.stop)
        try:
            await self._read(Source(self._step), arguments[:own], template)
            if self._error is not None and self._is_tolerated():
                self._failures.clear()
                raise self._error
            if self._error is not None:
                raise Halt
            return self._collected
        finally:
            self.parent.on_failure.remove(self.stop)
            for (name, state), count in self._other_holdings.items():
                self.parent.item_holdings.append(Holding(name, state, other_items=count))
            if self._failures:
                self.parent.failures += self._failures
                self.parent.stop(self._failures[0].exception)
            self._failures, self._error = [], None

    def stop(self, error: BaseException) -> None:
        """Start no more items, stop those in flight, and fail the parent if it must fail."""
        if self._error is None:
            self._stop_items(error)
            if not tolerates(self._step.tolerance, error):
                self.parent.stop(error)

    def gather(self, item: _ItemRun) -> None:
        """Take the values or the failures of an item that has closed."""
        position, failed = item.item[-1], item.failures
        error = item.doomed_by if item.error is None else item.error
        values = [item.values[slot] for slot in self.spread.collected_slots]
        if error is None and failed:
            error = failed[0].exception
            if len(failed) == 1 and tolerates(self.spread.tolerance, error):
                values, failed = [Missing(error)] * len(values), []
        for collected, value in zip(self._collected, values, strict=True):
            collected[position] = value.error if type(value) is Missing else value
        item.emit(ItemEnded, self._name, error)
        del self._in_flight[position]
        self._limits.leave()
        for each in item.holdings() if item.records or item.item_holdings else ():
            if failed and not each.other_items:
                self.parent.item_holdings.append(each)
            else:
                self._other_holdings[each.name, each.state] += each.other_items or 1
        if failed:
            self._failures += failed
            self.stop(failed[0].exception)
        if not self._in_flight:
            self._waiters.wake()

    async def _read(self, source: Source, arguments: Sequence[Any], template: list[Any]) -> None:
        try:
            await source.open(arguments)
            await self._start_items(source, template)
        except asyncio.CancelledError as cancellation:
            if is_our_cancellation(self.parent, cancellation):
                raise
            if source.is_suspended():
                self._stop_items(cancellation)
                await self._outlast_items()
                await source.explain(cancellation)
                raise
            self.parent.fail(self._name, cancellation)
            raise Halt from None
        except BaseException as error:
            self.stop(error)
            raise
        finally:
            await self._outlast_items()
            try:
                await source.close()
            except BaseException as error:
                if not is_our_cancellation(self.parent, error):
                    self.parent.fail(self._name, error)

    async def _start_items(self, source: Source, template: list[Any]) -> None:
        pause_at = perf_counter() + SLICE
        while self._error is None:
            await self._limits.enter()
            has_started = False
            try:
                value = await source.next() if self._error is None else END
                if value is END or self._error is not None:
                    return
                self._step.check_result(value)
                self._start_item(template.copy(), value)
                has_started = True
                del value
            finally:
                if not has_started:
                    self._limits.leave()
            if perf_counter() > pause_at:
                await asyncio.sleep(0)
                pause_at = perf_counter() + SLICE

    def _start_item(self, values: list[Any], value: Any) -> None:
        position = len(self._collected[0])
        for collected in self._collected:
            collected.append(None)
        values[self.spread.item_slot] = value
        item = self._in_flight[position] = _ItemRun(self, values, position)
        item.emit(ItemStarted, self._name)
        item.start()

    def _stop_items(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error
            for item in list(self._in_flight.values()):
                item.stop(error)

    async def _outlast_items(self) -> None:
        await self._waiters.until(lambda: not self._in_flight, self.stop)

    def _is_tolerated(self) -> bool:
        """Whether an enclosing fan-out's collectors take these items' failures."""
        return not self.parent.stopping and all(
            tolerates(self._step.tolerance, failure.exception) for failure in self._failures
        )
