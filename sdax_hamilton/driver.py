"""From functions to plans."""

import contextlib
import copy
import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, Never

from sdax_hamilton._drawable import Drawable
from sdax_hamilton._graph.caching import CacheMode
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.overlap import lost_overlap
from sdax_hamilton._graph.request import as_dict, check_names, check_selection, distinct_names
from sdax_hamilton._graph.selection import Selection, select
from sdax_hamilton._hamilton.build import build_graph
from sdax_hamilton._mistakes import by_position, drop_our_frames, refuses_plainly, warn_the_user
from sdax_hamilton._policy import DEFAULT_CACHE
from sdax_hamilton._runtime.call.executors import THREAD, shares_memory
from sdax_hamilton._runtime.call.quotas import Quotas
from sdax_hamilton._runtime.compile.compiler import Setting
from sdax_hamilton._runtime.run.lending import Loan, on_offer
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._wording import counted
from sdax_hamilton._workspace.sources import Sources
from sdax_hamilton.events import Observer
from sdax_hamilton.opening import NOT_AWAITED, Opening, Outputs
from sdax_hamilton.plan import PreparedPlan, Values
from sdax_hamilton.scope import Scope

if TYPE_CHECKING:
    from sdax_hamilton._calls import Calls
    from sdax_hamilton._hooks import Hooks
    from sdax_hamilton._runtime.cache.layer import CacheLayers
    from sdax_hamilton.cache import Cache
    from sdax_hamilton.workspace import Workspace


