"""A selection, compiled once and run any number of times."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, Never

from sdax_hamilton._drawable import Drawable
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import by_position, drop_our_frames, refuses_plainly
from sdax_hamilton._runtime.compile.compiler import Setting, compile_plan
from sdax_hamilton._runtime.run import live, termination
from sdax_hamilton._runtime.run.blocking import block_on
from sdax_hamilton._runtime.run.lending import Loan
from sdax_hamilton._runtime.run.plan_run import Mode, PlanRun
from sdax_hamilton._runtime.run.program import Program
from sdax_hamilton._supply import Supply
from sdax_hamilton._wording import counted, listing
from sdax_hamilton.events import Observer
from sdax_hamilton.opening import Opening

Values = Mapping[str, Any] | None


class PreparedPlan(Drawable):
    """A dataflow that is ready to run. `Driver.prepare` gives one.

    Every call gets fresh values and records, so a plan may run many times at once, and on one
    event loop after another. A missing or unexpected input or override is a `ValueError`, and one
    of the wrong type a `TypeError`; both come before anything is acquired.
    """

    def __init__(
        self,
        graph: Graph,
        setting: Setting,
        observers: Sequence[Observer],
        loan: Loan | None,
    ) -> None:
        selection = self._selection = setting.selection
        self._observers = observers
        self._loan = loan
        self._setting = setting
        self._program = compile_plan(setting)
        supply = partial(Supply, graph=graph, selection=selection, slots=self._program.slots)
        self._inputs = supply("Input", selection.inputs)
        self._overrides = supply("Override", selection.overrides)
        self._blank = self._program.blank_values()
        supply("Config", selection.config).fill(self._blank, selection.config)
        if loan:
            supply("Borrowed value", selection.borrowed).fill(self._blank.copy(), loan.values())
        self._resource_outputs = [name for name in selection.outputs if name in selection.owners]
        live.abort_at_exit()
        if "IPython" in sys.modules:
            from sdax_hamilton._notebook import protect_runs

            protect_runs()

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names that a run returns, in the order asked for."""
        return self._selection.outputs

    @property
    def required_inputs(self) -> Mapping[str, tuple[Any, ...]]:
        """Each input that a call must supply, mapped to the types that its consumers declare."""
        return MappingProxyType(self._inputs.types)

    @property
    def override_nodes(self) -> frozenset[str]:
        """The nodes whose values a call must supply in `overrides`."""
        return frozenset(self._selection.overrides)

    async def execute(
        self, *misplaced: Never, inputs: Values = None, overrides: Values = None
    ) -> dict[str, Any]:
        """Run, release everything, and return the outputs.

        Raises:
            ValueError: An output is a resource or borrows from one. Use `open`.
            ExceptionGroup: Nodes or releases failed. It is flat, and holds their own exceptions.
        """
        try:
            if misplaced:
                raise by_position("execute", takes_outputs=False)
            if self._resource_outputs:
                raise ValueError(
                    f"Output {listing(self._resource_outputs)} is a resource or borrows from one, "
                    "and execute() would return it already released. Use "
                    "`async with plan.open(...)` or `await plan.open(...)`."
                )
            run = self._make_run(inputs, overrides, "execute")
        except (TypeError, ValueError) as error:
            drop_our_frames(error)
            raise
        await run.start_and_wait()
        return run.results

    @refuses_plainly
    def execute_sync(
        self, *misplaced: Never, inputs: Values = None, overrides: Values = None
    ) -> dict[str, Any]:
        """Block, and return what `execute` would.

        A notebook's running loop is patched to allow nesting. Any other stands still meanwhile.
        """
        if misplaced:
            raise by_position("execute_sync", takes_outputs=False)
        work = partial(self.execute, inputs=inputs, overrides=overrides)
        return block_on(work, self._loan.idle_loop() if self._loan else None)

    def open(self, *misplaced: Never, inputs: Values = None, overrides: Values = None) -> Opening:
        """Run, and keep the resources held.

        `async with plan.open(...) as values` gives the dict of outputs, and drains cleanup however
        the block is left. `await plan.open(...)` gives a [`Scope`][sdax_hamilton.Scope] that stays
        open until it is closed or aborted.
        """
        if misplaced:
            raise by_position("open", takes_outputs=False)
        return Opening(partial(self._make_run, inputs, overrides))

    def _to_draw(self) -> tuple[Selection, dict[str, Any]]:
        return self._selection, {}

    def __repr__(self) -> str:
        nodes = self._selection.nodes.values()
        resources = counted(sum(node.cleanup is not None for node in nodes), "resource")
        inputs = f", inputs {listing(self._inputs.types)}" if self._inputs.types else ""
        sizes = f"{counted(len(nodes), 'node')}, {resources}"
        return f"<PreparedPlan for {listing(self.outputs)}: {sizes}{inputs}>"

    def _make_run(
        self,
        inputs: Values,
        overrides: Values,
        mode: Mode,
        program: Program | None = None,
        kind: type[PlanRun] = PlanRun,
    ) -> PlanRun:
        values = self._blank.copy()
        self._inputs.fill(values, inputs)
        if overrides is not None or self._overrides.types:
            self._overrides.fill(values, overrides)
        run = kind(program or self._program, values, list(self._observers), mode)
        if mode in ("block", "scope"):
            run.baseline = self._program.baselines.take(values)
        if self._loan:
            for name, value in self._loan.values().items():
                values[self._program.slots[name]] = value
            self._loan.attach(run)
        if self._selection.owners:
            termination.protect(run)
        return run
