"""An item or a borrower takes a shared connection no sooner than it can use it."""

import asyncio
import sqlite3

import pytest

from sdax_hamilton import Driver
from tests.flows import build
from tests.model.clock import on_virtual_clock

HEAD = """
import sqlite3
from hamilton.htypes import Collect, Parallelizable
def item() -> Parallelizable[int]: yield from range(3)
async def fetched(item: int) -> int: return await asyncio.sleep(1 if item else 10, item)
@contextlib.contextmanager
def txn(db: sqlite3.Connection, item: int) -> Iterator[sqlite3.Connection]:
    with db: yield db
def _save(connection, value):
    connection.execute("insert into t values (?)", [value])
    return asyncio.get_running_loop().time()
def times(saved: Collect[float]) -> list: return saved
"""
DIRECT = "def saved(txn: sqlite3.Connection, fetched: int) -> float: return _save(txn, fetched)"
THROUGH_A_CURSOR = """
@contextlib.contextmanager
def cursor(txn: sqlite3.Connection) -> Iterator[sqlite3.Cursor]: yield txn.cursor()
def saved(cursor: sqlite3.Cursor, fetched: int) -> float: return _save(cursor, fetched)
"""


@pytest.fixture
def db():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (value)")
    yield connection
    connection.close()


def rows(db):
    assert not db.in_transaction
    return [value for (value,) in db.execute("select * from t")]


def times_of(source, db):
    work = Driver(build(HEAD + source)).execute(["times"], inputs={"db": db})
    return on_virtual_clock(work)["times"]


@pytest.mark.parametrize("writer", [DIRECT, THROUGH_A_CURSOR], ids=["direct", "cursor"])
def test_a_slow_fetch_holds_up_no_other_items_write(db, writer):
    assert times_of(writer, db) == [10, 1, 1]
    assert sorted(rows(db)) == [0, 1, 2]


def test_nor_another_borrowers(db):
    driver = Driver(build(HEAD.replace("def item", "def _item") + DIRECT))

    async def two_requests():
        async with driver.open(["db"], inputs={"db": db}) as shared:
            calls = [driver.execute(["saved"], inputs={"item": n}, within=shared) for n in (0, 1)]
            return await asyncio.gather(*calls)

    assert on_virtual_clock(two_requests()) == [{"saved": 10}, {"saved": 1}]
    assert rows(db) == [1, 0]


def test_a_user_that_needs_no_fetch_does_not_wait_for_one(db):
    source = """
def began(txn: sqlite3.Connection) -> float: return _save(txn, -1)
def saved(txn: sqlite3.Connection, fetched: int, began: float) -> float: return began
"""
    assert times_of(source, db)[0] == 0


@pytest.mark.filterwarnings("ignore:The items of 'item' take turns")
def test_a_read_of_the_connection_stays_inside_the_transaction(db):
    source = """
async def count(db: sqlite3.Connection, item: int) -> int:
    return await asyncio.sleep(1, len(db.execute("select * from t").fetchall()))
async def later(count: int) -> int: return await asyncio.sleep(5, count)
def saved(txn: sqlite3.Connection, later: int) -> float: return _save(txn, later)
"""
    times_of(source, db)
    assert rows(db) == [0, 1, 2]