class Driver(Drawable):
    """A typed graph of Hamilton functions, with the ownership of their resources.

    Building one runs no node and changes none of your functions.

    Args:
        *sources: Modules, single functions, or both. One given twice counts once.
        config: For `@config.when` and the like. A key may also stand in for an input or for an
            ordinary node.
        materializers: Hamilton's `to.*` and `from_.*`, as its Builder takes them.
        allow_module_overrides: Let a later source replace a node of the same name.
        executors: Names for `@execution(executor=...)`. You start and stop them.
        observers: Each is called with every [event][sdax_hamilton.events] of every run. One that
            raises is logged, and changes nothing.
        adapters: Hamilton's lifecycle hooks, sync or async, its validators, and one result
            builder, whose result `execute` then returns in place of a dict.
        cache: Where the results of [`cached`][sdax_hamilton.cached] nodes are kept: a folder, a
            [`Cache`][sdax_hamilton.Cache], or `False` for nowhere. The default is `.sdax_cache` in
            the working directory. Hamilton's `@cache` counts only if this is given.

    Raises:
        TypeError: A declaration is badly typed.
        ValueError: A declaration is otherwise wrong.
    """

    @refuses_plainly
    def __init__(
        self,
        *sources: ModuleType | Callable[..., Any],
        config: Mapping[str, Any] | None = None,
        materializers: Iterable[Any] = (),
        allow_module_overrides: bool = False,
        executors: Mapping[str, Executor] | None = None,
        observers: Iterable[Observer] = (),
        adapters: Iterable[object] = (),
        cache: "str | os.PathLike[str] | Cache | Literal[False] | None" = None,
    ) -> None:
        self._cache, cache_mode = _checked_cache(cache)
        self._executors = _checked_executors(as_dict("executors", executors))
        self._quotas = Quotas()
        self._fakes: dict[str, object] = {}
        self._observers = _checked_observers(observers)
        build = partial(
            build_graph,
            config=as_dict("config", config),
            materializers=tuple(materializers),
            allow_module_overrides=allow_module_overrides,
            cache_mode=cache_mode,
        )
        self._sources = Sources(sources, build)
        self._graph = self._sources.first_graph
        self._hooks = _hooks_of(adapters, self._graph, sources)

    @property
    def cache(self) -> "Cache | None":
        """Where results are kept; `None` if the Driver was made with `cache=False`."""
        if isinstance(self._cache, str):
            from sdax_hamilton.cache import Cache

            self._cache = Cache(self._cache)
        return self._cache

    @property
    def nodes(self) -> tuple[str, ...]:
        """The name of every node, after config and expansion."""
        return tuple(self._graph.nodes)

    @refuses_plainly
    def prepare(
        self,
        final_vars: Collection[str],
        *,
        optional_inputs: Collection[str] = (),
        override_nodes: Collection[str] = (),
        check_outputs: bool = True,
        within: Mapping[str, Any] | None = None,
        errors: Literal["group", "first"] = "group",
        keep_going: bool = False,
    ) -> PreparedPlan:
        """Do all the planning for these outputs, once.

        Args:
            final_vars: The distinct names to compute.
            optional_inputs: Inputs with a default that every call will supply. The others take
                their defaults.
            override_nodes: Nodes whose values every call will supply. Work that only they needed
                is left out. That of a `Parallelizable` node is an iterable of its items. A resource
                cannot be overridden.
            check_outputs: Check each result against its annotation.
            within: An open scope. Its resources, outputs and inputs are borrowed instead of
                computed, and never released by this plan.
            errors: `"first"` raises the first failure as itself, with the rest in
                [`failures`][sdax_hamilton.failures], instead of in a group.
            keep_going: Let a failure stop only what depends on it. The other branches and items
                run to their end; then nothing outside an item commits, and all the failures are
                raised together.

        Raises:
            TypeError: An argument, a config value or a borrowed value is of the wrong type.
            ValueError: A name is unknown, or the selected nodes cannot run.
        """
        outputs = distinct_names("final_vars", final_vars)
        optional = distinct_names("optional_inputs", optional_inputs)
        overridden = distinct_names("override_nodes", override_nodes)
        if errors not in ("group", "first"):
            raise ValueError(f'errors must be "group" or "first", not {errors!r}.')
        if check_outputs not in (True, False):
            raise TypeError(f"check_outputs must be True or False, not {check_outputs!r}.")
        if keep_going not in (True, False):
            raise TypeError(f"keep_going must be True or False, not {keep_going!r}.")
        lender = _lender(within)
        lent = on_offer(lender) if lender else {}
        check_names(self._graph, outputs, optional, overridden, lent)
        lenders_selection = lender.selection if lender else None
        selection = select(self._graph, outputs, optional, overridden, lent, lenders_selection)
        check_selection(selection)
        for warning in lost_overlap(selection, selection.top):
            warn_the_user(warning)
        make_plan = self._hooks.plan if self._hooks else PreparedPlan
        setting = self._setting(selection, check_outputs, errors == "first", keep_going)
        loan = Loan(lender, self._graph, selection) if lender else None
        if lender and setting.cache:
            setting.cache.note_lender(lender)
        return make_plan(self._graph, setting, self._observers, loan)

    async def execute(
        self,
        final_vars: Collection[str],
        *misplaced: Never,
        inputs: Values = None,
        overrides: Values = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Run, release everything, and return the outputs, taking a call as Hamilton does.

        Each shape of call is planned once, and the plans of the last 128 shapes are kept.

        Args:
            final_vars: The distinct names to compute.
            inputs: One that has a default may be given or left out. One that these outputs do not
                need is ignored, unless it looks like a misspelling of one that was left out.
            overrides: Values for any nodes but resources.
            **options: As for `prepare`.
        """
        try:
            if misplaced:
                raise by_position("execute")
            plan, inputs = self._plan_call(final_vars, inputs, overrides, options)
            return await plan.execute(inputs=inputs, overrides=overrides)
        except (TypeError, ValueError) as error:
            drop_our_frames(error)
            raise

    @refuses_plainly
    def execute_sync(
        self,
        final_vars: Collection[str],
        *misplaced: Never,
        inputs: Values = None,
        overrides: Values = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Block, and return what `execute` would."""
        if misplaced:
            raise by_position("execute_sync")
        plan, inputs = self._plan_call(final_vars, inputs, overrides, options)
        return plan.execute_sync(inputs=inputs, overrides=overrides)

    @refuses_plainly
    def open(
        self,
        final_vars: Collection[str],
        *misplaced: Never,
        inputs: Values = None,
        overrides: Values = None,
        **options: Any,
    ) -> Opening:
        """Take a call as `execute` does, and hold the resources as `PreparedPlan.open` does."""
        if misplaced:
            raise by_position("open")
        plan, inputs = self._plan_call(final_vars, inputs, overrides, options)
        return plan.open(inputs=inputs, overrides=overrides)

    @refuses_plainly
    def workspace(self, inputs: Values = None) -> "Workspace":
        """A place to work on this dataflow: edit it, and only what is stale is redone.

        Making one runs nothing. See [`Workspace`][sdax_hamilton.Workspace].

        Args:
            inputs: They stay until a call replaces them.
        """
        from sdax_hamilton.workspace import Workspace

        return Workspace(self, inputs)

    def _to_draw(self) -> tuple[Selection, dict[str, Any]]:
        return select(self._graph, ()), {}

    def __repr__(self) -> str:
        nodes = self._graph.nodes.values()
        resources = sum(node.cleanup is not None for node in nodes)
        return f"<Driver: {counted(len(nodes), 'node')}, {counted(resources, 'resource')}>"

    @cached_property
    def _calls(self) -> "Calls":
        from sdax_hamilton._calls import Calls

        return Calls(self._graph)

    def _cache_layers(self, selection: Selection, *, reads_all: bool) -> "CacheLayers | None":
        """A plan with no cached node imports none of this."""
        if not (any(node.caching for node in selection.nodes.values()) and self.cache):
            return None
        from sdax_hamilton._runtime.cache.layer import CacheLayers

        return CacheLayers(self.cache._store, selection, reads_all=reads_all)

    def _plan_call(
        self,
        final_vars: Collection[str],
        inputs: Values,
        overrides: Values,
        options: dict[str, Any],
    ) -> tuple[PreparedPlan, dict[str, Any]]:
        given = as_dict("inputs", inputs), as_dict("overrides", overrides)
        lender = _lender(options.get("within"))
        return self._calls.plan_and_inputs(self.prepare, final_vars, *given, lender, options)

    def _setting(
        self,
        selection: Selection,
        check_outputs: bool = True,
        raises_first: bool = False,
        keeps_going: bool = False,
        *,
        keeps_results: bool = False,
    ) -> Setting:
        return Setting(
            selection,
            check_outputs,
            raises_first,
            self._executors,
            self._quotas,
            keeps_going,
            self._cache_layers(selection, reads_all=keeps_results),
            keeps_results=keeps_results,
        )

    def _current_graph(self) -> Graph:
        """That of the sources as they now stand."""
        from sdax_hamilton._graph.fakes import with_fakes

        graph = self._sources.current_graph()
        return with_fakes(graph, self._fakes) if self._fakes else graph

    def _with_fakes(self, fakes: Mapping[str, object]) -> "Driver":
        """A Driver with the same settings, in which these names are these objects."""
        from sdax_hamilton._graph.fakes import with_fakes

        driver = copy.copy(self)
        driver._fakes = {**self._fakes, **fakes}
        driver._graph = with_fakes(self._graph, fakes)
        vars(driver).pop("_calls", None)  # Those plans are of the real graph.
        driver._hooks = self._hooks and self._hooks.for_graph(driver._graph)
        return driver


def _checked_cache(cache: object) -> "tuple[str | Cache | None, CacheMode]":
    """A folder is fixed now, so that a later change of directory does not move it."""
    if cache is False:
        return None, "off"
    if cache is None or isinstance(cache, str | os.PathLike):
        folder = os.path.expanduser(DEFAULT_CACHE if cache is None else cache)
        with contextlib.suppress(FileNotFoundError):  # The working directory has been removed.
            folder = os.path.abspath(folder)
        return folder, "default" if cache is None else "given"
    from sdax_hamilton.cache import Cache

    if not isinstance(cache, Cache):
        raise TypeError(f"cache must be a folder, a Cache or False, not {cache!r}.")
    return cache, "everything" if cache.everything else "given"


def _checked_executors(executors: dict[str, Any]) -> dict[str, Executor]:
    for name, executor in executors.items():
        expected = ThreadPoolExecutor if name == THREAD else Executor
        if not isinstance(executor, expected):
            raise TypeError(
                f"Executor {name!r} must be a concurrent.futures.{expected.__name__}, not a "
                f"{type(executor).__name__}. For Dask, pass client.get_executor()."
            )
        if name == THREAD and not shares_memory(executor):
            raise TypeError(
                f"Executor {name!r} must run calls in this interpreter, which a "
                f"{type(executor).__name__} does not. Give it another name."
            )
    return executors


def _checked_observers(observers: Iterable[Observer]) -> tuple[Observer, ...]:
    if not isinstance(observers, Iterable):
        raise TypeError("observers must be a collection. Write observers=[callback].")
    observers = tuple(observers)
    for observer in observers:
        if isinstance(observer, type):  # Each event would make an instance, and nothing would show.
            raise TypeError(f"An observer cannot be a class. Write {observer.__name__}().")
        if not callable(observer) or inspect.iscoroutinefunction(observer):
            raise TypeError(f"An observer must be a sync function of one event, not {observer!r}.")
    return observers


def _hooks_of(adapters: object, graph: Graph, sources: Iterable[object]) -> "Hooks | None":
    if not isinstance(adapters, Iterable):
        raise TypeError("adapters must be a collection. Write adapters=[adapter].")
    if not (given := tuple(adapters)):
        return None
    from sdax_hamilton._hooks import Hooks

    return Hooks(given, graph, sources)


def _lender(within: object) -> PlanRun | None:
    if within is None:
        return None
    if isinstance(within, Scope | Outputs):
        return within._run
    if isinstance(within, Opening):
        raise TypeError(f"within must be an open scope. {NOT_AWAITED}")
    raise TypeError(
        f"within must be an open scope, not a {type(within).__name__}. "
        "Get one with `scope = await plan.open(...)`."
    )
