"""The loop that calls a group of steps, one after another, in one SDAX job.

It also sees that context variables follow the graph, and not the way that steps share tasks. As
long as no node of a run has set one, every task has the caller's, and steps are called in their
task's own context. Once one has, each further step is called in a context that is built for it,
from the caller's and from what its arguments' nodes have set.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from functools import cached_property
from time import perf_counter
from types import CoroutineType
from typing import NamedTuple, cast

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.failing import handle_failure
from sdax_hamilton._runtime.call.step import Fetch, Step
from sdax_hamilton._runtime.compile.last_uses import LastUses
from sdax_hamilton._runtime.compile.layers import CallPath
from sdax_hamilton._runtime.inline_time import this_thread
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt
from sdax_hamilton._runtime.libraries.stdlib import contents_of
from sdax_hamilton._runtime.run import abort_requests
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._runtime.variables import Settings, apply, in_context, settings_since
from sdax_hamilton._runtime.waiting import SLICE

_PASSES_TO_CATCH_UP = 4
"""A deadline that passed during blocking work needs this many passes of the loop to fire, cancel
the caller and reach the run. With fewer, the run could go on to commit after its deadline."""


class _Instruction(NamedTuple):
    """A step, laid out for the loop. It is stored as a plain tuple, which is faster to unpack."""

    call: Function
    fetch: Fetch
    exact: type | None
    """A type of result that needs no check."""
    is_bare: bool
    """Whether `call` is the user's own function, whose result the loop must check. If not, it
    is a `Call`."""
    step: Step
    slot: int
    dropped: Sequence[int]
    counted_down: Sequence[int]
    may_branch: bool
    """Whether something other than the next step could see the context variables that it sets."""


class Segment:
    """Steps that could not overlap anyway. `fusion` finds them."""

    def __init__(self, steps: Sequence[tuple[CallPath, LastUses]]) -> None:
        self._steps = steps
        self._unobserved = [_instruction(path, uses, observed=False) for path, uses in steps]

    @cached_property
    def _observed(self) -> list[_Instruction]:
        return [_instruction(path, uses, observed=True) for path, uses in self._steps]

    @calls_user_code
    async def run(self, run: Run, alone: _Instruction | None = None) -> None:
        """Call each step. No exception of the user's leaves here: only `Halt` and `Again`.

        `alone` is one step to call instead, for which the current context has been built.
        """
        if aborts := abort_requests.pending:
            abort_requests.heed(run.loop)
        if run.stopping:
            raise Halt
        steps = iter([alone] if alone else self._observed if run.listeners else self._unobserved)
        if run.settings and not alone:
            return await self._run_in_own_contexts(run, steps)
        values, inline_time, unchanged = run.values, this_thread.inline_time, run.context_contents
        then = perf_counter()
        pause_at = then + SLICE
        for call, fetch, exact, is_bare, step, slot, dropped, counted_down, may_branch in steps:
            try:
                value = call(*fetch(values)) if is_bare else call(run, fetch(values))
                if type(value) is not exact:
                    if type(value) is CoroutineType:
                        value = await value
                        then = 0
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
                then = 0
            values[slot] = value
            for used in dropped:
                values[used] = None
            if counted_down:
                run.count_reads(counted_down)
            now = perf_counter()
            if then:
                inline_time.seconds += now - then
            then = now
            if now > pause_at or aborts:
                value = None
                if not await _let_the_loop_catch_up(run):
                    break
                then = perf_counter()
                pause_at = then + SLICE
            if may_branch and contents_of(copy_context())[0] is not unchanged and not alone:
                run.note_settings(step.node.name, settings_since(run.context))
                if run.settings:
                    value = None
                    return await self._run_in_own_contexts(run, steps)
                (unchanged,) = contents_of(copy_context())  # It was set, and then reset.
        else:
            value = None  # It may be a tolerated error, whose traceback holds this frame.
            if not alone:
                run.end_segment()
            return
        # Raised out here, it has no user's error as its context for the ended task to keep alive.
        raise Halt

    async def _run_in_own_contexts(self, run: Run, steps: Iterable[_Instruction]) -> None:
        pause_at = perf_counter() + SLICE
        for instruction in steps:
            step = _Instruction(*instruction).step
            context = run.context.copy()
            context.run(apply, inherited := _inherited(run, step))
            before = context.copy()
            await in_context(context, self.run(run, instruction))
            run.note_settings(step.node.name, {**inherited, **settings_since(before, context)})
            if perf_counter() > pause_at:
                if not await _let_the_loop_catch_up(run):
                    raise Halt
                pause_at = perf_counter() + SLICE
        run.end_segment()


def _inherited(run: Run, step: Step) -> Settings:
    """What the nodes before the step have set. The later parameter wins a conflict."""
    nesting = run.program.selection.nesting
    names = (nesting[n.source][-1] if n.collects else n.source for n in step.node.needs)
    return {var: value for name in names for var, value in run.settings.get(name, {}).items()}


async def _let_the_loop_catch_up(run: Run) -> bool:
    """Say whether the run goes on."""
    abort_requests.heed(run.loop)
    for _ in range(0 if run.stopping else _PASSES_TO_CATCH_UP):
        await asyncio.sleep(0)
    return not run.stopping


async def gate(run: Run) -> None:
    """A job that calls no node. It only lets the loop run, and halts if the run is stopping."""
    await asyncio.sleep(0)
    if run.stopping:
        raise Halt


def _instruction(path: CallPath, uses: LastUses, *, observed: bool) -> _Instruction:
    step, call = path.step, path.compose(observed=observed)
    after = step, step.slot, uses.alone, uses.shared, not uses.only_feeds_next
    if call is None:
        exact = step.check.exact if step.check else None
        return cast(_Instruction, (step.function, step.fetch, exact, True, *after))
    return cast(_Instruction, (call, step.fetch, None, False, *after))
