"""Values and resources that are kept from call to call, while the dataflow is being edited."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Never, Self, TypeVar

from sdax_hamilton._drawable import Drawable
from sdax_hamilton._graph.request import as_dict, distinct_names
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._history import History
from sdax_hamilton._mistakes import EndsOnlyAsync, by_position, drop_our_frames
from sdax_hamilton._plain_text import describe
from sdax_hamilton._runtime.libraries.stdlib import running_loop_or_none
from sdax_hamilton._runtime.run import ending
from sdax_hamilton._runtime.run.lending import ClosedScope
from sdax_hamilton._wording import counted, did_you_mean
from sdax_hamilton._workspace.bench import CLOSED, Bench
from sdax_hamilton._workspace.entries import Entry, Kind
from sdax_hamilton._workspace.keeper import Keeper
from sdax_hamilton._workspace.status import Status, status_of
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.plan import Values
from sdax_hamilton.scope import Scope

if TYPE_CHECKING:
    from sdax_hamilton._render.timeline import Timeline
    from sdax_hamilton.driver import Driver

T = TypeVar("T")


class Workspace(Drawable, EndsOnlyAsync, Mapping[str, Any]):
    """Keeps values and resources, and redoes only what is stale. `Driver.workspace` gives one.

    It is a read-only mapping of the kept values, and an async context manager. It ends as a
    [`Scope`][sdax_hamilton.Scope] does: garbage collection never closes it, and if it is still
    open when its event loop, kernel or interpreter ends, it is aborted.
    """

    def __init__(self, driver: "Driver", inputs: Values = None) -> None:
        self._bench = Bench(driver, as_dict("inputs", inputs))
        self._turn = asyncio.Lock()
        self._keeper: Keeper | None = None
        """It belongs to an event loop, so outside one it is made on first use."""
        self._records: Mapping[str, Acquisition[Any]] = {}
        if running_loop_or_none():
            self._start()

    async def execute(
        self, final_vars: Collection[str], *misplaced: Never, inputs: Values = None
    ) -> dict[str, Any]:
        """Run what is missing or stale in the sources as they now stand, and return the outputs.

        Resources stay held, and may be outputs. Calls take turns.

        Args:
            final_vars: The distinct names to compute.
            inputs: They replace earlier ones of the same names, and stay.

        Raises:
            ExceptionGroup: Nodes failed. What had finished is kept, and resources stay held.
            TypeError: A declaration or an input is badly typed. Nothing has changed.
            ValueError: A name is unknown, or an input is missing. Nothing has changed.
        """
        try:
            if misplaced:
                raise by_position("execute")
            outputs, given = distinct_names("final_vars", final_vars), as_dict("inputs", inputs)
            return await self._in_turn("call", lambda run: self._bench.execute(run, outputs, given))
        except (TypeError, ValueError) as error:
            drop_our_frames(error)
            raise

    def use(self, driver: "Driver") -> None:
        """Take the sources and the config of this Driver from the next call on."""
        if not hasattr(driver, "_current_graph"):
            raise TypeError(
                f"use takes a Driver, not a {type(driver).__name__}. "
                "Write ws.use(Driver(module, config=...))."
            )
        self._bench.driver = driver

    def stale(self) -> dict[str, str]:
        """Each kept name that is out of date, with the reason. It runs nothing."""
        return self._bench.stale(self._bench.driver._current_graph())

    async def refresh(self, *names: str) -> None:
        """Forget these nodes or inputs and all that follows, so that the next call redoes them.

        It is for changes that a workspace cannot see, such as new rows in a database. Resources
        among them are released as by an abort. An input keeps its value.
        """
        distinct = distinct_names("refresh", dict.fromkeys(names))
        await self._in_turn("refresh", lambda run: self._bench.refresh(run, distinct))

    def __getitem__(self, name: str) -> Any:
        entries = self._bench.entries
        entry = entries.get(name)
        if entry is None and name in self._bench.inputs:
            return self._bench.inputs[name]
        if entry is None:
            way_out = (
                did_you_mean(name, self) or f" Compute it with `await ws.execute([{name!r}])`."
            )
            raise KeyError(f"{name!r} is not kept in this workspace.{way_out}")
        if entry.kind is Kind.ITERATOR:
            raise KeyError(f"{name!r} is not kept, as it is an iterator. Return a list to keep it.")
        if entry.kind is Kind.GONE:
            raise KeyError(
                f"{name!r} has no one value to keep: it is made for each item, or ended with its "
                "call. Look at a node that collects it, or that is made from it."
            )
        if not self._is_readable(entry):
            raise ClosedScope(
                f"{name!r} is a resource, or borrows from one, that has been released. "
                + (CLOSED if self.closed else "Execute it to get a new one.")
            )
        return entry.value

    def __contains__(self, name: object) -> bool:
        entry = self._bench.entries.get(name) if isinstance(name, str) else None
        return entry is not None and self._is_readable(entry)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in self._bench.entries if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        keeper = self._keeper
        phase = self._ending.status if keeper and keeper.stopping else "open"
        failed = ", its last call failed" if keeper and keeper.doomed_by and phase == "open" else ""
        values = sum(entry.kind is Kind.VALUE for entry in self._bench.entries.values())
        held = sum(record.state == "held" for record in self._records.values())
        sizes = f"{counted(values, 'value')} kept, {counted(held, 'resource')} held"
        return f"<Workspace: {phase}, {sizes}{failed}>"

    @property
    def closed(self) -> bool:
        """Whether the workspace has ended and its cleanup has drained."""
        return self._keeper is not None and self._keeper.closed

    @property
    def records(self) -> Mapping[str, Acquisition[Any]]:
        """Each resource's name, mapped to the record of its latest acquisition that was kept."""
        return MappingProxyType(self._records)

    @property
    def release_order(self) -> list[str]:
        """What is held, in an order in which it can be released."""
        return self._scope(self._keeper).release_order if self._keeper else []

    async def aclose(self) -> None:
        """End as a success once a call in flight has ended, and wait for cleanup.

        Raises:
            RuntimeError: The last call failed. All has been released, but nothing has committed.
        """
        await self._in_turn("close", partial(self._commit, Scope.aclose))

    async def abort(self) -> None:
        """End as a cancellation does, and wait for cleanup. A call in flight is cancelled."""
        await self._scope(self._started()).abort()

    async def step(self) -> str | None:
        """Release the first of `release_order`, as `release` does, and return its name."""
        return await self._in_turn("step", partial(self._commit, Scope.step))

    async def release(self, name: str) -> None:
        """Release one resource as a success, after whatever depends on it.

        A call that needs it acquires it again, and redoes what was made from it. While the last
        call has failed, this commits nothing, and raises as `aclose` does.
        """
        await self._in_turn("step", partial(self._commit, partial(self._release, name)))

    async def give_up(self, name: str) -> None:
        """Cancel a release that hangs, and let those beneath it go, as `Scope.give_up` does."""
        await self._scope(self._started()).give_up(name)

    def _to_draw(self) -> tuple[Selection, dict[str, Any]]:
        status = self._status()
        return status.selection, {"states": status.states, "values": self.__getitem__}

    def timeline(self) -> "Timeline":
        """Draw the last call that had something to do against time, as `Scope.timeline` does."""
        from sdax_hamilton._render.timeline import timeline

        return timeline(self._bench.history, self._keeper.loop.time() if self._keeper else 0.0)

    async def __aenter__(self) -> Self:
        keeper = self._started()
        if keeper.stopping:
            raise ClosedScope(CLOSED)
        await self._scope(keeper).__aenter__()
        return self

    async def __aexit__(self, _type: object, error: BaseException | None, _frames: object) -> None:
        keeper = self._started()
        try:
            if error is None:
                await self._commit(lambda _: keeper.leave_block(None), keeper)
            else:
                await keeper.leave_block(error)
        finally:
            del error, _frames

    def _status(self) -> Status:
        return status_of(self._bench)

    def _scope(self, keeper: Keeper) -> Scope:
        return Scope(keeper, self._bench.history)

    def _is_readable(self, entry: Entry) -> bool:
        return entry.kind is Kind.VALUE or bool(entry.owner and entry.owner.state == "held")

    def _start(self) -> Keeper:
        keeper = self._keeper = self._bench.make_keeper()
        self._records = keeper.records
        self._ending = History(keeper.selection, joined_in=keeper.phase)
        keeper.listeners.append(self._ending.record)
        keeper.start()
        return keeper

    def _started(self) -> Keeper:
        # In a context of its own, or a shell would take this cell for the one that made it.
        return self._keeper or contextvars.Context().run(self._start)

    async def _in_turn(self, verb: str, action: Callable[[Keeper], Awaitable[T]]) -> T:
        keeper = self._started()

        async def when_free() -> T:
            async with self._turn:
                await keeper.until_at_rest()
                return await action(keeper)

        return await ending.on_its_loop(keeper, verb, when_free)

    async def _release(self, name: str, scope: Scope) -> None:
        if name not in self._records or self._records[name].state == "held":
            await scope.release(name)

    async def _commit(self, action: Callable[[Scope], Awaitable[T]], keeper: Keeper) -> T:
        """Do what would be a success, and raise if the last call's failure has made it none."""
        failure = None if keeper.stopping else keeper.doomed_by
        held = self.release_order
        result = await action(self._scope(keeper))
        if failure is not None and (keeper.stopping or held != self.release_order):
            raise RuntimeError(
                f"Nothing was committed, as the workspace's last call failed: {describe(failure)}. "
                "To commit, first make a call that succeeds. To give up without this error, abort."
            )
        return result
