"""What counts toward a timeout, which waits are logged, and early release."""

import asyncio

import pytest

from sdax_hamilton import Driver
from tests.flows import build
from tests.model.clock import on_virtual_clock

HEAD = """
from hamilton.htypes import Collect, Parallelizable
def _now(): return asyncio.get_running_loop().time()
"""


@pytest.mark.parametrize(
    "blocker",
    [
        "def busy(ready: int) -> int: return time.sleep(0.8) or 1",
        "@execution(timeout=9)\ndef busy(ready: int) -> int: return time.sleep(0.8) or 1",
        "def n(ready: int) -> Parallelizable[int]: yield time.sleep(0.8) or 1\n"
        "def busy(n: Collect[int]) -> int: return 1",
    ],
    ids=["node", "node with a policy", "source"],
)
async def test_time_in_inline_calls_does_not_count_toward_other_timeouts(blocker):
    flow = build(f"""{HEAD}
@execution(timeout=0.5)
async def quick() -> int:
    for _ in range(5): await asyncio.sleep(0.002)
    return 1
async def ready() -> int: return 1
{blocker}
""")
    assert await Driver(flow).execute(["quick", "busy"]) == {"quick": 1, "busy": 1}


POOL = """
PLACES = asyncio.Semaphore(2)
def n() -> Parallelizable[int]: yield from range(4)
@execution({policy})
@contextlib.asynccontextmanager
async def reader(n: int) -> AsyncIterator[int]:
    async with PLACES: yield n
async def row(reader: int) -> int: return await asyncio.sleep(1, reader)
@contextlib.asynccontextmanager
async def writer(row: int) -> AsyncIterator[int]:
    async with PLACES: yield row
def saved(writer: int) -> float: return _now()
def times(saved: Collect[float]) -> list: return saved
"""


def test_a_pool_that_has_run_dry_is_logged_with_what_the_waiters_hold(caplog):
    driver = Driver(build(HEAD + POOL.format(policy="")))
    with pytest.raises(TimeoutError):
        on_virtual_clock(asyncio.wait_for(driver.execute(["times"]), 4))
    assert (
        "'writer' is still waiting to be acquired after 2.0 s, while its item holds 'reader'. "
        "So are 1 more." in caplog.text
    )


@pytest.mark.parametrize(
    ("policy", "times"), [("release='early'", [2, 2, 2, 2]), ("concurrency=1", [1, 2, 3, 4])]
)
def test_the_ways_out(policy, times):
    driver = Driver(build(HEAD + POOL.format(policy=policy)))
    assert on_virtual_clock(driver.execute(["times"])) == {"times": times}


def test_waits_for_a_turn_and_for_borrowers_are_logged(caplog):
    driver = Driver(
        build("""
        @execution(exclusive=True)
        @contextlib.contextmanager
        def db() -> Iterator[int]: yield 1
        async def slow(db: int) -> None: await asyncio.sleep(3)
        """)
    )

    async def close_under_two_borrowers():
        async with driver.open(["db"]) as shared:
            runs = [asyncio.create_task(driver.execute(["slow"], within=shared)) for _ in range(2)]
            await asyncio.sleep(0.1)
        await asyncio.gather(*runs)

    on_virtual_clock(close_under_two_borrowers())
    assert "'slow' is still waiting for a turn on 'db' after 2.0 s" in caplog.text
    assert "waiting for 2 borrowers after 2.0 s, while its run holds 'db'" in caplog.text


@pytest.mark.parametrize(("seconds", "is_logged"), [(1.8, False), (2.05, True)])
@pytest.mark.parametrize("after", [0, 0.01, 0.26, 0.49])
def test_a_wait_of_over_two_seconds_is_logged_whenever_it_begins(after, seconds, is_logged, caplog):
    source = f"""
        @contextlib.asynccontextmanager
        async def first() -> AsyncIterator[int]: yield await asyncio.sleep({after}, 1)
        @contextlib.asynccontextmanager
        async def second(first: int) -> AsyncIterator[int]: yield await asyncio.sleep({seconds}, 1)
        def used(second: int) -> int: return second
    """
    on_virtual_clock(Driver(build(source)).execute(["used"]))
    assert ("'second' is still waiting" in caplog.text) is is_logged


def test_a_run_inside_the_block_that_holds_the_only_place_is_refused():
    driver = Driver(
        build("""
        @execution(concurrency=1)
        @contextlib.contextmanager
        def gpu() -> Iterator[str]: yield "gpu"
        def trained(gpu: str) -> int: return 1
        """)
    )

    async def run_in_block():
        async with driver.open(["gpu"]), asyncio.timeout(60):
            await driver.execute(["trained"])

    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="for ever.*Prepare within it")):
        on_virtual_clock(run_in_block())


EARLY = """
def _traced(name):
    try:
        yield [1, 2]
    except Exception:
        LOG.append(f"{name} rolled back")
        raise
    LOG.append(name)
@execution(release="early")
@contextlib.contextmanager
def db() -> Iterator[list]: yield from _traced("db")
@execution(release="early")
@contextlib.contextmanager
def cursor(db: list) -> Iterator[list]: yield from _traced("cursor")
@contextlib.contextmanager
def other() -> Iterator[list]: yield from _traced("other")
def rows(cursor: list, other: list) -> Iterator[int]:
    try: yield from cursor
    finally: LOG.append("rows")
def head(rows: Iterator[int], by: int) -> float: return next(rows) / by
def report(head: float) -> None: LOG.append("report")
"""


async def test_early_resources_go_once_their_nodes_and_streams_have_ended():
    flow = build(EARLY)
    await Driver(flow).execute(["report"], inputs={"by": 1})
    assert flow.LOG == ["rows", "cursor", "db", "report", "other"]


async def test_not_as_a_success_if_one_of_those_failed():
    flow = build(EARLY)
    with pytest.RaisesGroup(ZeroDivisionError):
        await Driver(flow).execute(["report"], inputs={"by": 0})
    assert {"cursor rolled back", "db rolled back"} < set(flow.LOG)


async def test_a_failed_early_release_stops_the_run():
    flow = build(EARLY.replace("    LOG.append(name)", "    1 / (name != 'db')"))
    with pytest.RaisesGroup(ZeroDivisionError):
        await Driver(flow).execute(["report"], inputs={"by": 1})
    assert flow.LOG == ["rows", "other rolled back"]


async def test_a_scope_keeps_one_that_is_an_output_and_lends_what_was_read_from_another():
    flow = build(EARLY)
    driver = Driver(flow)
    async with driver.open(["db", "head"], inputs={"by": 1}) as shared:
        assert flow.LOG == ["rows", "cursor"]
        await driver.execute(["report"], within=shared)
    assert flow.LOG[2] == "report"
