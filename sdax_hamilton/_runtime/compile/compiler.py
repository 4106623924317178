"""Compiles a level of a selection: a slot for each value, a step for each unit, one processor."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from operator import itemgetter

from sdax_hamilton._graph.levels import FanOut, Level
from sdax_hamilton._graph.model import Function, Need, Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._graph.versions import version_of
from sdax_hamilton._runtime.call.executors import Placement
from sdax_hamilton._runtime.call.quotas import Quotas
from sdax_hamilton._runtime.call.step import Call, Fetch, Layer, Step, Tolerance, by_position
from sdax_hamilton._runtime.compile.fusion import fuse
from sdax_hamilton._runtime.compile.last_uses import find_last_uses
from sdax_hamilton._runtime.compile.layers import CallPath, layers_in_order
from sdax_hamilton._runtime.compile.segment import Segment, gate
from sdax_hamilton._runtime.fanout.collectors import Collectors
from sdax_hamilton._runtime.fanout.runner import Runner
from sdax_hamilton._runtime.libraries.sdax_ import Job, Processor
from sdax_hamilton._runtime.run.program import RUN_SLOT, Missing, Program
from sdax_hamilton._types import Check, compile_check, follows


@dataclass(frozen=True, slots=True)
class Setting:
    """What every level of one plan is compiled under."""

    selection: Selection
    check_outputs: bool
    raises_first: bool
    executors: Mapping[str, Executor]
    quotas: Quotas
    keeps_going: bool = False
    added_layers: Sequence[Layer] = ()


def compile_plan(setting: Setting) -> Program:
    """The program of a plan's top level. Those of its fan-outs are inside it."""
    selection = setting.selection
    given = [*selection.inputs, *selection.config, *selection.overrides, *selection.borrowed]
    return _Compiler(setting, selection.top, given, {}).program(selection.outputs)


class _Compiler:
    """Compiles one level. The values named in `given` are put in their slots before a run."""

    def __init__(
        self,
        setting: Setting,
        level: Level,
        given: Iterable[str],
        tolerance: Mapping[str, Tolerance],
    ) -> None:
        self._setting = setting
        self._selection = setting.selection
        self._level = level
        self._tolerance = tolerance
        self._layers = layers_in_order(setting.added_layers)
        self._slots = {name: n for n, name in enumerate((*given, *level.units), RUN_SLOT + 1)}
        self._collections = {
            (node.name, need.source): position
            for unit in level.units.values()
            if isinstance(unit, FanOut)
            for position, (node, need) in enumerate(unit.collections)
        }

    def program(self, results: Collection[str]) -> Program:
        level, selection = self._level, self._selection
        paths = {name: self._call_path(unit) for name, unit in level.units.items()}
        retrying = {name for name, path in paths.items() if path.step.node.policy.retries}
        suspending = {name for name, path in paths.items() if _may_suspend(path.step.node)}
        groups = fuse(level.depends, suspending, retrying)
        uses, readers = find_last_uses(level, groups, self._slots, {*results, *level.resources})
        jobs = [
            Job(
                Segment([(paths[name], uses[name]) for name in group.names]).run,
                [before.position for before in group.after],
                paths[group.names[0]].step.node.policy,
                inline=suspending.isdisjoint(group.names),
            )
            for group in groups
        ]
        nodes = selection.nodes if level is selection.top else {}
        return Program(
            selection=selection,
            level=level,
            compute=Processor(jobs, gate).process,
            segment_count=len(groups),
            slots=self._slots,
            result_slots=[(name, self._slots[name]) for name in results],
            readers=readers,
            labels=tuple(node.label for node in level.resources.values()),
            raises_first=self._setting.raises_first,
            versions={name: version_of(node) for name, node in nodes.items()},
        )

    def _call_path(self, unit: Node | FanOut) -> CallPath:
        node = unit.source if isinstance(unit, FanOut) else unit
        checks = self._setting.check_outputs
        needs = [need for need in node.needs if need.source not in self._selection.defaulted]
        keywords = tuple([need.source for need in needs])
        step = Step(
            node,
            self._slots[node.name],
            keywords,
            self._fetch(node, needs),
            self._function(node, keywords),
            compile_check(node.type) if checks else None,
            self._argument_checks(needs) if checks else (),
            self._tolerance.get(node.name, ()),
            self._setting.keeps_going,
            self._setting.quotas.limits_of(node),
        )
        fan_out = self._fan_out(step, unit) if isinstance(unit, FanOut) else None
        return CallPath(step, self._layers, fan_out)

    def _function(self, node: Node, keywords: Sequence[str]) -> Function:
        """A thread runs the node's decorators too; another process gets only its function."""
        placement = Placement(node, self._setting.executors) if node.policy.executor else None
        if placement and placement.is_remote:
            placement.refuse_to_send(name for name in keywords if name in self._selection.owners)
            return by_position(node, keywords, placement.offload(node.function), True)
        call = by_position(node, keywords, node.function, node.is_async)
        return placement.offload(call) if placement and not node.fans_out else call

    def _fetch(self, node: Node, needs: Sequence[Need]) -> Fetch:
        if not (self._collections and any(need.collects for need in needs)):
            return _picker([self._slots[need.source] for need in needs])
        # A fan-out has one slot, under its source's name, with a list for each collector in it.
        nesting = self._selection.nesting
        pick = _picker(
            [self._slots[nesting[n.source][-1] if n.collects else n.source] for n in needs]
        )
        parts = [self._collections.get((node.name, need.source)) for need in needs]
        return lambda values: [
            value if part is None or type(value) is Missing else value[part]
            for value, part in zip(pick(values), parts, strict=True)
        ]

    def _argument_checks(self, needs: Sequence[Need]) -> tuple[tuple[int, Check], ...]:
        nodes = self._selection.nodes
        return tuple(
            [
                (position, compile_check(list[hint] if need.collects else hint))  # type: ignore[valid-type]
                for position, need in enumerate(needs)
                if (producer := nodes.get(need.source)) is not None
                for hint in need.types
                if hint is not producer.type and not follows(producer.type, hint)
            ]
        )

    def _fan_out(self, step: Step, unit: FanOut) -> Call:
        """The step's arguments become the source's own, followed by what its items share."""
        shares = [each for each in unit.shares if each not in self._selection.defaulted]
        own, shared = step.fetch, _picker([self._slots[each] for each in shares])
        step.fetch = lambda values: (*own(values), *shared(values))
        collectors = Collectors(unit)
        body = _Compiler(self._setting, unit.body, [step.node.name, *shares], collectors.tolerance)
        return Runner(step, body.program(collectors.names), shares, collectors).run


def _may_suspend(node: Node) -> bool:
    policy = node.policy
    waits = policy.retries or policy.concurrency or policy.rate or policy.limit or policy.executor
    return bool(node.is_async or node.cleanup or node.fans_out or waits)


def _picker(slots: Sequence[int]) -> Fetch:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
