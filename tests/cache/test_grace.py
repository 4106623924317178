"""When a node fails, the cached attempts under way get time to finish and be stored."""

import asyncio
import threading

import pytest

from sdax_hamilton import Cache, Driver
from tests.cache.helpers import flow
from tests.flows import until

RACE = """
@contextlib.asynccontextmanager
async def client() -> AsyncIterator[str]:
    try:
        yield "client"
    finally:
        LOG.append("released")

async def _wait(name):
    LOG.append(f"{name} started")
    try:
        await GO.wait()
    except asyncio.CancelledError:
        LOG.append(f"{name} cancelled")
        raise
    LOG.append(f"{name} finished")
    return 1

@cached(ignore=["LOG", "GO"])
@execution(timeout=TIMEOUT)
async def paid(client: str) -> int:
    return await _wait("paid")

async def free(client: str) -> int:
    return await _wait("free")

def after(paid: int) -> int:
    LOG.append("after")
    return paid

async def broken(client: str) -> int:
    await BREAK.wait()
    raise LookupError("broken")
"""


async def racing(timeout=None):
    module = flow(RACE, GO=asyncio.Event(), BREAK=asyncio.Event(), TIMEOUT=timeout)
    run = asyncio.create_task(Driver(module).prepare(["after", "free", "broken"]).execute())
    await until(lambda: len(module.LOG) == 2)
    module.LOG.clear()
    return module, run


async def test_a_cached_attempt_finishes_and_is_stored_before_its_resource_goes():
    module, run = await racing()
    module.BREAK.set()
    await until(lambda: module.LOG)
    module.GO.set()
    with pytest.raises(ExceptionGroup) as raised:
        await run
    assert [type(error) for error in raised.value.exceptions] == [LookupError]
    assert module.LOG == ["free cancelled", "paid finished", "released"]
    assert Cache().summary()["paid"].entries == 1


async def test_the_grace_is_the_attempts_timeout():
    module, run = await racing(timeout=0.3)
    module.BREAK.set()
    with pytest.raises(ExceptionGroup) as raised:
        await run
    assert raised.group_contains(LookupError)
    assert module.LOG[-1] == "released" and "paid cancelled" in module.LOG


async def test_without_a_timeout_the_grace_is_30_seconds(monkeypatch):
    module, run = await racing()
    module.BREAK.set()
    await until(lambda: module.LOG)
    loop = asyncio.get_running_loop()
    clock = loop.time
    for ahead, expected in [(20, []), (31, ["paid cancelled", "released"])]:
        monkeypatch.setattr(loop, "time", lambda ahead=ahead: clock() + ahead)
        await asyncio.wait([run], timeout=10 if expected else 0.02)
        assert module.LOG[1:] == expected
    assert [type(error) for error in run.exception().exceptions] == [LookupError]


@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_cancellation_gives_no_grace_and_ends_one(has_failed):
    module, run = await racing()
    if has_failed:
        module.BREAK.set()
        await until(lambda: module.LOG)
    run.cancel()
    await asyncio.wait([run], timeout=10)
    assert run.cancelled()
    assert sorted(module.LOG) == ["free cancelled", "paid cancelled", "released"]


ITEMS = """
def item() -> Parallelizable[int]:
    yield from range(20)

@cached(ignore=["LOG", "GO"])
@execution(concurrency=4)
async def paid(item: int) -> int:
    LOG.append(item)
    await GO.wait()
    return item

async def broken(item: int) -> int:
    if item == 10:
        raise LookupError
    return item

def both(paid: int, broken: int) -> int:
    return paid

def total(both: Collect[int]) -> int:
    return sum(both)
"""


@pytest.mark.parametrize("ending", ["finish", "cancel"])
async def test_items_in_flight_get_the_grace_and_queued_ones_never_start(ending):
    module, seen = flow(ITEMS, GO=asyncio.Event()), []
    run = asyncio.create_task(Driver(module, observers=[seen.append]).prepare(["total"]).execute())
    await until(lambda: any(type(event).__name__ == "RunStopping" for event in seen))
    module.GO.set() if ending == "finish" else run.cancel()
    await asyncio.wait([run], timeout=10)
    assert run.cancelled() or isinstance(run.exception(), ExceptionGroup)
    assert module.LOG == [0, 1, 2, 3]
    assert [usage.entries for usage in Cache().summary().values()] == [4] * (ending == "finish")


async def test_a_threads_result_is_stored_even_if_the_run_was_cancelled():
    source = """
    @cached(ignore=["LOG", "GO"])
    @execution(executor="thread")
    def paid() -> int:
        LOG.append("started")
        GO.wait()
        return 1
    """
    module = flow(source, GO=threading.Event())
    run = asyncio.create_task(Driver(module).prepare(["paid"]).execute())
    await until(lambda: module.LOG)
    run.cancel()
    await asyncio.sleep(0.01)
    module.GO.set()
    await asyncio.wait([run])
    assert Cache().summary()["paid"].entries == 1
