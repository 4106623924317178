"""Follows the iterators that nodes give, and closes generators before their resources go."""

import asyncio
import inspect
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sdax_hamilton._graph.borrowing import PLAIN_VALUES
from sdax_hamilton._graph.iterators import is_iterator_class, is_read_once, is_stream, reread_error
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.connections.layers import turn_for_cleanup
from sdax_hamilton._runtime.resources.threads import thread_for
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.user_code import never_interrupted
from sdax_hamilton.errors import leaves

Taken = frozenset[tuple[Run, str]]
"""Resources, each with the run that holds it."""


def follow_iterators(step: Step) -> Around | None:
    """The layer that looks at a value which may be an iterator, or a resource passed on."""
    return _follow if step.may_hand_on and not (step.node.cleanup or step.node.fans_out) else None


class _Stream(NamedTuple):
    step: Step
    generator: Any
    taken: Taken
    unread_at: int | None
    """Where its frame stood before anything was read, if that is known."""


class Streams(Part):
    """The generators that one run must close, and the values that it has seen to borrow."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.open: dict[int, _Stream] = {}
        """By the generator's id, oldest first."""
        self.taken_by: dict[str, Taken] = {}
        self.reads_from: dict[str, tuple[int, list[str]]] = {}
        """For each node that gave an iterator: the id of that, and what it may be reading."""
        self._closing = asyncio.Lock()

    def hand_on(self, name: str) -> None:
        """The value outlives the run, so the streams that it reads from must not close with it.

        One that took no resource is left open. One that did is closed by the run that holds that.
        """
        names, keys = [name], []
        for each in names:
            if each in self.reads_from:
                key, sources = self.reads_from.pop(each)
                keys.append(key)
                names += sources
        run = self.run
        for key in [key for key in self.open if key in keys]:
            if not self.open[key].taken:
                del self.open[key]
            elif run.item and run.outer:
                run.outer.part(Streams).open[key] = self.open.pop(key)

    def move_to(self, heir: Run) -> None:
        """Leave the open streams to a run that has taken over this one's resources."""
        for key, stream in self.open.items():
            heir.part(Streams).open[key] = stream._replace(
                step=replace(stream.step, takes_turns_on=()),
                taken=frozenset((heir, name) for _, name in stream.taken),
            )
        self.open.clear()

    def last_work(self) -> Coroutine[Any, Any, None] | None:
        return self.close() if self.open else None

    @never_interrupted
    async def close(self, resource: str | None = None) -> None:
        """Close those that took the resource, or all; each before those that it reads from."""
        async with self._closing:
            for key, stream in reversed(list(self.open.items())):
                if resource is None or (self.run, resource) in stream.taken:
                    del self.open[key]
                    try:
                        await self._close(stream)
                    except BaseException as error:
                        self.run.fail(stream.step.node.name, error)

    async def _close(self, stream: _Stream) -> None:
        frame = _frame_of(stream.generator)
        # One that was never read has no cleanup to run. If it is hidden in some result, closing
        # it would turn a loud failure on a released resource into a silent lack of rows.
        if frame is None or frame.f_lasti == stream.unread_at:
            return
        step, generator = stream.step, stream.generator
        # A collected stream comes here from an item, whose own names mean nothing in this run.
        is_own = step.node.name in self.run.program.level.units
        claim = await turn_for_cleanup(self.run, step) if is_own and step.takes_turns_on else None
        try:
            thread = thread_for(self.run, step) if is_own else None
            if thread and inspect.isgenerator(generator):
                await thread.call("Node", None, generator.close)
            else:
                await close_generator(generator)
        finally:
            if claim:
                claim.give_back()


async def close_generator(generator: Any) -> None:
    """Run the cleanup of a generator, sync or async, that has not finished."""
    try:
        await generator.aclose() if inspect.isasyncgen(generator) else generator.close()
    except BaseExceptionGroup as group:
        # A task group around the `yield` wraps the GeneratorExit that closes it.
        if not all(isinstance(leaf, GeneratorExit) for leaf in leaves(group)):
            raise group.split(GeneratorExit)[1] or group from None


async def _follow(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    value = await inner(run, arguments)
    node, selection = step.node, run.program.selection
    is_iterator = is_iterator_class(type(value))
    named = list(zip(step.keywords, arguments, strict=False))
    passed_on = [name for name, argument in named if argument is value]
    if type(value) in PLAIN_VALUES or not (is_iterator or passed_on):
        return value
    sources = passed_on or [name for name, _ in named]
    taken = frozenset().union(*map(partial(_taken_by, run), sources))
    streams = run.part(Streams)
    streams.taken_by[node.name] = taken
    if not passed_on and (inspect.isgenerator(value) or inspect.isasyncgen(value)):
        frame = _frame_of(value)
        unread_at = frame.f_lasti if frame and is_stream(node) else None
        streams.open[id(value)] = _Stream(step, value, taken, unread_at)
    if node.name in selection.rereads and is_read_once(value, node.type):
        raise reread_error(node.label, selection.rereads[node.name])
    if node.name not in selection.owners:
        _refuse_if_early(run, node.label, taken)
    if is_iterator:
        streams.reads_from[node.name] = id(value), sources
    if node.name in run.program.results:
        # A drill stands in for `open`, where the plan's outputs are known to need that.
        if run.item or not (run.is_drill and node.name in selection.owners):
            _refuse_to_hand_on(run, node.label, taken)
        streams.hand_on(node.name)
    return value


def _refuse_if_early(run: Run, label: str, taken: Taken) -> None:
    """Its annotation did not show that it borrows, so its readers are not waited for."""
    for holder, resource in taken:
        node = holder.program.level.resources.get(resource)
        if holder is run and node and node.policy.release:
            raise ValueError(
                f"Node {label!r} returned the resource {node.label!r}, or an iterator made from "
                'it, which has release="early" and may go as this node ends. Return plain data, '
                "or declare the node as an Iterator."
            )


def _refuse_to_hand_on(run: Run, label: str, taken: Taken) -> None:
    for holder, resource in taken:
        if run.item and holder is run:
            way_out = "is released as each item ends. Collect a node that reads what you need."
        elif not (run.item or run.stays_open or run.heir):
            way_out = "execute() would leave released. Return plain data, or use plan.open(...)."
        else:
            continue
        raise ValueError(
            f"Node {label!r} returned the resource {resource!r}, or an iterator made from it, "
            f"which {way_out}"
        )


def _taken_by(run: Run, name: str) -> Taken:
    """The resources that the value with this name is, or borrows from."""
    if name not in run.program.selection.may_borrow:
        return frozenset()
    home = run.home_of(name)
    seen = home.part(Streams).taken_by.get(name)
    owner = home.program.selection.owners.get(name)
    if seen is not None or owner is None:
        return seen or frozenset()
    return frozenset([(home.home_of(owner), owner)])


def _frame_of(generator: Any) -> Any:
    return generator.ag_frame if inspect.isasyncgen(generator) else generator.gi_frame
