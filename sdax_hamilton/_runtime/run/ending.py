"""The ways to end an open run, or a part of it, from any task."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sdax_hamilton._runtime.libraries.stdlib import awaits
from sdax_hamilton._runtime.run.giving_up import releases_of
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton._wording import listing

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
    _refuse_outside_block(run, "close")
    await _end(run, lambda: run.stop(None))


async def abort(run: PlanRun) -> None:
    """End as a cancellation does."""
    await _end(run, lambda: run.abort("abort() was called"))


async def await_end(run: PlanRun) -> None:
    """Wait for an ending that has begun, and raise if a release fails."""
    await _end(run, lambda: None)


async def step(run: PlanRun) -> str | None:
    """Release the next resource, if there is one, and return its node's name."""
    _refuse_outside_block(run, "step")
    name = next(run.release_order(), None)
    if name is not None:
        await release(run, name)
    return name


async def release(run: PlanRun, name: str) -> None:
    """Release the node's resource as a success, after all that depends on it."""
    _refuse_outside_block(run, "step")
    if run.closed:
        return
    if not run.opened:
        raise RuntimeError(f"Cannot release {name!r} while nodes are running. Abort the run.")
    order = run.program.level.release
    points = order.with_all_above(name, besides=run.releases.due)
    cancelled: list[object] = []
    with run.borrowers.turned_away_from(points):
        run.borrowers.log_if_slow(run)
        await run.callers.wait(
            run,
            lambda: bool(cancelled) or run.stopping or run.borrowers.make_way(points),
            lambda _: cancelled.append(True),
        )
    await run.callers.wait(
        run,
        lambda: order.point_of[name] in run.releases.gone,
        lambda _: None,
        first=lambda: run.release_now(points),
    )


async def give_up(run: PlanRun, name: str, reason: str) -> None:
    """End the release of the node's resource as a failure, in every item, and wait for that."""
    hung = releases_of(run, name)
    label = run.selection.nodes[name].label
    if not hung and (record := run.records.get(label)) and record.state == "held":
        others = dict.fromkeys(each.name for each in releases_of(run))
        way_out = (
            f"It may be waiting for {listing(others)}: give that up."
            if others
            else "Close or abort the scope first."
        )
        raise RuntimeError(f"Cannot give up {label!r}: its release has not begun. {way_out}")
    for each in hung:
        each.give_up(reason)
    for each in hung:
        await each.until_ended()


async def _end(run: PlanRun, stop: Callable[[], None]) -> None:
    cancelled: list[object] = []

    def begin() -> None:
        stop()
        run.advance()

    def on_cancel(cancellation: asyncio.CancelledError) -> None:
        cancelled.append(True)
        run.stop(cancellation)

    # A block may end its own scope, and must then be neither cancelled nor waited for.
    run.forget_block_of(asyncio.current_task())
    # If a block awaits this task, cleanup cannot start until this task has let the block unwind.
    await run.callers.wait(
        run, lambda: run.closed or bool(cancelled and run.block), on_cancel, first=begin
    )


def _refuse_outside_block(run: PlanRun, verb: str) -> None:
    if run.block and run.block.task is not asyncio.current_task():
        raise RuntimeError(
            f"Cannot {verb} a scope while an `async with` block in another task is using it. "
            "Let the block end, or call abort(), which cancels it."
        )


def _would_wait_for_this_task(run: PlanRun, cancels: bool) -> bool:
    """Whether this task works for the run or for a borrower, or a borrower's block awaits it."""
    task, waiting = asyncio.current_task(), runs_waiting_for_this_task()
    family = [run]
    for member in family:
        block = member.block if member is not run else None
        # An abort cancels the block, and a `gather` there then ends with its other children.
        if member in waiting or (block and awaits(block.task, task, alone=cancels)):
            return True
        family.extend(list(member.borrowers))
    return False
