"""Compiles a level of a selection: a slot for each value, a step for each unit, one processor."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

from sdax_hamilton._graph.caching import caching_of
from sdax_hamilton._graph.connections import roots_of, taken_by, transactions_around
from sdax_hamilton._graph.iterators import admits_iterator, is_async_stream, is_stream
from sdax_hamilton._graph.levels import FanOut, Level
from sdax_hamilton._graph.model import Function, Need, Node
from sdax_hamilton._graph.overlap import is_inline
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._policy import NO_POLICY, Policy
from sdax_hamilton._runtime.call.async_streams import governed
from sdax_hamilton._runtime.call.executors import Placement, shares_memory
from sdax_hamilton._runtime.call.quotas import Quotas
from sdax_hamilton._runtime.call.step import Call, Fetch, Layer, Step, Tolerance, by_position
from sdax_hamilton._runtime.compile.fusion import Group, fuse
from sdax_hamilton._runtime.compile.last_uses import find_last_uses
from sdax_hamilton._runtime.compile.late_transactions import with_late_transactions
from sdax_hamilton._runtime.compile.layers import CallPath, layers_in_order
from sdax_hamilton._runtime.compile.segment import Segment, gate
from sdax_hamilton._runtime.connections.transactions import can_tell_of_failure
from sdax_hamilton._runtime.libraries.sdax_ import Job, Processor
from sdax_hamilton._runtime.resources.early import EarlyReleases
from sdax_hamilton._runtime.resources.threads import call_on_thread_of_resource
from sdax_hamilton._runtime.run.baseline import Baselines
from sdax_hamilton._runtime.run.program import Missing, Program
from sdax_hamilton._types import Check, compile_check, declared_classes, follows

if TYPE_CHECKING:
    from sdax_hamilton._runtime.cache.layer import CacheLayers
    from sdax_hamilton._runtime.call.travel import TravelLayers


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Setting:
    """What every level of one plan is compiled under."""

    selection: Selection
    check_outputs: bool
    raises_first: bool
    executors: Mapping[str, Executor]
    quotas: Quotas
    keeps_going: bool = False
    cache: "CacheLayers | None" = None
    added_layers: Sequence[Layer] = ()
    added_layers_wait: bool = False
    outer_layers: Sequence[Layer] = ()
    keeps_results: bool = False
    """Whether every result outlasts the run, as in a workspace, and so is worth finishing."""


def compile_plan(setting: Setting) -> Program:
    """The program of a plan's top level. Those of its fan-outs are inside it."""
    selection = setting.selection
    given = [*selection.inputs, *selection.config, *selection.overrides, *selection.borrowed]
    turns, travel = _needs_turns(selection), _travel_layers(setting)
    compiler = _Compiler(setting, selection.top, given, selection.outputs, turns, travel)
    return compiler.program(selection.borrowed, {})


