"""Compiles a level of a selection: a slot for each value, a step for each unit, one processor."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from sdax_hamilton._graph.levels import FanOut, Level
from sdax_hamilton._graph.model import Function, Need, Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._graph.versions import version_of
from sdax_hamilton._policy import NO_POLICY
from sdax_hamilton._runtime.attempt import attempt
from sdax_hamilton._runtime.executors import Placement
from sdax_hamilton._runtime.fan_out import ITEMS_IN_FLIGHT, Spread
from sdax_hamilton._runtime.fusion import Group, fuse
from sdax_hamilton._runtime.holder import acquire
from sdax_hamilton._runtime.limits import Limits
from sdax_hamilton._runtime.processor import Job, Processor
from sdax_hamilton._runtime.resource import Resource
from sdax_hamilton._runtime.segment import RUN_SLOT, LastUses, Segment
from sdax_hamilton._runtime.step import Fetch, Missing, Step, Tolerance, by_position
from sdax_hamilton._types import Check, compile_check, exception_classes, follows

UNSET = object()


@dataclass(frozen=True, slots=True)
class Setting:
    """What every level of one plan is compiled under."""

    selection: Selection
    check_outputs: bool
    executors: Mapping[str, Executor]


class Program:
    """All that the runs of one level share. Nothing in it changes while they run."""

    def __init__(
        self,
        setting: Setting,
        level: Level,
        given: Iterable[str],
        results: Collection[str],
        tolerance: Mapping[str, Tolerance],
    ) -> None:
        """`given` are put in their slots before a run; `results` are still there after it."""
        self._setting = setting
        self.selection = setting.selection
        self.level = level
        self.labels = tuple(node.label for node in level.resources.values())
        nodes = self.selection.nodes if level is self.selection.top else {}
        self.versions = {name: version_of(node) for name, node in nodes.items()}
        self.slots = {name: n for n, name in enumerate((*given, *level.units), RUN_SLOT + 1)}
        self.blank: list[Any] = [UNSET] * (len(self.slots) + 1)
        self.output_slots = [(name, self.slots[name]) for name in results]
        self.readers: dict[int, int] = {}
        """How many segments read each slot that several do."""

        self._tolerance = tolerance
        self._collections = {
            (node.name, need.source): position
            for unit in level.units.values()
            if isinstance(unit, FanOut)
            for position, (node, need) in enumerate(unit.collections)
        }
        steps = {name: self._step(unit) for name, unit in level.units.items()}
        retrying = {name for name, step in steps.items() if step.node.policy.retries}
        suspending = {name for name, step in steps.items() if _may_suspend(step.node)}
        groups = fuse(level.depends, suspending, retrying)
        small = (name for name, step in steps.items() if _is_small(step))
        uses = self._last_uses(groups, {*results, *level.resources, *small})
        self.segment_count = len(groups)
        self.processor = Processor(
            [
                Job(
                    Segment([(steps[name], uses[name]) for name in group.names]).run,
                    [before.position for before in group.after],
                    steps[group.names[0]].node.policy,
                    inline=suspending.isdisjoint(group.names),
                )
                for group in groups
            ]
        )

    def _step(self, unit: Node | FanOut) -> Step:
        node = unit.source if isinstance(unit, FanOut) else unit
        setting, policy = self._setting, node.policy
        needs = [need for need in node.needs if need.source not in self.selection.defaulted]
        keywords = tuple([need.source for need in needs])
        placement = Placement(node, setting.executors) if policy.executor else None
        if placement:
            placement.refuse_to_send(name for name in keywords if name in self.selection.owners)
        step = Step(
            node,
            self.slots[node.name],
            keywords,
            self._fetch(node, needs),
            _bound_call(node, keywords, placement),
            compile_check(node.type) if setting.check_outputs else None,
            acquire if node.cleanup else attempt,
            self._argument_checks(needs) if setting.check_outputs else (),
            tolerance=self._tolerance.get(node.name, ()),
            resource=Resource(node) if node.cleanup else None,
        )
        if isinstance(unit, FanOut):
            self._add_spread(step, unit)
        elif policy is not NO_POLICY:
            step.timeout = None if placement else policy.timeout
            if policy.concurrency or policy.rate:
                step.limits = Limits(policy.concurrency, policy.rate)
        return step

    def _fetch(self, node: Node, needs: Sequence[Need]) -> Fetch:
        if not (self._collections and any(need.collects for need in needs)):
            return _picker([self.slots[need.source] for need in needs])
        nesting = self.selection.nesting
        pick = _picker(
            [self.slots[nesting[n.source][-1] if n.collects else n.source] for n in needs]
        )
        parts = [self._collections.get((node.name, need.source)) for need in needs]
        return lambda values: [
            value if part is None or type(value) is Missing else value[part]
            for value, part in zip(pick(values), parts, strict=True)
        ]

    def _argument_checks(self, needs: Sequence[Need]) -> tuple[tuple[int, Check], ...]:
        nodes = self.selection.nodes
        return tuple(
            [
                (position, compile_check(list[hint] if need.collects else hint))  # type: ignore[valid-type]
                for position, need in enumerate(needs)
                if (producer := nodes.get(need.source)) is not None
                for hint in need.types
                if hint is not producer.type and not follows(producer.type, hint)
            ]
        )

    def _add_spread(self, step: Step, unit: FanOut) -> None:
        name, policy = unit.source.name, unit.source.policy
        shares = [each for each in unit.shares if each not in self.selection.defaulted]
        collected = [need.source for _, need in unit.collections]
        accepted = [_accepted_errors(need) for _, need in unit.collections]
        tolerance = _spread_tolerance(unit.body, collected, accepted)
        body = Program(self._setting, unit.body, [name, *shares], collected, tolerance)
        is_limited = policy.concurrency or policy.rate
        step.perform = Spread(
            body,
            [body.slots[each] for each in shares],
            body.slots[name],
            [body.slots[each] for each in collected],
            accepted,
            Limits(policy.concurrency or ITEMS_IN_FLIGHT, policy.rate) if is_limited else None,
        ).perform
        own, shared = step.fetch, _picker([self.slots[each] for each in shares])
        step.fetch = lambda values: (*own(values), *shared(values))

    def _last_uses(self, groups: Sequence[Group], kept: Collection[str]) -> dict[str, LastUses]:
        """Work out after which step each computed value can be dropped."""
        last_readers = [
            {read: name for name in group.names for read in self.level.depends[name]}
            for group in groups
        ]
        segments_reading = Counter(read for readers in last_readers for read in readers)
        uses = {name: LastUses([], []) for name in self.level.units}
        for readers in last_readers:
            for read, name in readers.items():
                if read in kept:
                    continue
                slot, count = self.slots[read], segments_reading[read]
                if count == 1:
                    uses[name].alone.append(slot)
                else:
                    uses[name].shared.append(slot)
                    self.readers[slot] = count
        return uses


def _bound_call(node: Node, keywords: Sequence[str], placement: Placement | None) -> Function:
    """A thread runs the node's decorators too; another process gets only the user's function."""
    if placement and placement.is_remote:
        return by_position(node, keywords, placement.offload(node.function), True)
    call = by_position(node, keywords, node.function, node.is_async)
    return placement.offload(call) if placement and not node.fans_out else call


def _may_suspend(node: Node) -> bool:
    policy = node.policy
    waits = policy.retries or policy.concurrency or policy.rate or policy.executor
    return bool(node.is_async or node.cleanup or node.fans_out or waits)


def _is_small(step: Step) -> bool:
    """Whether its value is checked to be one number, which is not worth dropping early."""
    exact = step.check.exact if step.check and not step.node.fans_out else None
    return exact is step.node.type and exact in (bool, int, float)


def _picker(slots: Sequence[int]) -> Fetch:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


def _accepted_errors(need: Need) -> tuple[type[BaseException], ...]:
    return tuple(cls for hint in need.types for cls in exception_classes(hint))


def _spread_tolerance(
    body: Level, collected: Sequence[str], accepted: Sequence[tuple[type[BaseException], ...]]
) -> dict[str, Tolerance]:
    """For each unit of the body, what the collectors that it feeds accept."""
    if not any(accepted):
        return {}
    feeds: dict[str, set[tuple[type[BaseException], ...]]] = {name: set() for name in body.units}
    for name, classes in zip(collected, accepted, strict=True):
        feeds.setdefault(name, set()).add(classes)
    for name in reversed(list(body.units)):
        for dependency in body.depends[name]:
            feeds[dependency] |= feeds[name]
    return dict(feeds)
