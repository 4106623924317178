"""The loop that runs a group of steps in one SDAX task."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from operator import itemgetter
from time import perf_counter
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple

from sdax_hamilton._graph.model import Function
from sdax_hamilton._policy import NO_POLICY
from sdax_hamilton._runtime.attempt import attempt, judge
from sdax_hamilton._runtime.step import Fetch, Missing, Step
from sdax_hamilton._runtime.waiting import Again, Halt

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run

RUN_SLOT = 0
SLICE = 0.003
"""Seconds of unbroken work after which the loop gets a turn."""
_TURNS = 4
"""Enough for a deadline that passed meanwhile to reach the run, before that could commit."""
_MOST_LINKED = 8
"""Their holders may all run in one pass of the loop."""

_fetch_run: Fetch = itemgetter(slice(RUN_SLOT, RUN_SLOT + 1))


async def give_way(run: "Run") -> None:
    """Let the loop catch up, after work that has taken a slice."""
    for _ in range(0 if run.stopping else _TURNS):
        await asyncio.sleep(0)


class LastUses(NamedTuple):
    """The slots that a step is the last of its segment to read."""

    alone: list[int]
    shared: list[int]
    """Those that other segments read too."""


# call, fetch, a type that needs no check, the step if its result is still to be judged, slot, uses
_Instruction = tuple[Function, Fetch, type | None, Step | None, int, Sequence[int], Sequence[int]]


class Segment:
    """Steps that run one after another."""

    def __init__(self, steps: Sequence[tuple[Step, LastUses]]) -> None:
        self._steps = steps = _link_acquisitions(steps)
        self._unwatched = [_instruction(step, uses, _needs_attempt(step)) for step, uses in steps]

    @cached_property
    def _watched(self) -> list[_Instruction]:
        return [_instruction(step, uses, True) for step, uses in self._steps]

    async def run(self, run: "Run") -> None:
        """Call each step. No exception of the user's leaves here: only `Halt` and `Again`."""
        if run.may_start_eagerly:
            await asyncio.sleep(0)
        if run.stopping:
            raise Halt
        values = run.values
        pause_at = perf_counter() + SLICE
        instructions = self._watched if run.listeners else self._unwatched
        for call, fetch, exact, step, slot, alone, shared in instructions:
            arguments = fetch(values)
            try:
                value = call(*arguments)
                if type(value) is not exact:
                    if type(value) is CoroutineType:
                        value = await value
                        if run.stopping:
                            pause_at = 0
                    if type(value) is not exact and step is not None:
                        step.check_result(value)
            except Halt:
                break
            except BaseException as error:
                if step is None:
                    raise
                with suppress(Halt):
                    judge(run, step, arguments, error, may_retry=False)
                break
            values[slot] = value
            for used in alone:
                values[used] = None
            if shared:
                run.count_reads(shared)
            if perf_counter() > pause_at:
                value = arguments = ()
                await give_way(run)
                if run.stopping:
                    break
                pause_at = perf_counter() + SLICE
        else:
            # A tolerated error is such a value, and its traceback can lead back to this frame.
            value = arguments = ()
            run.unfinished -= 1
            return
        # The task keeps this one, so it is a new one that refers to none of the user's errors.
        raise Halt


def _link_acquisitions(steps: Sequence[tuple[Step, LastUses]]) -> list[tuple[Step, LastUses]]:
    """Have acquisitions in a row hand over to each other, which spares a trip to the segment."""
    linked: list[tuple[Step, LastUses]] = []
    hands_over = False
    for position, (step, uses) in enumerate(steps, 1):
        may_link = step.resource is not None and not step.tolerance
        if may_link and hands_over:
            step.before, _ = linked.pop()
        linked.append((step, uses))
        hands_over = may_link and not any(uses) and position % _MOST_LINKED > 0
    return linked


def _needs_attempt(step: Step) -> bool:
    return bool(
        step.perform is not attempt
        or step.node.policy is not NO_POLICY
        or step.argument_checks
        or step.tolerance
    )


def _instruction(step: Step, uses: LastUses, as_attempt: bool) -> _Instruction:
    if as_attempt:
        return (partial(_perform, step), _fetch_run, None, None, step.slot, *uses)
    exact = step.check.exact if step.check else None
    return (step.call, step.fetch, exact, step, step.slot, *uses)


async def _perform(step: Step, run: "Run") -> Any:
    arguments = step.fetch(run.values)
    for argument in arguments if step.tolerance else ():
        if type(argument) is Missing:
            return argument
    try:
        return await step.perform(run, step, arguments)
    except Again as again:
        if again.wait and not run.stopping:
            await asyncio.sleep(again.wait)
        if run.stopping:
            raise Halt from None
        raise