class _Compiler:
    """Compiles one level. The values named in `given` are put in their slots before a run."""

    def __init__(
        self,
        setting: Setting,
        level: Level,
        given: Iterable[str],
        results: Collection[str],
        needs_turns: bool,
        travel: "TravelLayers | None",
    ) -> None:
        self._setting = setting
        self._selection = setting.selection
        self._level = level
        self._results = results
        self._needs_turns = needs_turns
        self._travel = travel
        self._followed: set[str] = set()
        early = EarlyReleases(level, self._selection.owners, results)
        self._layers = layers_in_order(
            early.layer, setting.added_layers, setting.outer_layers, setting.cache, travel
        )
        self._slots = {name: n for n, name in enumerate((*given, *level.units))}
        self._collections = {
            (node.name, need.source): position
            for unit in level.units.values()
            if isinstance(unit, FanOut)
            for position, (node, need) in enumerate(unit.collections)
        }

    def program(
        self,
        from_outside: Collection[str],
        tolerance: Mapping[str, Tolerance],
        *,
        in_order: bool = False,
    ) -> Program:
        """`in_order` is for a body that has nothing to overlap, and runs as one segment."""
        level, selection, results = self._level, self._selection, self._results
        paths = {n: self._call_path(unit, tolerance.get(n, ())) for n, unit in level.units.items()}
        retrying = {name for name, path in paths.items() if path.step.node.policy.retries}
        suspending = {name for name, path in paths.items() if _may_suspend(path.step)}
        suspending = set(paths) if self._setting.added_layers_wait else suspending
        suspending = retrying if in_order else suspending
        depends = with_late_transactions(level, selection.exclusive, from_outside)
        groups = fuse(depends, suspending, retrying) or [Group([], set())]
        kept = {*results, *level.resources, *selection.exclusive}
        uses, readers = find_last_uses(level, groups, self._slots, kept)
        jobs = [
            Job(
                Segment([(paths[name], uses[name]) for name in group.names]).run,
                [before.position for before in group.after],
                paths[group.names[0]].step.node.policy if group.names else NO_POLICY,
                inline=suspending.isdisjoint(group.names),
            )
            for group in groups
        ]
        is_chain = all(before in job.after for before, job in enumerate(jobs[1:]))
        is_scheduled = level is selection.top or not is_chain
        return Program(
            selection=selection,
            level=level,
            processor=Processor(jobs, gate) if is_scheduled else None,
            chain=() if is_scheduled else [job.with_retries() for job in jobs],
            segment_count=len(groups),
            slots=self._slots,
            result_slots=[(name, self._slots[name]) for name in results],
            results=frozenset(results),
            from_outside=frozenset(from_outside),
            commits_first=self._commits_first(),
            transactions_around=transactions_around(level, selection.exclusive),
            readers=readers,
            labels=tuple(node.label for node in level.resources.values()),
            raises_first=self._setting.raises_first,
            uses_cache=self._setting.cache is not None,
            baselines=Baselines(selection, self._slots),
        )

    def _commits_first(self) -> set[int]:
        """A resource that takes a connection counts as one: it may be a transaction on it."""
        connections, resources = self._selection.connections, self._level.resources
        first = [
            n for n, node in resources.items() if n in connections or taken_by(node, connections)
        ]
        return self._level.release.with_all_above(*first)

    def _call_path(self, unit: Node | FanOut, tolerance: Tolerance) -> CallPath:
        node = unit.source if isinstance(unit, FanOut) else unit
        checks = self._setting.check_outputs
        needs = [need for need in node.needs if need.source not in self._selection.defaulted]
        keywords = tuple([need.source for need in needs])
        policy, exclusive = node.policy, self._selection.exclusive
        limits = self._setting.quotas.limits_of(node)
        turns = self._turns(needs) if self._needs_turns else ()
        on_their_thread = bool(turns and policy.executor) and any(
            exclusive[n].has_thread for n in turns
        )
        function = self._function(node, keywords, on_their_thread)
        if policy is not NO_POLICY and is_async_stream(node):
            # Calling it only makes the generator, so its policy goes with that instead.
            function, limits = governed(node, function, limits), None
            node = replace(node, policy=Policy(read_only=policy.read_only))
        step = Step(
            node,
            self._slots[node.name],
            keywords,
            self._fetch(node, needs),
            function,
            compile_check(node.type) if checks else None,
            self._argument_checks(needs) if checks else (),
            tolerance,
            self._setting.keeps_going,
            self._may_finish(node),
            limits,
            turns,
            self._may_hand_on(node),
        )
        if self._travel:
            self._travel.admit_tickets(step)
        centre: Call | None = partial(call_on_thread_of_resource, step) if on_their_thread else None
        if isinstance(unit, FanOut):
            centre = self._fan_out(step, unit)
        return CallPath(step, self._layers, centre)

    def _turns(self, needs: Sequence[Need]) -> tuple[str, ...]:
        """A collector of streams reads them on the connections that its items shared."""
        exclusive = self._selection.exclusive
        taken = [need for need in needs if need.source in exclusive]
        roots = roots_of([need.source for need in taken if need.collects], exclusive)
        own = [need.source for need in taken if not need.collects]
        return (*own, *[name for name in roots if name in self._slots])

    def _may_hand_on(self, node: Node) -> bool:
        selection, name = self._selection, node.name
        reads_one = self._followed and admits_iterator(node.type) and taken_by(node, self._followed)
        if (
            name in selection.may_borrow
            or name in selection.rereads
            or reads_one
            or is_stream(node)
        ):
            self._followed.add(name)
        return name in self._followed

    def _may_finish(self, node: Node) -> bool:
        if self._setting.keeps_results:
            return not (node.cleanup or node.fans_out or is_stream(node))
        return node.caching is not None and caching_of(node, self._selection) is not None

    def _function(self, node: Node, keywords: Sequence[str], has_thread: bool) -> Function:
        """A thread runs the node's decorators too; another process gets only its function."""
        placement = Placement(node, self._setting.executors) if node.policy.executor else None
        may_finish = placement is not None and self._may_finish(node)
        if placement and placement.is_remote:
            placement.refuse_to_send(name for name in keywords if name in self._selection.owners)
            stay = self._travel.routes.stays.get(node.name) if self._travel else None
            remote = placement.offload(node.function, may_finish, stay)
            return by_position(node, keywords, remote, True)
        call = by_position(node, keywords, node.function, node.is_async)
        return (
            placement.offload(call, may_finish)
            if placement and not (node.fans_out or has_thread)
            else call
        )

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
        from sdax_hamilton._runtime.fanout.collectors import Collectors
        from sdax_hamilton._runtime.fanout.layout import Layout
        from sdax_hamilton._runtime.fanout.sweep import run_fan_out

        shares = [each for each in unit.shares if each not in self._selection.defaulted]
        own, shared = step.fetch, _picker([self._slots[each] for each in shares])
        step.fetch = lambda values: (*own(values), *shared(values))
        collectors = Collectors(unit)
        given = [step.node.name, *shares]
        compiler = _Compiler(
            self._setting, unit.body, given, collectors.names, self._needs_turns, self._travel
        )
        body = compiler.program(shares, collectors.tolerance, in_order=is_inline(unit))
        return partial(run_fan_out, Layout(unit, step, body, shares, collectors))


