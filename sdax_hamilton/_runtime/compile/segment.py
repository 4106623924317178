"""The loop that calls a group of steps, one after another, in one SDAX task."""

import asyncio
from collections.abc import Sequence
from functools import cached_property
from time import perf_counter
from types import CoroutineType

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.failing import handle_failure
from sdax_hamilton._runtime.call.step import Fetch, Step
from sdax_hamilton._runtime.compile.last_uses import LastUses
from sdax_hamilton._runtime.compile.layers import CallPath
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt
from sdax_hamilton._runtime.run import abort_requests
from sdax_hamilton._runtime.run.program import RUN_SLOT
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._runtime.waiting import SLICE

_PASSES_TO_CATCH_UP = 4
"""A deadline that passed during blocking work needs this many passes of the loop to fire, cancel
the caller and reach the run. With fewer, the run could go on to commit after its deadline."""

# What to call; what fetches its arguments; a type of result that needs no check; whether any other
# result still does; the step; its slot; and its `LastUses`. A plain tuple is the fastest to read.
_Instruction = tuple[Function, Fetch, type | None, bool, Step, int, Sequence[int], Sequence[int]]


class Segment:
    """Steps that could not overlap anyway. `fusion` finds them."""

    def __init__(self, steps: Sequence[tuple[CallPath, LastUses]]) -> None:
        self._steps = steps
        self._unobserved = [_instruction(path, uses, observed=False) for path, uses in steps]

    @cached_property
    def _observed(self) -> list[_Instruction]:
        return [_instruction(path, uses, observed=True) for path, uses in self._steps]

    @calls_user_code
    async def run(self, run: Run) -> None:
        """Call each step. No exception of the user's leaves here: only `Halt` and `Again`."""
        if run.loop.get_task_factory():
            # SDAX starts each task from the one before it, so eager tasks would nest without end.
            await asyncio.sleep(0)
        if aborts := abort_requests.pending:
            abort_requests.heed(run.loop)
        if run.stopping:
            raise Halt
        values = run.values
        pause_at = perf_counter() + SLICE
        instructions = self._observed if run.listeners else self._unobserved
        for call, fetch, exact, is_bare, step, slot, alone, shared in instructions:
            try:
                value = call(*fetch(values))
                if type(value) is not exact:
                    if type(value) is CoroutineType:
                        value = await value
                        if run.stopping:
                            pause_at = 0
                    if type(value) is not exact and is_bare:
                        step.check_result(value)
            except Again:
                raise
            except BaseException as error:
                value = handle_failure(run, step, error)
                if value is None:
                    break
            values[slot] = value
            for used in alone:
                values[used] = None
            if shared:
                run.count_reads(shared)
            if perf_counter() > pause_at or aborts:
                value = None
                abort_requests.heed(run.loop)
                for _ in range(0 if run.stopping else _PASSES_TO_CATCH_UP):
                    await asyncio.sleep(0)
                if run.stopping:
                    break
                pause_at = perf_counter() + SLICE
        else:
            value = None  # It may be a tolerated error, whose traceback holds this frame.
            run.end_segment()
            return
        # Raised out here, it has no user's error as its context for the ended task to keep alive.
        raise Halt


async def gate(run: Run) -> None:
    """A job that does nothing."""
    await asyncio.sleep(0)
    if run.stopping:
        raise Halt


def _instruction(path: CallPath, uses: LastUses, *, observed: bool) -> _Instruction:
    step, call = path.step, path.compose(observed=observed)
    if call is None:
        exact = step.check.exact if step.check else None
        return (step.function, step.fetch, exact, True, step, step.slot, *uses)
    fetch = step.fetch
    return (call, lambda v: (v[RUN_SLOT], fetch(v)), None, False, step, step.slot, *uses)
