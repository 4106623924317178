"""Calls Hamilton's hooks around a plan's runs and nodes. Only a Driver with adapters imports this.

The graph's hooks are called in the caller's task: before anything is acquired, and after `execute`
has released everything. Under `open` the second comes as soon as the outputs are ready, since a
scope may end with nobody there to await a hook.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Never, TypeVar

from sdax_hamilton._graph.model import Graph
from sdax_hamilton._hamilton.adapters import Adapters
from sdax_hamilton._hamilton.hook_graph import with_names_for
from sdax_hamilton._mistakes import by_position
from sdax_hamilton._runtime.call.limits import Limits
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.compile.compiler import Setting
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt
from sdax_hamilton._runtime.run.plan_run import Mode, PlanRun
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.errors import report_of
from sdax_hamilton.opening import Opening
from sdax_hamilton.plan import PreparedPlan, Values
from sdax_hamilton.scope import Scope

M = TypeVar("M", bound=Mapping[str, Any])


@dataclass(slots=True)
class _Announced:
    """A run that the graph's hooks have been told of."""

    plan: "HookedPlan"
    run_id: str
    results: Any = None


# A run's tasks inherit this from its caller. A run that was never announced, such as a drill's,
# calls no node's hooks either.
_announced: ContextVar[_Announced | None] = ContextVar("sdax_hamilton.hooks", default=None)


class Hooks:
    """What the plans of one Driver share."""

    def __init__(self, given: Sequence[object], graph: Graph, sources: Iterable[object]) -> None:
        self._given, self._sources = given, tuple(sources)
        self.adapters = Adapters(given, graph, self._sources)
        self._is_constructed = False
        self._one_at_a_time = Limits(1, None)

    def for_graph(self, graph: Graph) -> "Hooks":
        """The same adapters, shown another graph."""
        return Hooks(self._given, graph, self._sources)

    def plan(self, graph: Graph, setting: Setting, *others: Any) -> PreparedPlan:
        """Takes what `PreparedPlan` does."""
        return HookedPlan(self, graph, setting, *others)

    async def finish_construction(self) -> None:
        """Once, however many runs are the first."""
        if not self._is_constructed:
            await self._one_at_a_time.enter()
            try:
                if not self._is_constructed:
                    await self.adapters.finish_construction()
                    self._is_constructed = True
            finally:
                self._one_at_a_time.leave()


