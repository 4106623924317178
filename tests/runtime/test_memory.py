import asyncio
import contextlib
import gc
import logging
import weakref

import pytest

from sdax_hamilton import Driver
from sdax_hamilton._runtime.run import live
from tests.flows import build, plan_of

BLOBS = """
    import weakref
    class Blob: pass
    def _blob():
        LOG.append(weakref.ref(blob := Blob()))
        return blob
    def _alive(): return sum(ref() is not None for ref in LOG)
"""


@pytest.fixture
def collector_off():
    gc.collect()
    gc.disable()
    # pytest keeps each log record, and with it the exception.
    logging.disable()
    yield
    logging.disable(logging.NOTSET)
    gc.enable()


@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize("observers", [[], [lambda event: None]])
async def test_a_value_is_dropped_after_its_last_consumer(collector_off, prefix, observers):
    source = f"""
    {prefix}def scan() -> Blob: return _blob()
    {prefix}def pages(scan: Blob) -> Blob: return _blob()
    {prefix}def words(scan: Blob) -> int: return 1
    {prefix}def index(pages: Blob, words: int) -> int: return 1
    {prefix}def alive(index: int) -> int: return _alive()
    """
    plan = Driver(build(BLOBS + source), observers=observers).prepare(["alive"])
    assert await plan.execute() == {"alive": 0}


async def test_an_items_values_are_dropped_as_it_ends(collector_off):
    source = """
    from hamilton.htypes import Collect, Parallelizable
    @execution(concurrency=5)
    def page() -> Parallelizable[Blob]:
        for _ in range(200): yield _blob()
    async def alive(page: Blob) -> int: return _alive()
    def most(alive: Collect[int]) -> int: return max(alive)
    """
    assert (await plan_of(BLOBS + source, ["most"])[1].execute())["most"] <= 5


RESOURCES = """
    def conn() -> Blob: return _blob()
    @shutdown(of=conn)
    async def close(acquired: Acquisition[Blob]) -> None: {release}
    @contextlib.asynccontextmanager
    async def txn(conn: Blob) -> AsyncIterator[Blob]: yield _blob()
    @contextlib.contextmanager
    def cursor(txn: Blob) -> Iterator[Blob]: yield _blob()
    async def bystander(cursor: Blob) -> int:
        await asyncio.sleep(0)
        return 1
    {job}
"""
FAILS = "def job(cursor: Blob) -> int: raise ValueError"
FINE = "def job(cursor: Blob) -> int: return 1"
HANGS = "async def job(cursor: Blob) -> int: await asyncio.Event().wait()"
FAN_OUT = """from hamilton.htypes import Collect, Parallelizable
    def n(cursor: Blob) -> Parallelizable[Blob]: yield from (_blob(), _blob())
    @contextlib.contextmanager
    def lease(n: Blob) -> Iterator[Blob]: yield _blob()
    def each(lease: Blob) -> int: raise ValueError
    def job(each: Collect[{}]) -> int: return 1"""

NESTED = """from hamilton.htypes import Collect, Parallelizable
    def n(cursor: Blob) -> Parallelizable[Blob]: yield _blob()
    def m(n: Blob) -> Parallelizable[int]: yield 1
    def each(m: int) -> int: raise ValueError
    def inner(each: Collect[int]) -> int: return 1
    def job(inner: Collect[int | ValueError]) -> int: return 1"""
LIGHT_ITEMS = """from hamilton.htypes import Collect, Parallelizable
    {}def n(cursor: Blob) -> Parallelizable[Blob]:
        for _ in range(100): yield _blob()
        {}
    async def each(n: Blob) -> Blob: return n
    def job(each: Collect[Blob]) -> int: return 1"""


async def execute(plan):
    await plan.execute()


async def cancel(plan):
    async def expire_once_it_hangs():
        for _ in range(100):
            await asyncio.sleep(0)
        deadline.reschedule(0)

    async with asyncio.TaskGroup() as group:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                group.create_task(expire_once_it_hangs())
                await plan.execute()


async def fail_in_body(plan):
    async with plan.open() as values:
        raise ValueError(len(values))


async def abort(plan):
    await (await plan.open()).abort()


@pytest.mark.parametrize("errors", ["group", "first"])
@pytest.mark.parametrize("observers", [[], [lambda event: None]], ids=["alone", "observed"])
@pytest.mark.parametrize(
    ("job", "release", "use"),
    [
        (FINE, "pass", execute),
        (FAILS, "pass", execute),
        ("async " + FAILS, "pass", execute),
        ("def job(cursor: Blob) -> int: return None", "pass", execute),
        (FINE, "raise OSError", execute),
        (f"@execution(timeout=0.001, retries=1, initial_delay=0)\n    {HANGS}", "pass", execute),
        (f"@execution(executor='thread')\n    {FAILS}", "pass", execute),
        (
            "@execution(retries=1, initial_delay=0)\n    @contextlib.contextmanager\n"
            "    def lease(cursor: Blob) -> Iterator[int]: raise ConnectionError; yield\n"
            "    def job(lease: int) -> int: return 1",
            "pass",
            execute,
        ),
        (FAN_OUT.format("int"), "pass", execute),
        (FAN_OUT.format("int | ValueError"), "pass", execute),
        (HANGS, "pass", cancel),
        (FINE, "pass", fail_in_body),
        (FINE, "pass", abort),
        (NESTED, "pass", execute),
        (LIGHT_ITEMS.format("", "pass"), "pass", execute),
        (LIGHT_ITEMS.format("", "raise ValueError"), "pass", execute),
        (LIGHT_ITEMS.format("", "yield 'misfit'"), "pass", execute),
        (LIGHT_ITEMS.format("async ", "pass"), "pass", execute),
        (LIGHT_ITEMS.format("async ", "raise ValueError"), "pass", execute),
    ],
    ids=range(19),
)
async def test_an_ended_run_needs_no_collector(
    collector_off, monkeypatch, job, release, use, observers, errors
):
    module = build(BLOBS + RESOURCES.format(job=job, release=release))
    plan = Driver(module, observers=observers).prepare(["job", "bystander"], errors=errors)
    runs = []
    monkeypatch.setattr(live, "watchers", [lambda run: runs.append(weakref.ref(run))])
    with contextlib.suppress(Exception):
        await use(plan)
    for _ in range(100):
        if module._alive() or runs[0]():
            await asyncio.sleep(0.002)
    assert len(module.LOG) >= 3
    assert (module._alive(), runs[0]()) == (0, None)
