"""All that a workspace has, and one call from its start to its end."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

from sdax_hamilton._calls import Calls
from sdax_hamilton._graph.model import Graph
from sdax_hamilton._graph.overlap import lost_overlap
from sdax_hamilton._graph.request import check_names, check_selection
from sdax_hamilton._graph.selection import Selection, select
from sdax_hamilton._history import History
from sdax_hamilton._mistakes import warn_the_user
from sdax_hamilton._plain_text import describe
from sdax_hamilton._runtime.compile.compiler import Setting, compile_plan
from sdax_hamilton._runtime.run.lending import ClosedScope
from sdax_hamilton._wording import counted, did_you_mean
from sdax_hamilton._workspace.entries import Entries, Kind
from sdax_hamilton._workspace.keeper import CallRun, Keeper
from sdax_hamilton._workspace.reading import Ledger, Reading
from sdax_hamilton._workspace.reuse import Reuse
from sdax_hamilton._workspace.review import Review, Work, versions_of_given
from sdax_hamilton._workspace.writes import Writes
from sdax_hamilton.errors import report_of
from sdax_hamilton.events import Event, Observer, ReleaseEnded, ReleaseStarted
from sdax_hamilton.plan import PreparedPlan

CLOSED = "This workspace has ended. Make another with driver.workspace(...)."
_NOTHING = select(Graph({}, {}), ())


class Dataflow(Protocol):
    """What a workspace needs of a Driver."""

    _observers: tuple[Observer, ...]

    def _current_graph(self) -> Graph: ...

    def _setting(self, selection: Selection, *, keeps_results: bool = False) -> Setting: ...


class Bench:
    """Only one of its coroutines may be under way at a time."""

    def __init__(self, driver: Dataflow, inputs: dict[str, Any]) -> None:
        self.driver = driver
        self.inputs = inputs
        self.entries = Entries()
        self.outputs: tuple[str, ...] = ()
        """Those of the last call."""
        self.history = History(_NOTHING)
        """That of the last call that had something to do."""
        self.failed: dict[str, str] = {}
        """The nodes that failed in the last call, each with its error in words."""
        self._ledger = Ledger()
        self._writes = Writes(self.entries)

    def make_keeper(self) -> Keeper:
        """One for the running loop, which has not started."""
        empty = compile_plan(self.driver._setting(_NOTHING))
        return Keeper(empty, [self._record_release], lambda: self.driver._observers)

    def review(self, graph: Graph, inputs: Mapping[str, Any]) -> Review:
        """What is kept, held against that graph and those inputs."""
        resources = {name: entry.value for name, entry in self.entries.resources()}
        makers = [
            node for name, node in graph.nodes.items() if node.cleanup and name in self.entries
        ]
        reading = Reading(self._ledger, resources, makers)
        return Review(self.entries, graph.nodes, reading, versions_of_given(graph, inputs, reading))

    def stale(self, graph: Graph) -> dict[str, str]:
        """The reason for each, with the values that were changed in place."""
        review = self.review(graph, self.inputs)
        reasons = {
            name: review.stale.get(name) or (entry.kind is Kind.VALUE and review.why_unusable(name))
            for name, entry in self.entries.items()
        }
        going_again = {self.entries[name].fan_out for name, reason in reasons.items() if reason}
        for name, entry in self.entries.items():
            if entry.failed_items and entry.fan_out in going_again and not reasons[name]:
                items = counted(entry.failed_items, "item")
                reasons[name] = f"it is tried again for the {items} in which it failed"
        return {name: reason for name, reason in reasons.items() if reason}

    async def execute(
        self, keeper: Keeper, outputs: tuple[str, ...], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A call that is refused changes nothing."""
        _refuse_if_ended(keeper)
        driver, inputs = self.driver, {**self.inputs, **given}
        graph = driver._current_graph()
        selection = self._checked_selection(graph, outputs, inputs)
        review = self.review(graph, inputs)
        work = Work(review, selection, selection.nodes, outputs)
        for name in keeper.releases.holders:
            if name in selection.nodes and graph.nodes[name].policy.release and name not in outputs:
                work.discard(name, "it is to be released early")
        undone = self._writes.roll_back_for(work, graph)
        staying = [name for name in keeper.releases.holders if name not in work.outdated]
        is_idle = not work.redo and len(staying) == len(keeper.releases.holders)
        if is_idle and all(name in selection.nodes for name in outputs):
            self._begin(graph, inputs, outputs)
            keeper.doomed_by = None
            return {name: self.entries[name].value for name in outputs}

        # All that may be refused comes before anything is released.
        reuse = Reuse(selection, review, work, self._writes.wrappers)
        plan = self._plan(graph, selection, reuse)
        taken = {name: inputs[name] for name in selection.inputs if name in inputs}
        plan._inputs.fill(plan._blank.copy(), taken)
        holding = keeper.program
        if new := [name for name in selection.top.resources if name in work.redo]:
            holding = compile_plan(driver._setting(_select(graph, [*staying, *new], inputs)))
        for warning in (*undone, *lost_overlap(selection, selection.top)):
            warn_the_user(warning)

        self._begin(graph, inputs, outputs)
        try:
            await self._discard(keeper, work.outdated)
            _refuse_if_ended(keeper)
            run = cast(CallRun, plan._make_run(taken, None, "execute", kind=CallRun))
            run.listeners.append(reuse.hear)
            if work.redo:
                self.history = History(selection)
                run.listeners.append(self.history.record)
            run.join(keeper, holding, self.entries)
            await run.start_and_wait()
        except BaseException as error:
            self._note_failure(keeper, error)
            raise
        finally:
            review.reading.close()
        return run.results

    async def refresh(self, keeper: Keeper, names: Collection[str]) -> None:
        """Forget the names and what follows, and release the resources among them."""
        _refuse_if_ended(keeper)
        graph = self.driver._current_graph()
        consumers: dict[str, set[str]] = {}
        for name, node in graph.nodes.items():
            for need in node.needs:
                consumers.setdefault(need.source, set()).add(name)
        for name, entry in self.entries.items():
            for source in entry.taken:
                consumers.setdefault(source, set()).add(name)
        known = {*graph.nodes, *consumers, *self.entries}
        for name in names:
            if name not in known:
                raise ValueError(
                    f"Cannot refresh {name!r}: it is no node or input of this workspace."
                    + did_you_mean(name, known)
                )
        # Under a decorator, the call of the function itself may be a node with another name.
        forgotten = {*names, *(name for name, node in graph.nodes.items() if node.label in names)}
        pending = list(forgotten)
        while pending:
            following = consumers.get(pending.pop(), set()) - forgotten
            forgotten |= following
            pending += following
        try:
            await self._discard(keeper, dict.fromkeys(forgotten, "it was refreshed"))
        finally:
            self.entries.forget(forgotten)
            self._writes.forget_calls_on(forgotten)

    def _plan(self, graph: Graph, selection: Selection, reuse: Reuse) -> PreparedPlan:
        setting = replace(
            self.driver._setting(selection, keeps_results=True),
            outer_layers=[reuse.layer, reuse.let_acquisitions_finish],
            added_layers=[self._writes.layer_for(selection)],
        )
        return PreparedPlan(graph, setting, self.driver._observers, None)

    def _begin(self, graph: Graph, inputs: dict[str, Any], outputs: tuple[str, ...]) -> None:
        self.inputs, self.outputs, self.failed = inputs, outputs, {}
        if gone := [name for name in self.entries if name not in graph.nodes]:
            self.entries.forget(gone)

    def _checked_selection(
        self, graph: Graph, outputs: tuple[str, ...], inputs: dict[str, Any]
    ) -> Selection:
        check_names(graph, outputs, (), (), ())
        selection = _select(graph, outputs, inputs)
        check_selection(selection)
        if unused := inputs.keys() - selection.inputs:
            calls = Calls(graph)
            for name in unused:
                calls.check_ignorable(name, inputs, selection, None)
        return selection

    async def _discard(self, keeper: Keeper, reasons: Mapping[str, str]) -> None:
        if held := {name: reasons[name] for name in keeper.releases.holders if name in reasons}:
            await keeper.discard(held)

    def _note_failure(self, keeper: Keeper, error: BaseException) -> None:
        if keeper.doomed_by is None and not keeper.settled:
            keeper.doom(error)
        self._writes.note_failure()
        report = report_of(error)
        for failure in report.failures if report else ():
            if failure.node and failure.phase == "run":
                self.failed.setdefault(failure.node, describe(failure.exception))

    def _record_release(self, event: Event) -> None:
        if (
            isinstance(event, ReleaseStarted | ReleaseEnded)
            and event.node in self.history.resources
        ):
            self.history.record(event)


def _select(graph: Graph, outputs: Sequence[str], inputs: Collection[str]) -> Selection:
    selection = select(graph, outputs)
    optional = selection.defaulted.intersection(inputs)
    return select(graph, outputs, sorted(optional)) if optional else selection


def _refuse_if_ended(keeper: Keeper) -> None:
    if keeper.stopping:
        raise ClosedScope(CLOSED)
