"""`keep_going`: a failure stops only what depends on it."""

import sqlite3
from contextlib import closing

import pytest

from sdax_hamilton import Driver, failure_tree
from tests.flows import build, database


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flow(source):
    return build(f"from hamilton.htypes import Collect, Parallelizable\n{source}")


BRANCHES = database("outside.db")
BRANCHES += """
def bad() -> int:
    raise LookupError("bad")

async def worse() -> int:
    await asyncio.sleep(0.01)
    raise KeyError("worse")

@contextlib.contextmanager
def never_acquired(bad: int) -> Iterator[int]:
    LOG.append("never_acquired")
    yield bad

def never_called(never_acquired: int, worse: int) -> int:
    LOG.append("never_called")
    return 0

async def good(db: sqlite3.Connection) -> int:
    await asyncio.sleep(0.03)
    db.execute("INSERT INTO t VALUES (1)")
    return 1

def better(good: int) -> int:
    return good + 1

def item(count: int) -> Parallelizable[int]:
    yield from range(count)

@contextlib.contextmanager
def receipt(item: int) -> Iterator[int]:
    yield item
    LOG.append(f"committed {item}")

async def inverse(receipt: int) -> float:
    await asyncio.sleep(0.001 * receipt)
    return 1 / (receipt % 3)

def square(item: int) -> int:
    return item * item

def inverses(inverse: Collect[float]) -> list:
    LOG.append("inverses")
    return inverse

def squares(square: Collect[int]) -> list:
    return square
"""


async def failing(module, outputs, **inputs):
    with pytest.raises(ExceptionGroup) as raised:
        await Driver(module).prepare(outputs, keep_going=True).execute(inputs=inputs)
    return failure_tree(raised.value)


async def test_it_finishes_other_branches_and_commits_nothing():
    module = flow(BRANCHES)
    tree = await failing(module, ["never_called", "better"])
    assert [failure.node for failure in tree.failures] == ["bad", "worse"]
    assert tree.results == {"better": 2}
    assert module.LOG == []
    with closing(sqlite3.connect("outside.db")) as db:
        assert db.execute("SELECT * FROM t").fetchall() == []


async def test_it_finishes_other_items_and_each_commits_by_itself():
    module = flow(BRANCHES)
    tree = await failing(module, ["inverses", "squares", "better"], count=5)
    assert sorted((each.node, each.item) for each in tree.failures) == [
        *(("inverse", (0,)), ("inverse", (3,)))
    ]
    assert tree.results == {"squares": [0, 1, 4, 9, 16], "better": 2}
    assert sorted(module.LOG) == ["committed 1", "committed 2", "committed 4"]
    with closing(sqlite3.connect("outside.db")) as db:
        assert db.execute("SELECT * FROM t").fetchall() == []


async def test_it_changes_nothing_when_nothing_fails():
    plan = Driver(flow(BRANCHES)).prepare(["better", "squares"], keep_going=True)
    assert await plan.execute(inputs={"count": 3}) == {"better": 2, "squares": [0, 1, 4]}
    with closing(sqlite3.connect("outside.db")) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [(1,)]


async def test_it_opens_no_scope_after_a_failure():
    module = flow(BRANCHES)
    with pytest.raises(ExceptionGroup):
        await Driver(module).prepare(["db", "bad"], keep_going=True).open()


NESTED = """
def outer() -> Parallelizable[int]:
    yield from range(3)

def inner(outer: int) -> Parallelizable[int]:
    yield outer * 10
    yield outer * 10 + 1
    if outer == 2:
        raise ConnectionError("the source broke")

async def leaf(inner: int) -> int:
    await asyncio.sleep(0.01)
    LOG.append(inner)
    if inner in (0, 11):
        raise KeyError(inner) if inner else LookupError(inner)
    return inner

def row(leaf: Collect[int | KeyError]) -> int:
    LOG.append(f"row of {len(leaf)}")
    return len(leaf)

def table(row: Collect[int]) -> list:
    return row
"""


async def test_nested_fan_outs_with_a_broken_source_and_a_tolerated_error():
    module = flow(NESTED)
    tree = await failing(module, ["table"])
    assert {(each.node, each.item) for each in tree.failures} == {("leaf", (0, 0)), ("inner", (2,))}
    assert sorted(map(str, module.LOG)) == ["0", "1", "10", "11", "20", "21", "row of 2"]
    assert tree.results == {}


@pytest.mark.parametrize("stopper", ["KeyboardInterrupt", "SystemExit"])
async def test_it_still_stops_for_an_interrupt(stopper):
    module = flow(BRANCHES.replace('LookupError("bad")', stopper))
    with pytest.raises(BaseException) as raised:
        await Driver(module).prepare(["bad", "better"], keep_going=True).execute()
    assert raised.typename == stopper
    assert failure_tree(raised.value).results == {}


SHARED = """
def bad() -> int:
    raise LookupError("bad")

def item() -> Parallelizable[int]:
    yield from range(3)

@contextlib.contextmanager
def receipt(item: int) -> Iterator[int]:
    yield item
    if item == 1 and RELEASE_FAILS:
        raise OSError("disk")
    LOG.append(f"committed {item}")

def early(receipt: int) -> int:
    LOG.append(f"early {receipt}")
    return receipt

def late(early: int, bad: int) -> int:
    return early

def earlies(early: Collect[int]) -> list:
    return early

def lates(late: Collect[int]) -> list:
    return late

RELEASE_FAILS = False
"""


async def test_items_do_what_they_can_without_a_shared_value_but_do_not_commit():
    module = flow(SHARED)
    tree = await failing(module, ["lates"])
    assert [failure.node for failure in tree.failures] == ["bad"]
    assert (tree.results, sorted(module.LOG)) == ({}, ["early 0", "early 1", "early 2"])


async def test_a_failed_release_of_one_item_leaves_the_others_and_stops_the_collector():
    module = flow(SHARED)
    module.RELEASE_FAILS = True
    tree = await failing(module, ["earlies"])
    assert [(each.node, each.phase, each.item) for each in tree.failures] == [
        ("receipt", "cleanup", (1,))
    ]
    assert tree.results == {}
    assert {"committed 0", "committed 2"} < set(module.LOG)


async def test_no_collector_gets_a_value_from_an_item_that_a_shared_failure_rolled_back(caplog):
    tree = await failing(flow(SHARED), ["lates", "earlies"])
    assert [failure.node for failure in tree.failures] == ["bad"]
    assert tree.results == {}
    assert "tolerated" not in caplog.text
