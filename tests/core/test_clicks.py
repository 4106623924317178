"""An abort that comes from another thread, as a click is, while the run's loop is blocked."""

import asyncio
import contextlib
import sqlite3
import threading

import pytest

from sdax_hamilton import Driver, _run_view, events, failure_tree
from tests.flows import build

SHOP = """
import sqlite3
from hamilton.htypes import Collect, Parallelizable

@contextlib.contextmanager
def db() -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(PATH)) as connection, connection:
        yield connection

def insert(db: sqlite3.Connection) -> int:
    return db.execute("insert into t values (1)").rowcount

def clicked(insert: int) -> int:
    click()
    return 1

def after(clicked: int) -> int: return LOG.append("after") or 1

def number() -> Parallelizable[int]: yield from range(3)
@contextlib.contextmanager
def own_db(number: int) -> Iterator[sqlite3.Connection]:
    with db() as connection:
        yield connection
def stored(own_db: sqlite3.Connection) -> int:
    LOG.append("stored")
    return clicked(insert(own_db))
def all_stored(stored: Collect[int]) -> int: return len(stored)

async def nested() -> int:
    return (await driver.prepare(["after"]).execute())["after"]

def nested_sync() -> int: return driver.prepare(["after"]).execute_sync()["after"]

@contextlib.contextmanager
def late(insert: int) -> Iterator[int]:
    yield 1
    click()
def before_late(late: int) -> int: return 1
"""


class Shop:
    def __init__(self, path):
        self.path = path
        self.views, self.answers = [], []
        self.query("create table t (x)")
        self.flow = build(SHOP, PATH=path, click=self.click)
        self.driver = self.flow.driver = Driver(self.flow)

    def click(self):
        """Abort the first run from another thread, and give the loop no chance to hear of it."""
        thread = threading.Thread(target=lambda: self.answers.append(self.views[0].ask("abort")))
        thread.start()
        thread.join()

    def query(self, sql="select count(*) from t"):
        with contextlib.closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(sql).fetchone()


@pytest.fixture(params=["unobserved", "observed"])
def shop(tmp_path, request):
    shop = Shop(tmp_path / "shop.db")

    def watch(view):
        shop.views.append(view)
        if request.param == "observed":
            view.history()

    stop_watching = _run_view.on_new_run(watch)
    yield shop
    stop_watching()


@pytest.mark.parametrize(
    ("output", "log"),
    [
        ("clicked", []),
        ("after", []),
        ("all_stored", ["stored"]),
        ("nested", []),
        ("nested_sync", []),
    ],
)
async def test_no_further_node_starts_and_nothing_commits(shop, output, log):
    with pytest.raises(asyncio.CancelledError, match="aborted"):
        await shop.driver.prepare([output]).execute()
    assert (shop.query(), shop.flow.LOG) == ((0,), log)


def test_it_holds_under_execute_sync(shop):
    with pytest.raises(asyncio.CancelledError):
        shop.driver.prepare(["after"]).execute_sync()
    assert (shop.query(), shop.flow.LOG) == ((0,), [])


async def test_a_block_that_never_awaits_does_not_commit(shop):
    with pytest.raises(asyncio.CancelledError, match="aborted"):
        async with shop.driver.prepare(["insert"]).open():
            shop.click()
    assert shop.query() == (0,)
    assert not asyncio.current_task().cancelling()


@pytest.mark.parametrize("ending", ["aclose", "step"])
async def test_an_ending_that_follows_the_click_does_not_commit(shop, ending):
    scope = await shop.driver.prepare(["insert"]).open()
    shop.click()
    assert shop.views[0].is_aborting
    assert not shop.views[0].can("close")
    await getattr(scope, ending)()
    await asyncio.wrap_future(shop.answers[0])
    assert shop.query() == (0,)
    assert (scope.records["db"].state, scope.records["db"].released_as_success) == (
        "released",
        False,
    )


async def test_a_borrower_stops_with_its_lender(shop):
    scope = await shop.driver.prepare(["db"]).open()
    with pytest.raises(asyncio.CancelledError):
        await shop.driver.prepare(["after"], within=scope).execute()
    await asyncio.wrap_future(shop.answers[0])
    assert (shop.query(), shop.flow.LOG) == ((0,), [])


async def test_a_run_that_did_commit_reports_no_abort(shop):
    assert await shop.driver.prepare(["before_late"]).execute() == {"before_late": 1}
    assert shop.query() == (1,)
    assert not shop.views[0].is_aborting


async def test_records_events_and_trees_tell_how_each_resource_was_released():
    flow = build("""
        @contextlib.contextmanager
        def good() -> Iterator[int]: yield 1
        @contextlib.contextmanager
        def bad() -> Iterator[int]:
            yield 1
            raise OSError
        @contextlib.contextmanager
        def refused(good: int) -> Iterator[int]:
            raise ConnectionError
            yield 1
    """)
    heard = []
    driver = Driver(flow, observers=[heard.append])
    scope = await driver.prepare(["good", "bad"]).open()
    await scope.release("good")
    with pytest.raises(ExceptionGroup) as closing:
        await scope.aclose()
    with pytest.raises(ExceptionGroup) as opening:
        await driver.prepare(["refused"]).open()

    assert [each.released_as_success for each in scope.records.values()] == [
        name == "good" for name in scope.records
    ]
    assert [
        (each.node, each.as_success, each.was_acquired)
        for each in heard
        if isinstance(each, events.ReleaseEnded)
    ] == [
        ("good", True, True),
        ("bad", False, True),
        ("refused", False, False),
        ("good", False, True),
    ]
    assert "✓ Released as a success: good" in repr(failure_tree(closing.value))
    assert repr(failure_tree(opening.value)).endswith(
        "⊘ Released: good (not as a success)\n○ Never acquired: refused"
    )
