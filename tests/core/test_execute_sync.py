"""`execute_sync` where an event loop is running already."""

import asyncio
import contextvars
import sqlite3
from contextlib import closing, nullcontext

import pytest
import uvloop

from sdax_hamilton import Driver, execution


@execution(timeout=30)
async def same(n: int) -> int:
    await asyncio.sleep(0)
    return n


PLAN = Driver(same).prepare(["same"])


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_any_number_of_tasks_may_block_and_no_loop_is_patched(new_loop):
    async def handler(n):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        result = PLAN.execute_sync(inputs={"n": n})["same"]
        assert (asyncio.get_running_loop(), asyncio.current_task()) == (loop, task)
        assert not hasattr(loop, "_nest_patched")
        return result

    async def main():
        return await asyncio.gather(*map(handler, range(300)))

    with asyncio.Runner(loop_factory=new_loop) as runner:
        assert runner.run(main()) == list(range(300))


async def test_nodes_may_block_on_other_plans():
    def inline(n: int) -> int:
        return PLAN.execute_sync(inputs={"n": n})["same"]

    @execution(executor="thread")
    def threaded(n: int) -> int:
        return inline(n)

    async def awaited(n: int) -> int:
        return inline(n)

    plan = Driver(inline, threaded, awaited).prepare(["inline", "threaded", "awaited"])
    expected = dict.fromkeys(plan.outputs, 4)
    assert await plan.execute(inputs={"n": 4}) == plan.execute_sync(inputs={"n": 4}) == expected


async def test_the_run_has_the_callers_thread_and_context():
    name = contextvars.ContextVar("name")

    def answer(db: sqlite3.Connection) -> tuple:
        return db.execute("SELECT 42, ?", [name.get()]).fetchone()

    name.set("mine")
    with closing(sqlite3.connect(":memory:")) as db:
        result = Driver(answer).prepare(["answer"]).execute_sync(inputs={"db": db})
    assert result == {"answer": (42, "mine")}


async def test_a_plan_that_borrows_from_the_blocked_loop_is_refused():
    def twice(same: int) -> int:
        return 2 * same

    async with PLAN.open(inputs={"n": 2}) as shared:
        plan = Driver(same, twice).prepare(["twice"], within=shared)
        with pytest.raises(RuntimeError, match=r"borrows 'same'.*would block.*await plan"):
            plan.execute_sync()
        assert await plan.execute() == {"twice": 4}


@pytest.mark.parametrize("others", [1, 2, 3])
async def test_a_call_is_refused_only_if_the_blocked_loop_has_all_its_places(others):
    started, go = asyncio.Event(), asyncio.Event()

    @execution(concurrency=2)
    async def call(waits: bool) -> bool:
        if waits:
            started.set()
            await go.wait()
        return waits

    plan = Driver(call).prepare(["call"], errors="first")
    runs = [asyncio.create_task(plan.execute(inputs={"waits": True})) for _ in range(others)]
    await started.wait()
    refused = pytest.raises(RuntimeError, match=r"wait for ever.*await plan")
    with refused if others >= 2 else nullcontext():
        assert plan.execute_sync(inputs={"waits": False}) == {"call": False}
    go.set()
    await asyncio.gather(*runs)
    assert plan.execute_sync(inputs={"waits": False}) == {"call": False}
