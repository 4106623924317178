"""A run that stays open, across cells and tasks, until it is ended."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from sdax_hamilton._drawable import Drawable
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._mistakes import EndsOnlyAsync
from sdax_hamilton._runtime.run import ending
from sdax_hamilton._runtime.run.lending import ClosedScope
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._wording import counted, did_you_mean, listing
from sdax_hamilton.acquisition import Acquisition

if TYPE_CHECKING:
    from sdax_hamilton._history import History
    from sdax_hamilton._render.timeline import Timeline


class Scope(Drawable, EndsOnlyAsync, Mapping[str, Any]):
    """The outputs of a run whose resources are still held. `await plan.open(...)` gives one.

    It is a read-only mapping of the outputs, and an async context manager that ends the scope as
    its block ends. Garbage collection never closes it. If it is still open when its event loop,
    kernel or interpreter ends, it is aborted.

    `aclose`, `abort`, `step` and `release` may be repeated, and called from any task. They raise
    an exception group if a release fails, and `RuntimeError` where they would deadlock: in the
    scope's own nodes, shutdowns or borrowers. While an `async with` block is using the scope,
    other tasks may only abort it.
    """

    def __init__(self, run: PlanRun, history: "History") -> None:
        self._run = run
        self._history = history
        self._records = run.records

    def __getitem__(self, name: str) -> Any:
        selection = self._run.selection
        if name not in self._run.results:
            raise KeyError(f"{name!r} is no output of this scope.{did_you_mean(name, self)}")
        if owner := selection.owners.get(name):
            node = selection.nodes.get(owner)
            if self._records[node.label].state != "held" if node else self.closed:
                whose = "is a resource that" if owner == name else f"borrows from {owner!r}, which"
                fate = "has been released" if node else "this closed scope no longer borrows"
                raise ClosedScope(f"{name!r} {whose} {fate}. Open the plan again to get a new one.")
        return self._run.results[name]

    def __contains__(self, name: object) -> bool:
        return name in self._run.results

    def __iter__(self) -> Iterator[str]:
        return iter(self._run.results)

    def __len__(self) -> int:
        return len(self._run.results)

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Scope) else super().__eq__(other)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        held = sum(record.state == "held" for record in self._records.values())
        return (
            f"<Scope of {listing(self)}: {self._history.status}, {counted(held, 'resource')} held>"
        )

    @property
    def closed(self) -> bool:
        """Whether the scope has ended and its cleanup has drained."""
        return self._run.closed

    @property
    def records(self) -> Mapping[str, Acquisition[Any]]:
        """Each resource's name, mapped to its record. A fan-out's items keep their own."""
        return MappingProxyType(self._records)

    @property
    def release_order(self) -> list[str]:
        """What is held, in an order in which it can be released."""
        return [self._label(name) for name in self._run.release_order()]

    async def aclose(self) -> None:
        """End as a success, so that shutdowns see `error is None`, and wait for cleanup.

        Runs in flight within this scope finish first; inner scopes left open are aborted.
        """
        await ending.on_its_loop(self._run, "close", partial(ending.close, self._run))

    async def abort(self) -> None:
        """End as a cancellation does, and wait for cleanup. Blocks and runs in it are cancelled."""
        await ending.on_its_loop(self._run, "abort", partial(ending.abort, self._run))

    async def step(self) -> str | None:
        """Release the first of `release_order` as a success, and return its name.

        Returns `None` if nothing is held. The scope stays open until `aclose` or `abort`.
        """
        name = await ending.on_its_loop(self._run, "step", partial(ending.step, self._run))
        return None if name is None else self._label(name)

    async def release(self, name: str) -> None:
        """Release one resource as a success, after whatever depends on it.

        A later abort cannot undo that. Raises `ValueError` if `name` is no resource of this scope.
        """
        release = partial(ending.release, self._run, self._node_of(name))
        await ending.on_its_loop(self._run, "step", release)

    async def give_up(self, name: str) -> None:
        """Cancel a release that hangs, record it as failed, and let those beneath it go.

        Whoever awaits the ending gets that failure. The resource itself may stay held. Raises
        `RuntimeError` if its release has not begun, and does nothing if that has ended.
        """
        give_up = partial(ending.give_up, self._run, self._node_of(name), "give_up() was called")
        await ending.on_its_loop(self._run, "give up a release of", give_up)

    def _to_draw(self) -> tuple[Selection, dict[str, Any]]:
        return self._run.selection, {"history": self._history, "values": self._run.value_of}

    def timeline(self) -> "Timeline":
        """Draw attempts, waits, holds and releases against time, with the critical path marked."""
        from sdax_hamilton._render.timeline import timeline

        return timeline(self._history, self._run.loop.time())

    async def __aenter__(self) -> Self:
        run = self._run
        if run.stopping:
            raise ClosedScope("This scope has ended. Open the plan again.")
        if run.block or run.loop is not asyncio.get_running_loop():
            raise RuntimeError(
                "This scope belongs to another `async with` block or another event loop. "
                "Read its values without `async with`."
            )
        run.enter_block()
        return self

    async def __aexit__(self, _type: object, error: BaseException | None, _frames: object) -> None:
        try:
            await self._run.leave_block(error)
        finally:
            del error, _frames

    def _node_of(self, name: str) -> str:
        for node in self._run.selection.top.resources.values():
            if name in (node.label, node.name):
                return node.name
        raise ValueError(
            f"{name!r} is no resource of this scope, which has "
            f"{listing(self._records) or 'none'}.{did_you_mean(name, self._records)}"
        )

    def _label(self, name: str) -> str:
        return self._run.selection.nodes[name].label
