"""A run that began with nobody listening still gets a true table."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

import pytest
from hamilton.htypes import Collect, Parallelizable

from sdax_hamilton import Driver, execution
from sdax_hamilton._notebook.late_watch import LateWatch
from sdax_hamilton._render.table import table_text
from sdax_hamilton._runtime import live


class Gate:
    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def wait(self):
        self.reached.set()
        await self.opened.wait()


def join():
    return LateWatch(live.runs[max(live.runs)], 0.5)


def table(watch):
    watch.refresh()
    return " ".join(table_text(watch.history, watch.now()).split())


async def start(*nodes, gate, **inputs):
    plan = Driver(*nodes).prepare([nodes[-1].__name__])
    task = asyncio.create_task(plan.execute(inputs={"gate": gate, **inputs}))
    await gate.reached.wait()
    return task, join()


@contextlib.contextmanager
def pool() -> Iterator[list]:
    yield []


async def first(pool: list, gate: Gate) -> int:
    await gate.wait()
    return 1


async def second(first: int, later: Gate) -> int:
    await later.wait()
    return 2


async def test_it_follows_nodes_that_send_no_events():
    gate, later = Gate(), Gate()
    task, watch = await start(pool, first, second, gate=gate, later=later)
    assert "1 of 3 nodes done" in table(watch)
    assert "leave out the first 500 ms" in table(watch)
    assert "first running" in table(watch)
    assert "pool ● held yes yes list" in table(watch)

    gate.opened.set()
    await later.reached.wait()
    assert "2 of 3 nodes done" in table(watch)
    assert "second running" in table(watch)

    later.opened.set()
    await task
    assert "closed: 3 of 3 nodes done" in table(watch)
    assert "pool ✓ released" in table(watch)
    assert watch.run is None


async def test_a_cancelled_run_leaves_nothing_running():
    task, watch = await start(pool, first, gate=Gate())

    task.cancel()
    await asyncio.wait([task])

    assert "aborted: 1 of 2 nodes done · 1 cancelled" in table(watch)


def test_it_names_the_node_that_blocks_the_loop():
    def one() -> int:
        return 1

    def two(one: int) -> str:
        return table(join())

    def three(one: int) -> int:
        return 3

    shown = Driver(one, two, three).prepare(["two", "three"]).execute_sync()["two"]

    assert "1 running" in shown
    assert "two running" in shown


async def test_it_joins_a_slow_cleanup_after_a_failure():
    @contextlib.asynccontextmanager
    async def lock(pool: list, gate: Gate) -> AsyncIterator[int]:
        try:
            yield 1
        finally:
            await gate.wait()

    def broken(lock: int) -> int:
        raise ValueError("no rows")

    task, watch = await start(pool, lock, broken, gate=(gate := Gate()))
    assert "closing: 2 of 3 nodes done · 1 failed" in table(watch)
    assert "broken failed: ValueError: no rows" in table(watch)
    assert "lock ◐ releasing" in table(watch)

    gate.opened.set()
    with pytest.raises(ExceptionGroup):
        await task
    assert table(watch).count("✓ released") == 2
    assert watch.verdicts["lock"] == "ValueError: no rows"


async def test_items_that_began_unseen_are_counted_as_they_end():
    @execution(concurrency=2)
    def page() -> Parallelizable[int]:
        yield from range(5)

    async def fetch(page: int, gate: Gate) -> int:
        await gate.wait()
        return page

    def total(fetch: Collect[int]) -> int:
        return sum(fetch)

    task, watch = await start(page, fetch, total, gate=(gate := Gate()))
    assert "page running" in table(watch)

    gate.opened.set()
    await task
    assert "closed: 3 of 3 nodes done" in table(watch)
    assert "5 of 5 items ended" in table(watch)
