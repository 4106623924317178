"""The layer that answers with a kept value, or else makes the call and keeps its result.

A call's run has every node that its outputs need, kept or not. So its checks, its turns on
connections and its drawing are those of a fresh run, and only the calls themselves are left out.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from sdax_hamilton._graph.borrowing import is_part_of_resource
from sdax_hamilton._graph.levels import FanOut, Level, Nesting
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._runtime.call.grace import with_grace
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.resources.origins import Origins
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.variables import apply, settings_since
from sdax_hamilton._workspace.entries import Entries, Entry, Kind
from sdax_hamilton._workspace.review import Review, Work
from sdax_hamilton.events import AttemptEnded, Event, ItemEnded, Reused


class Reuse:
    """The layer of one call. It must also hear the run's events."""

    def __init__(
        self, selection: Selection, review: Review, work: Work, wrappers: set[str]
    ) -> None:
        """`wrappers` gets the name of each node whose value may hold a resource."""
        self._wrappers = wrappers
        self._selection = selection
        self._reading = review.reading
        self._top = review.entries
        self._levels: dict[tuple[Nesting, tuple[int, ...]], tuple[Review, Work]] = {
            ((), ()): (review, work)
        }
        """The top level and each item in flight, by its sources and its position in each."""
        self._fan_outs = {each.source.name: each for each in _fan_outs(selection.top)}
        self._bodies: dict[str, dict[str, Node]] = {source: {} for source in self._fan_outs}
        """All the nodes inside each fan-out, at any depth."""
        self._short_lived: set[str] = set()
        """The resources that do not outlast the call, and what is made from them."""
        self._failed_items: Counter[str] = Counter()
        self._item_resources: dict[tuple[Nesting, tuple[int, ...]], list[object]] = {}
        for name, node in selection.nodes.items():
            if name in work.redo:  # A node may change what it reads, so that is read first.
                review.reading.recipe(node)
                review.versions_for(node)
            for source in self._around(node):
                self._bodies[source][name] = node
            if (node.cleanup and (name in selection.nesting or node.policy.release)) or any(
                need.source in self._short_lived and not need.collects for need in node.needs
            ):
                self._short_lived.add(name)

    def layer(self, step: Step) -> Around:
        """Every step has it."""
        return partial(self._call, self._around(step.node))

    def let_acquisitions_finish(self, step: Step) -> Around | None:
        """Another node's failure must not cost a resource that is about to be held."""
        return with_grace if step.node.cleanup and not self._around(step.node) else None

    def hear(self, event: Event) -> None:
        """Forget what was made from an item's resources if they were not released as a success."""
        if type(event) is AttemptEnded and event.outcome == "failed":
            self._failed_items[event.node] += 1
        elif type(event) is ItemEnded:
            key = self._selection.nesting[event.node], event.item
            for value in self._item_resources.pop(key, ()):
                self._reading.drop_resource(value)
            if (level := self._levels.pop(key, None)) and event.error is not None:
                review, work = level
                for name in work.redo.intersection(self._fan_outs[event.node].body.resources):
                    review.entries.pop(name, None)

    async def _call(
        self, around: Nesting, step: Step, inner: Call, run: Run, arguments: Arguments
    ) -> Any:
        node = step.node
        review, work = self._levels.get((around, run.item)) or self._review_item(around, run)
        if node.name not in work.redo:
            return self._reuse(node, review.entries, run)
        taken, context = review.versions_for(node), copy_context()
        value = await inner(run, arguments)
        settings = settings_since(context)
        if node.fans_out:
            self._keep_fan_out(node, review, value)
            review.entries[node.name].settings = settings
            return value
        if node.cleanup:
            self._reading.add_resource(node.name, value)
        if node.cleanup and around:
            self._item_resources.setdefault((around, run.item), []).append(value)
        if node.cleanup and not around:
            record = run.records[node.label]
            entry = Entry(self._reading.recipe(node), taken, Kind.HELD, value, None, record, record)
            entry.arguments = dict(zip(step.keywords, arguments, strict=True))
        else:
            entry = self._entry(node, taken, value, is_short_lived=node.name in self._short_lived)
        if entry.kind is Kind.HELD:
            entry.classes = self._reading.classes(node, arguments)
        entry.settings = settings
        earlier = review.entries.get(node.name)
        if earlier and entry.kind is Kind.ITERATOR and node.name not in work.outdated:
            review.entries[node.name] = replace(entry, serial=earlier.serial)
        else:
            review.entries.add(node.name, entry)
        return value

    def _reuse(self, node: Node, entries: Entries, run: Run) -> Any:
        """What nobody is going to take may be `None`."""
        entry = entries[node.name]
        apply(entry.settings)
        if entry.record:
            run.part(Origins).arguments[node.name] = entry.arguments
        is_held = entry.record and entry.record.state == "held"
        run.emit(Reused, node.name, type(entry.value) if is_held else None)
        if not node.fans_out:
            return entry.value
        for name in self._bodies[node.name]:
            run.emit(Reused, name, None)
        # Each collector has a list of its own, as in any run.
        collections = self._fan_outs[node.name].collections
        return [list(entries[need.source].value or ()) for _, need in collections]

    def _entry(self, node: Node, taken: Any, value: Any, *, is_short_lived: bool) -> Entry:
        recipe, selection = self._reading.recipe(node), self._selection
        is_part = is_part_of_resource(node.name, selection.nodes, selection.owners)
        if owner := selection.owners[node.name] if is_part else self._reading.resource_name(value):
            if owner in selection.nesting or owner not in self._top:
                return Entry(recipe, taken, Kind.GONE)
            return Entry(recipe, taken, Kind.HELD, value, owner=self._top[owner].record)
        if isinstance(value, Iterator | AsyncIterator):
            self._wrappers.add(node.name)
            return Entry(recipe, taken, Kind.ITERATOR)
        content = self._reading.content(value)
        if content.may_hold_resource:
            self._wrappers.add(node.name)
        if content.has_iterator:
            return Entry(recipe, taken, Kind.ITERATOR)
        if content.may_hold_resource and is_short_lived:
            return Entry(recipe, taken, Kind.GONE)
        self._reading.files(content.paths)
        return Entry(recipe, taken, Kind.VALUE, value, content)

    def _keep_fan_out(self, source: Node, review: Review, lists: Sequence[list[Any]]) -> None:
        collections = self._fan_outs[source.name].collections
        collected = {need.source: each for (_, need), each in zip(collections, lists, strict=True)}
        for node in (source, *self._bodies[source.name].values()):
            taken = review.versions_for(node)
            entry = Entry(self._reading.recipe(node), taken, Kind.GONE)
            if node.name in collected:
                kept = self._entry(node, taken, list(collected[node.name]), is_short_lived=False)
                entry = kept if kept.kind is Kind.VALUE else replace(kept, kind=Kind.GONE)
            if review.entries is self._top:
                entry.fan_out, entry.failed_items = source.name, self._failed_items[node.name]
            review.entries.add(node.name, entry)
        items = review.entries.items_of.get(source.name, {})
        for position in [each for each in items if each >= len(lists[0])]:
            del items[position]

    def _review_item(self, around: Nesting, run: Run) -> tuple[Review, Work]:
        source = around[-1]
        outer, _ = self._levels[around[:-1], run.item[:-1]]
        item = run.values[run.program.slots[source]]
        versions = self._reading.given(item, f"the item of `{source}`", strings="likely")
        items = outer.entries.items_of.setdefault(source, {})
        review = Review(
            items.setdefault(run.item[-1], Entries()),
            self._bodies[source],
            self._reading,
            lambda name, files: (
                versions.of(files) if name == source else outer.version(name, files)
            ),
        )
        wanted = [need.source for _, need in self._fan_outs[source].collections]
        work = Work(review, self._selection, review.nodes, wanted, len(around))
        self._levels[around, run.item] = review, work
        return review, work

    def _around(self, node: Node) -> Nesting:
        nesting = self._selection.nesting.get(node.name, ())
        return nesting[:-1] if node.fans_out else nesting


def _fan_outs(level: Level) -> Iterator[FanOut]:
    for unit in level.units.values():
        if isinstance(unit, FanOut):
            yield unit
            yield from _fan_outs(unit.body)