class HookedPlan(PreparedPlan):
    """The plan of a Driver that has adapters."""

    def __init__(self, hooks: Hooks, graph: Graph, setting: Setting, *others: Any) -> None:
        self._hooks, self._adapters = hooks, hooks.adapters
        if self._adapters.watch_nodes:
            layers = (*setting.added_layers, self._layer)
            waits = self._adapters.wait_at_nodes
            setting = replace(setting, added_layers=layers, added_layers_wait=waits)
        super().__init__(graph, setting, *others)

    async def execute(
        self, *misplaced: Never, inputs: Values = None, overrides: Values = None
    ) -> Any:
        if misplaced:
            raise by_position("execute", takes_outputs=False)
        async with self._announcing(inputs, overrides) as announced:
            outputs = await super().execute(inputs=inputs, overrides=overrides)
            announced.results = self._adapters.build_result(outputs)
        return announced.results

    def open(self, *misplaced: Never, inputs: Values = None, overrides: Values = None) -> Opening:
        if misplaced:
            raise by_position("open", takes_outputs=False)
        announcing = partial(self._announcing, inputs, overrides)
        return _HookedOpening(partial(self._make_run, inputs, overrides), announcing)

    def shown(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A hook may keep, print or send what it gets, so it gets only a resource's name."""
        return {name: name if name in self._selection.owners else values[name] for name in values}

    @asynccontextmanager
    async def _announcing(self, inputs: Values, overrides: Values) -> AsyncIterator[_Announced]:
        await self._hooks.finish_construction()
        announced = _Announced(self, str(uuid.uuid4()))
        call = partial(self._adapters.call, run_id=announced.run_id, graph=self._adapters.graph)
        # Hooks work out what will run from the overrides, so what is borrowed must be among them.
        borrowed = {name: name for name, node in self._selection.borrowed.items() if node}
        await call(
            "pre_graph_execute",
            final_vars=list(self.outputs),
            inputs=_copied(inputs),
            overrides=_copied(overrides) | borrowed,
        )
        token = _announced.set(announced)
        try:
            yield announced
        except BaseException as error:
            await call("post_graph_execute", success=False, error=_root_of(error), results=None)
            raise
        else:
            await call("post_graph_execute", success=True, error=None, results=announced.results)
        finally:
            _announced.reset(token)

    def _layer(self, step: Step) -> Around | None:
        """The layer that calls a node's hooks around each attempt."""
        name, selection = step.node.name, self._selection
        if name not in self._adapters.graph.nodes:  # It only spreads the items of an override.
            return None
        node = with_names_for(self._adapters.graph.nodes[name], selection.owners)
        keywords = [each.removesuffix("[*]") for each in step.keywords]
        resources = {each: each for each in keywords if each in selection.owners}
        sources = [n.removesuffix("[*]") for n in selection.nesting.get(name, ()) if n != name]

        async def call_between_hooks(
            step: Step, inner: Call, run: Run, arguments: Arguments
        ) -> Any:
            announced = _announced.get()
            if announced is None or announced.plan is not self:
                return await inner(run, arguments)
            kwargs = dict(zip(keywords, arguments, strict=False))
            kwargs.update(resources)
            call = partial(
                self._adapters.call,
                run_id=announced.run_id,
                node_=node,
                kwargs=kwargs,
                task_id=_task_id(sources[-1], run.item) if sources else None,
            )
            await call("pre_node_execute")
            try:
                if run.stopping:
                    raise Halt
                value = await inner(run, arguments)
            except BaseException as error:
                # The cause gets no name here, since its traceback would lead back to it.
                await call(
                    "post_node_execute", success=False, error=_behind(error, run, name), result=None
                )
                raise
            # A source's items are not kept, and its call gives what the collectors will get.
            result = None if step.node.fans_out else name if name in selection.owners else value
            await call("post_node_execute", success=True, error=None, result=result)
            return value

        return call_between_hooks


class _HookedOpening(Opening):
    """If the last hook fails or is cancelled, the resources that are held by then must go."""

    def __init__(
        self,
        make_run: Callable[[Mode], PlanRun],
        announcing: Callable[[], AbstractAsyncContextManager[_Announced]],
    ) -> None:
        super().__init__(make_run)
        self._announcing = announcing

    async def __aenter__(self) -> dict[str, Any]:
        return await self._between_hooks(super().__aenter__, lambda _, *why: self.__aexit__(*why))

    async def _open(self) -> Scope:
        return await self._between_hooks(super()._open, lambda scope, *_: scope.abort())

    async def _between_hooks(
        self, start: Callable[[], Awaitable[M]], end: Callable[..., Awaitable[Any]]
    ) -> M:
        """`end` takes what `start` gave, and then the arguments of `__aexit__`."""
        async with AsyncExitStack() as undo:
            async with self._announcing() as announced:
                values = await start()
                undo.push_async_exit(partial(end, values))
                announced.results = announced.plan.shown(values)
            undo.pop_all()
        return values


def _copied(values: object) -> dict[str, Any]:
    """The plan itself refuses what is no mapping."""
    return dict(values) if isinstance(values, Mapping) else {}


def _root_of(error: BaseException) -> BaseException:
    """Hooks expect a node's own exception, not a group."""
    report = report_of(error)
    return report.failures[0].exception if report else error


def _behind(error: BaseException, run: Run, name: str) -> BaseException:
    """The exception that one of the runtime's own signals stands for."""
    if isinstance(error, Again):
        return run.earlier_attempts(name)[-1]
    if isinstance(error, Halt):
        return asyncio.CancelledError() if run.error is None else run.error
    return error


def _task_id(source: str, item: tuple[int, ...]) -> str:
    """As Hamilton names the task of an item. Its tracker reads the position back from this."""
    return ".".join([f"expand-{source}", *map(str, item), f"block-{source}"])
