"""Items that cannot wait do not overlap, and nested ones share one budget."""

import textwrap
import warnings

import pytest

from sdax_hamilton import Driver
from tests.flows import build
from tests.model.clock import on_virtual_clock

HEAD = """
import io, os, pathlib, tarfile
from hamilton.htypes import Collect, Parallelizable
BLOCK = contextlib.nullcontext()
def _guarded():
    with BLOCK:
        yield from range(2)
def _indirect(): yield from _guarded()
def _plain(): yield from range(2)
"""
SLOW = """
async def end(n: int) -> float:
    await asyncio.sleep(1)
    return asyncio.get_running_loop().time()
def last(end: Collect[float]) -> float: return max(end)
"""


def source(body, head="def"):
    return f"{head} n() -> Parallelizable[int]:\n{textwrap.indent(body, '    ')}"


def test_sync_items_run_as_a_for_loop_would():
    flow = build(f"""{HEAD}
@execution(concurrency=9)
def n() -> Parallelizable[int]:
    for n in range(2):
        LOG.append("next")
        yield n
@contextlib.contextmanager
def lock(n: int) -> Iterator[int]:
    LOG.append("lock")
    yield n
    LOG.append("unlock")
def every(n: Collect[int], done: Collect[int]) -> list: return n
def done(lock: int) -> int: return lock
""")
    assert Driver(flow).execute_sync(["every"]) == {"every": [0, 1]}
    assert flow.LOG == ["next", "lock", "unlock"] * 2


@pytest.mark.parametrize(
    ("text", "is_guarded"),
    [
        (source("with BLOCK:\n yield from range(2)"), True),
        (source("for n in range(2):\n with BLOCK:\n  yield n"), True),
        (source("try:\n yield from range(2)\nfinally:\n LOG.clear()"), True),
        (source("try:\n yield 1\n yield 2\nexcept OSError:\n pass\nfinally:\n LOG.clear()"), True),
        (source("with BLOCK, open(os.devnull):\n yield from range(2)"), True),
        (source("with open(os.devnull), BLOCK:\n yield from range(2)"), True),
        (source("with tarfile.open(fileobj=io.BytesIO(), mode='w'):\n yield from range(2)"), True),
        (source("async with BLOCK:\n yield 1\n yield 2", "async def"), True),
        (source("with BLOCK:\n yield from range(2)", "@execution(concurrency=2)\ndef"), False),
        (source("yield from _indirect()"), True),
        (source("return _guarded()"), True),
        (source("yield from _plain()"), False),
        (source("with BLOCK:\n pass\nyield from range(2)"), False),
        (
            source("async with BLOCK:\n await asyncio.sleep(0)\nyield 1\nyield 2", "async def"),
            False,
        ),
        (
            source("try:\n yield from range(2)\nexcept (OSError, io.UnsupportedOperation):\n pass"),
            False,
        ),
        (source("try:\n yield from range(2)\nexcept:\n raise"), False),
        (source("with open(os.devnull, encoding='ascii') as f:\n yield from range(2)"), False),
        (source("with pathlib.Path(os.devnull).open():\n yield from range(2)"), False),
        (
            "from pathlib import Path\n"
            + source("with Path(os.devnull).open():\n yield from range(2)"),
            False,
        ),
    ],
)
def test_a_source_that_yields_inside_a_block_waits_for_each_item(text, is_guarded):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        plan = Driver(build(HEAD + text + SLOW)).prepare(["last"])
    assert ["make that block a resource" in str(each.message) for each in warned] == [
        True
    ] * is_guarded
    assert on_virtual_clock(plan.execute()) == {"last": 2 if is_guarded else 1}


@pytest.mark.filterwarnings("ignore:The items of")
@pytest.mark.parametrize("prefix", ["", "async "])
@pytest.mark.parametrize("keep_going", [False, True])
def test_the_failure_is_raised_at_that_yield(prefix, keep_going):
    flow = build(f"""{HEAD}
@contextlib.contextmanager
def _claimed(job):
    try:
        yield
    except ZeroDivisionError:
        LOG.append((job, "kept"))
        raise
    LOG.append((job, "done"))
{prefix}def job() -> Parallelizable[int]:
    for job in (1, 0, 2):
        with _claimed(job):
            yield job
{prefix}def worked(job: int) -> float: return 1 / job
def count(worked: Collect[float]) -> int: return 0
""")
    with pytest.RaisesGroup(ZeroDivisionError):
        Driver(flow).execute_sync(["count"], keep_going=keep_going)
    assert flow.LOG == [(1, "done"), (0, "kept")]


@pytest.mark.parametrize(("outer", "inner"), [(100, 5), (3, 200), (1, 100)])
def test_nested_fan_outs_share_one_budget_and_use_it(outer, inner):
    flow = build(f"""{HEAD}
AT_WORK = [0]
def a() -> Parallelizable[int]: yield from range({outer})
def b(a: int) -> Parallelizable[int]: yield from range({inner})
async def leaf(b: int) -> int:
    AT_WORK[0] += 1
    LOG.append(AT_WORK[0])
    await asyncio.sleep(1)
    AT_WORK[0] -= 1
    return 1
def part(leaf: Collect[int]) -> int: return sum(leaf)
def total(part: Collect[int]) -> int: return sum(part)
""")
    assert on_virtual_clock(Driver(flow).execute(["total"])) == {"total": outer * inner}
    assert max(flow.LOG) == 64


async def test_a_shared_value_is_checked_once_for_all_the_items():
    checks = []

    class Counting(type):
        def __instancecheck__(cls, value):
            return not checks.append(value)

    flow = build(
        f"""{HEAD}
def table() -> object: return "large"
def n() -> Parallelizable[int]: yield from range(50)
def found(table: Table, n: int) -> int: return n
def count(found: Collect[int]) -> int: return len(found)
""",
        Table=Counting("Table", (), {}),
    )
    assert await Driver(flow).execute(["count"]) == {"count": 50}
    assert checks.count("large") == 1


async def test_an_items_node_can_use_a_timeout_of_its_own():
    flow = build(f"""{HEAD}
def n() -> Parallelizable[int]: yield 1
async def gave_up(n: int) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0):
            await asyncio.sleep(9)
    return True
def every(gave_up: Collect[bool]) -> list: return gave_up
""")
    assert await Driver(flow).execute(["every"]) == {"every": [True]}


def test_an_item_that_is_an_iterator_is_read_once():
    flow = build(f"""{HEAD}
from collections.abc import Iterable
def numbers() -> Parallelizable[Iterable[int]]: yield iter(range(4))
def low(numbers: Iterable[int]) -> int: return min(numbers, default=0)
def spread(numbers: Iterable[int], low: int) -> int: return max(numbers, default=0) - low
def every(spread: Collect[int]) -> list: return spread
""")
    with pytest.RaisesGroup(pytest.RaisesExc(ValueError, match="read only once")):
        Driver(flow).execute_sync(["every"])


@pytest.mark.parametrize("policy", ["", "concurrency=1"])
def test_the_groups_of_groupby_are_items_only_one_at_a_time(policy):
    flow = build(f"""{HEAD}
import itertools
@execution({policy})
def group() -> Parallelizable[tuple]: yield from itertools.groupby("aab")
async def size(group: tuple) -> int: return len(list(group[1]))
def every(size: Collect[int]) -> list: return size
""")
    if policy:
        assert Driver(flow).execute_sync(["every"]) == {"every": [2, 1]}
    else:
        with pytest.RaisesGroup(pytest.RaisesExc(ValueError, match=r"list\(group\)")):
            Driver(flow).execute_sync(["every"])