def _travel_layers(setting: Setting) -> "TravelLayers | None":
    if all(map(shares_memory, setting.executors.values())):
        return None
    from sdax_hamilton._runtime.call.routes import Routes
    from sdax_hamilton._runtime.call.travel import TravelLayers

    checks, is_watched = setting.check_outputs, bool(setting.added_layers or setting.outer_layers)
    return TravelLayers(
        Routes(setting.selection, setting.executors, checks=checks, needs_values=is_watched)
    )


def _needs_turns(selection: Selection) -> bool:
    """Sync calls on the loop cannot overlap, so a plan that has only those needs no turns.

    It takes them even so on a connection that must be asked whether a statement has failed.
    """
    exclusive = selection.exclusive
    takers = [node for node in selection.nodes.values() if exclusive and taken_by(node, exclusive)]
    return bool(takers) and (
        not exclusive.keys().isdisjoint(selection.borrowed)
        or any(node.name in selection.nesting or not is_inline(node) for node in takers)
        or any(
            can_tell_of_failure(cls)
            for node in takers
            for need in node.needs
            if need.source in exclusive
            for hint in need.types
            for cls in declared_classes(hint)
        )
    )


def _may_suspend(step: Step) -> bool:
    node, policy = step.node, step.node.policy
    waits = policy.retries or step.limits or policy.executor
    return bool(node.is_async or node.cleanup or node.fans_out or step.takes_turns_on or waits)


def _picker(slots: Sequence[int]) -> Fetch:
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
