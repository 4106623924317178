"""Thousands of runs that are asked for at once."""

import asyncio
import contextvars
import time

import pytest

from sdax_hamilton import Driver
from tests.flows import build, until

RUNS = 2_000
SOURCE = """
    HELD, HELD_AT_ONCE = set(), []
    @contextlib.contextmanager
    def conn(n: int) -> Iterator[int]:
        LOG.append(n)
        HELD.add(n)
        HELD_AT_ONCE.append(len(HELD))
        try:
            yield n
        finally:
            HELD.remove(n)
    async def answer(conn: int) -> int:
        await GO_ON.wait()
        return CALLER.get()
"""


@pytest.fixture
def flow():
    return build(SOURCE, GO_ON=asyncio.Event(), CALLER=contextvars.ContextVar("caller"))


def burst(flow):
    plan = Driver(flow).prepare(["answer"])

    async def call(n):
        flow.CALLER.set(n)
        return (await plan.execute(inputs={"n": n}))["answer"]

    return [asyncio.create_task(call(n)) for n in range(RUNS)]


async def test_all_can_overlap_and_they_start_in_order_in_their_callers_contexts(flow):
    calls = burst(flow)
    await until(lambda: len(flow.LOG) == RUNS)
    flow.GO_ON.set()
    assert await asyncio.gather(*calls) == flow.LOG == list(range(RUNS))
    assert not flow.HELD


async def test_slow_passes_of_the_loop_hold_no_burst_back(flow):
    calls, passes = burst(flow), 0
    while len(flow.LOG) < RUNS:
        time.sleep(0.05)
        await asyncio.sleep(0)
        passes += 1
    flow.GO_ON.set()
    await asyncio.gather(*calls)
    assert passes < 30


async def test_one_that_is_cancelled_as_it_starts_acquires_nothing(flow):
    flow.GO_ON.set()
    *others, last = burst(flow)
    await asyncio.sleep(0)
    last.cancel()
    with pytest.raises(asyncio.CancelledError):
        await last
    assert await asyncio.gather(*others) == flow.LOG == list(range(RUNS - 1))


def test_the_loop_can_end_in_the_middle_of_a_burst(flow):
    async def leave_early():
        calls = burst(flow)
        await until(lambda: flow.LOG)
        return calls

    assert all(call.cancelled() for call in asyncio.run(leave_early()))
    assert flow.LOG
    assert not flow.HELD
