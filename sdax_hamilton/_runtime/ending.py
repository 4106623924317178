"""The ways to end an open run, or a part of it, from any task."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterator
from typing import Any, TypeVar

from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.plan_run import PlanRun
from sdax_hamilton._runtime.run import Run

T = TypeVar("T")


async def on_its_loop(run: PlanRun, verb: str, action: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Do the action on the run's loop, unless the run would wait for the task that asks."""
    if not run.closed and _would_wait_for_this_task(run, verb == "abort"):
        raise RuntimeError(
            f"Cannot {verb} a scope from one of its own nodes, shutdowns or borrowers: it would "
            "wait for them for ever. Raise an exception there, or end the scope from outside."
        )
    if run.loop is asyncio.get_running_loop():
        return await action()
    if run.loop.is_running():
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(action(), run.loop))
    if run.closed:
        return await action()
    raise RuntimeError(
        f"Cannot {verb} this scope here: it belongs to another event loop, which is not running. "
        "Run that loop to end it."
    )


async def close(run: PlanRun) -> None:
    """End as a success."""
    _refuse_outside_body(run, "close")
    await _end(run, lambda: run.stop(None))


async def abort(run: PlanRun) -> None:
    """End as a cancellation does."""
    await _end(run, lambda: run.abort("abort() was called"))


def release_order(run: PlanRun) -> Iterator[str]:
    """The nodes whose resources are held and not yet on their way out, dependents first."""
    if run.closed or not run.records:
        return
    resource_at = run.selection.top.release.resource_at
    for point in run.releases.not_due():
        name = resource_at[point]
        if name and name in run.releases.holders and not any(point in s for s in run.leaving):
            yield name


async def step(run: PlanRun) -> str | None:
    """Release the next resource, if there is one, and return its node's name."""
    _refuse_outside_body(run, "step")
    name = next(release_order(run), None)
    if name is not None:
        await release(run, name)
    return name


async def release(run: PlanRun, name: str) -> None:
    """Release the node's resource as a success, after all that depends on it."""
    _refuse_outside_body(run, "step")
    if run.closed:
        return
    if not run.opened:
        raise RuntimeError(f"Cannot release {name!r} while nodes are running. Abort the run.")
    order = run.selection.top.release
    points = order.with_all_above(name, besides=run.releases.due)
    cancelled: list[object] = []
    run.leaving.append(points)
    try:
        await run.wait(
            lambda: bool(cancelled) or run.stopping or not _dismiss_borrowers(run, points),
            lambda _: cancelled.append(True),
        )
    finally:
        run.leaving.remove(points)

    def begin() -> None:
        if not run.stopping:
            run.releases.start(points, run.doomed_by)

    await run.wait(lambda: order.point_of[name] in run.releases.gone, lambda _: None, first=begin)


def _dismiss_borrowers(run: PlanRun, points: Collection[int]) -> bool:
    """Abort the idle scopes that borrow from these points; say whether any borrower is left."""

    def in_the_way() -> list[PlanRun]:
        return [each for each in run.borrowers.values() if any(p in points for p in each.borrows)]

    for borrower in in_the_way():
        if borrower.is_idle():
            borrower.dismiss()
    return bool(in_the_way())


async def _end(run: PlanRun, stop: Callable[[], None]) -> None:
    if run.body is asyncio.current_task():
        run.body = None
    cancelled: list[object] = []

    def begin() -> None:
        stop()
        run.advance()

    def on_cancel(cancellation: asyncio.CancelledError) -> None:
        cancelled.append(True)
        run.stop(cancellation)

    # A body that awaits this task can only unwind, and drain cleanup, if this task gives way.
    await run.wait(lambda: run.closed or bool(cancelled and run.body), on_cancel, first=begin)


def _refuse_outside_body(run: PlanRun, verb: str) -> None:
    if run.body and run.body is not asyncio.current_task():
        raise RuntimeError(
            f"Cannot {verb} a scope while an `async with` block in another task is using it. "
            "Let the block end, or call abort(), which cancels it."
        )


def _would_wait_for_this_task(run: PlanRun, cancels: bool) -> bool:
    task = asyncio.current_task()
    waiting: list[Run] = live.runs_waiting_for_this_task()
    family = [run]
    for member in family:
        if member in waiting or (member is not run and _waits_for(member.body, task, cancels)):
            return True
        family.extend(list(member.borrowers.values()))
    return False


def _waits_for(body: Any, task: Any, cancels: bool) -> bool:
    """Whether the body is the task, or awaits it: directly, in `gather` or in `wait_for`."""
    awaited = getattr(body, "_fut_waiter", None)
    if awaited is None:
        return body is task
    gathered = getattr(awaited, "_children", ())
    if cancels and len(gathered) > 1:
        return False  # The gather ends as soon as another of its children is cancelled.
    # Python 3.11's `wait_for` makes a task, and gives it a callback that ends the wait.
    ends = [each for callback, _ in task._callbacks or () for each in getattr(callback, "args", ())]
    return awaited is task or task in gathered or any(each is awaited for each in ends)
