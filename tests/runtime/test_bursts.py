"""Thousands of runs that are asked for at once."""

import asyncio
import contextvars
import time

import pytest

from sdax_hamilton import Driver
from sdax_hamilton._runtime import pacing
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


@pytest.fixture
def patient(monkeypatch):
    """On a slow machine, every run would be overdue at once."""
    monkeypatch.setattr(pacing, "_PATIENCE", 1)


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


async def test_quick_ones_end_before_the_last_has_acquired(flow, patient):
    flow.GO_ON.set()
    await asyncio.gather(*burst(flow))
    assert len(flow.LOG) == RUNS > max(flow.HELD_AT_ONCE)


async def test_slow_passes_of_the_loop_hold_no_burst_back(flow):
    calls, passes = burst(flow), 0
    while len(flow.LOG) < RUNS:
        time.sleep(0.05)
        await asyncio.sleep(0)
        passes += 1
    flow.GO_ON.set()
    await asyncio.gather(*calls)
    assert passes < 30


async def test_one_that_is_cancelled_in_the_queue_ends_at_once_and_acquires_nothing(flow, patient):
    flow.GO_ON.set()
    *others, last = burst(flow)
    await asyncio.sleep(0)
    last.cancel()
    with pytest.raises(asyncio.CancelledError):
        await last
    assert len(flow.LOG) < RUNS / 2
    assert await asyncio.gather(*others) == flow.LOG == list(range(RUNS - 1))


def test_the_loop_can_end_in_the_middle_of_a_burst(flow, patient):
    async def leave_early():
        calls = burst(flow)
        await until(lambda: flow.LOG)
        return calls

    assert all(call.cancelled() for call in asyncio.run(leave_early()))
    assert not pacing._queues
    assert 0 < len(flow.LOG) < RUNS
    assert not flow.HELD
