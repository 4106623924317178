"""Works out, at `prepare`, which values need not travel with every call that takes them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import NamedTuple

from sdax_hamilton._graph.caching import caching_of
from sdax_hamilton._graph.levels import FanOut, Level
from sdax_hamilton._graph.model import Need, Node
from sdax_hamilton._graph.overlap import source_guards_items
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.call.executors import Stay, shares_memory
from sdax_hamilton._runtime.libraries import dask_
from sdax_hamilton._types import follows


class Share(NamedTuple):
    """An argument that is the same for all the items of a fan-out."""

    name: str
    source: str
    """That of the outermost such fan-out."""
    depth: int
    """How many fan-outs are around that one."""
    may_change: bool
    """Whether code in this process could change it in place between two calls."""


class Routes:
    """Those of one plan."""

    def __init__(
        self,
        selection: Selection,
        executors: Mapping[str, Executor],
        *,
        checks: bool,
        needs_values: bool,
    ) -> None:
        """`needs_values` is for a plan whose every value is looked at here, as by hooks."""
        self._selection = selection
        self._checks = checks
        self.executors = {
            name: executor
            for name, node in selection.nodes.items()
            if (executor := executors.get(node.policy.executor or "")) is not None
            and not shares_memory(executor)
        }
        """By node, for those that run in another process."""
        self._takers: dict[str, list[tuple[Node, Need]]] = defaultdict(list)
        for node in selection.nodes.values() if self.executors else ():
            for need in node.needs:
                self._takers[need.source].append((node, need))
        self._outputs = set(selection.outputs)
        self._serial_sources = set(_serial_sources(selection.top)) if self.executors else set()
        candidates = () if needs_values else self.executors
        self.stays = {n: stay for n in candidates if (stay := self._stay(selection.nodes[n]))}
        """By node, for those whose result stays on its Dask worker if it is large."""
        self.shares = {name: self._shares(selection.nodes[name]) for name in self.executors}
        """By node."""

    def _stay(self, node: Node) -> Stay | None:
        cluster, takers = self._cluster_of(node), self._takers[node.name]
        if cluster is None or node.name in self._outputs:
            return None
        hints = [node.type] if self._checks else []
        for taker, need in takers:
            unproven = [h for h in need.types if self._checks and not follows(node.type, h)]
            if self._cluster_of(taker) is not cluster or (unproven and need.collects):
                return None
            hints += unproven
        taker, need = takers[0]
        is_per_item = self._depth(taker.name) + need.collects > self._depth(node.name)
        has_one_reader = len(takers) == 1 and not (is_per_item or taker.policy.retries)
        return Stay(tuple(hints), node.policy.timeout, has_one_reader)

    def _cluster_of(self, node: Node) -> object:
        """Its Dask client, unless its decorators or the cache need its values in this process."""
        executor = self.executors.get(node.name)
        if executor is None or node.decorate or caching_of(node, self._selection):
            return None
        return dask_.client_of(executor) if dask_.is_dasks(executor) else None

    def _shares(self, node: Node) -> list[Share]:
        executor, nesting = self.executors[node.name], self._selection.nesting.get(node.name, ())
        is_on_this_machine = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)
        if node.decorate or not (is_on_this_machine or dask_.is_dasks(executor)):
            return []
        return [
            Share(need.source, nesting[depth], depth, self._may_change(need.source, node))
            for need in node.needs
            if not need.collects and need.source not in self._selection.defaulted
            if (depth := self._depth(need.source)) < len(nesting)
        ]

    def _may_change(self, name: str, reader: Node) -> bool:
        """Only changes that come in a sure order count: a call has no claim to see any other.

        But a cached call must get the very value that its key was made from.
        """
        is_cached = caching_of(reader, self._selection) is not None
        return any(
            is_cached
            or taker.name in self._serial_sources
            or self._depth(taker.name) - taker.fans_out > self._depth(name)
            for taker, _ in self._takers[name]
            if taker.name not in self.executors or taker.decorate
        )

    def _depth(self, name: str) -> int:
        return len(self._selection.nesting.get(name, ()))


def _serial_sources(level: Level) -> Iterator[str]:
    """The sources that may go on only when their last item has ended."""
    for unit in level.units.values():
        if isinstance(unit, FanOut):
            policy = unit.source.policy
            if policy.concurrency == 1 or policy.limit or source_guards_items(unit):
                yield unit.source.name
            yield from _serial_sources(unit.body)
