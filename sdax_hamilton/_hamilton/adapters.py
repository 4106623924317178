"""Checks a Driver's lifecycle adapters, shows them the graph, and calls their hooks by name."""

import inspect
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from hamilton.lifecycle.base import LifecycleAdapterSet, ValidationException

from sdax_hamilton._graph.model import Graph
from sdax_hamilton._hamilton.hook_graph import function_graph

_TYPE_CHECKS = {"do_check_edge_types_match", "do_validate_input"}
_INSTEAD = {
    "CacheAdapter": "Use @cached on the nodes.",
    "DiskCacheAdapter": "Use @cached on the nodes.",
    "HamiltonCacheAdapter": "Use Driver(cache=...).",
    "GracefulErrorAdapter": "Use keep_going=True, or Collect[T | SomeError] in a fan-out.",
    "PDBDebugger": "Call breakpoint() in the node, or use %debug after it has failed.",
    "SimplePythonDataFrameGraphAdapter": "Pass its result builder alone, or nothing for a dict.",
}
_USE_AN_EXECUTOR = (
    'To run a node elsewhere, use @execution(executor="thread"), or name a pool or Dask\'s '
    "client.get_executor() in Driver(executors=...). To watch nodes, use a NodeExecutionHook."
)


class Adapters:
    """The adapters of one Driver. Making this runs the validators and the construction hooks."""

    def __init__(self, given: Sequence[object], graph: Graph, sources: Iterable[object]) -> None:
        for adapter in given:
            _check(adapter)
        builders = {id(each): each for each in given if hasattr(each, "do_build_result")}
        if len(builders) > 1:
            names = " and ".join(type(each).__name__ for each in builders.values())
            raise ValueError(f"A Driver takes one result builder, but got {names}. Remove one.")
        self._set = LifecycleAdapterSet(*given)
        self._call_sync("pre_do_anything", {})
        self.graph = function_graph(graph)
        modules = _modules_of(sources)
        self._construction = {"graph": self.graph, "modules": modules, "config": self.graph.config}
        self._validate()
        self._call_sync("post_graph_construct", self._construction)
        node_hooks = {"pre_node_execute", "post_node_execute"}
        self.wait_at_nodes = not node_hooks.isdisjoint(self._set.async_hooks)
        self.watch_nodes = self.wait_at_nodes or not node_hooks.isdisjoint(self._set.sync_hooks)

    async def finish_construction(self) -> None:
        """The part that needs a loop, which Hamilton's async driver does in `ainit`."""
        await self._call_async("post_graph_construct", self._construction)
        await self._set.ainit()

    async def call(self, hook: str, **arguments: Any) -> None:
        """Call the sync adapters, and then the async ones. It suspends only if they do."""
        self._call_sync(hook, arguments)
        if hook in self._set.async_hooks:
            await self._call_async(hook, arguments)

    def build_result(self, outputs: dict[str, Any]) -> Any:
        """What the result builder makes of the outputs; without one, the outputs."""
        if "do_build_result" not in self._set.sync_methods:
            return outputs
        return self._set.call_lifecycle_method_sync("do_build_result", outputs=outputs)

    def _call_sync(self, hook: str, arguments: dict[str, Any]) -> None:
        for adapter in self._set.sync_hooks.get(hook, ()):
            getattr(adapter, hook)(**arguments)

    async def _call_async(self, hook: str, arguments: dict[str, Any]) -> None:
        # Hamilton gathers them, which leaves the others running when one fails.
        for adapter in self._set.async_hooks.get(hook, ()):
            await getattr(adapter, hook)(**arguments)

    def _validate(self) -> None:
        validators, validate = self._set.sync_validators, self._set.call_all_validators_sync
        faults = []
        for name, node in self.graph.nodes.items() if "validate_node" in validators else ():
            faults += [f"{name}: {f.error}" for f in validate("validate_node", created_node=node)]
        if "validate_graph" in validators:
            faults += [str(f.error) for f in validate("validate_graph", **self._construction)]
        if faults:
            raise ValidationException("\n  ".join(["Validation failed:", *faults]))


def _check(adapter: object) -> None:
    if isinstance(adapter, type):
        raise TypeError(f"adapters takes objects, not classes. Write {adapter.__name__}().")
    name, alone = type(adapter).__name__, LifecycleAdapterSet(adapter)
    methods = {*alone.sync_methods, *alone.async_methods}
    if methods - {"do_build_result", *_TYPE_CHECKS}:
        known = (_INSTEAD.get(cls.__name__) for cls in type(adapter).__mro__)
        instead = next(filter(None, known), _USE_AN_EXECUTOR)
        raise ValueError(f"Adapter {name} would take over the calling of nodes. {instead}")
    if methods & _TYPE_CHECKS:
        raise ValueError(
            f"Adapter {name} would take over the type checks. Any edge that some value could cross "
            "is accepted here: annotate a looser one as Any, or pass check_outputs=False."
        )
    if not (methods or alone.sync_hooks or alone.async_hooks or alone.sync_validators):
        raise TypeError(
            f"Adapter {name} is none of Hamilton's hooks, validators or result builders. "
            "Subclass one from hamilton.lifecycle, or pass a function of events in observers=."
        )


def _modules_of(sources: Iterable[object]) -> tuple[ModuleType, ...]:
    return tuple(dict.fromkeys(filter(None, map(inspect.getmodule, sources))))
