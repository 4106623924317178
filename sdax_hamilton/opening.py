"""What `plan.open(...)` returns: await it for a scope, or use it in `async with`."""

from collections.abc import Callable, Coroutine, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from sdax_hamilton._mistakes import EndsOnlyAsync, drop_our_frames
from sdax_hamilton._runtime.run.plan_run import Mode, PlanRun
from sdax_hamilton.scope import Scope

NOT_AWAITED = (
    "plan.open(...) has not run yet. Write `scope = await plan.open(...)`, "
    "or `async with plan.open(...) as values:`."
)


class Outputs(dict[str, Any]):
    """The dict of outputs that `async with plan.open(...)` gives. `within=` accepts it too."""

    __slots__ = ("_run",)

    def __init__(self, run: PlanRun) -> None:
        super().__init__(run.results)
        self._run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Opening(EndsOnlyAsync, Coroutine[Any, Any, Scope]):
    """One run that has not started yet. It is a coroutine, so it can also be made a task."""

    def __init__(self, make_run: Callable[[Mode], PlanRun]) -> None:
        self._make_run: Callable[[Mode], PlanRun] | None = make_run

    def __repr__(self) -> str:
        return "<plan.open(...): put `await` or `async with` before it>"

    if not TYPE_CHECKING:  # A type checker should go on reporting these.

        def __getitem__(self, name: str) -> NoReturn:
            raise TypeError(NOT_AWAITED)

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"There is no attribute {name!r}, as {NOT_AWAITED}")

    async def __aenter__(self) -> dict[str, Any]:
        try:
            run = self._run = self._take_run("block")
        except (TypeError, ValueError) as error:
            drop_our_frames(error)
            raise
        await run.start_and_wait()
        run.enter_block()
        return Outputs(run)

    async def __aexit__(self, _type: object, error: BaseException | None, _frames: object) -> None:
        try:
            await self._run.leave_block(error)
        finally:
            del error, _frames

    def __await__(self) -> Generator[Any, None, Scope]:
        return self._opening.__await__()

    def send(self, value: Any) -> Any:
        return self._opening.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._opening.throw(*exception)

    def close(self) -> None:
        self._opening.close()

    @cached_property
    def _opening(self) -> Coroutine[Any, Any, Scope]:
        return self._open()

    async def _open(self) -> Scope:
        try:
            run = self._take_run("scope")
        except (TypeError, ValueError) as error:
            drop_our_frames(error)
            raise
        from sdax_hamilton._history import History

        history = History(run.selection)
        run.listeners.append(history.record)
        await run.start_and_wait()
        return Scope(run, history)

    def _take_run(self, mode: Mode) -> PlanRun:
        make_run, self._make_run = self._make_run, None
        if make_run is None:
            raise RuntimeError("Each plan.open(...) is one run. Call plan.open(...) again.")
        return make_run(mode)
