"""Calls take turns on a connection, and half-done work is never committed."""

import asyncio
import contextlib
import shutil
import sqlite3
import sys

import pytest

from sdax_hamilton import Driver, execution, failure_tree
from tests.flows import build
from tests.model.clock import on_virtual_clock

pytestmark = pytest.mark.filterwarnings("ignore:The items of .* take turns")

SESSIONS = """
from hamilton.htypes import Collect, Parallelizable
class Session:
    def commit(self): ...
    def rollback(self): ...
async def _work():
    await asyncio.sleep(1)
    return asyncio.get_running_loop().time()
@contextlib.contextmanager
def db() -> Iterator[Session]: yield Session()
@contextlib.contextmanager
def other() -> Iterator[Session]: yield Session()
@contextlib.contextmanager
def txn(db: Session, n: int) -> Iterator[object]: yield db
@contextlib.contextmanager
def other_txn(other: Session, n: int) -> Iterator[object]: yield other
async def query(db: Session) -> float: return await _work()
async def in_txn(txn: object) -> float: return await _work()
"""


def ends(source, outputs, **inputs):
    work = Driver(build(SESSIONS + source)).execute(outputs, inputs=inputs)
    return list(on_virtual_clock(work).values())


@pytest.mark.parametrize(
    ("policy", "declared", "expected"),
    [
        ("", "Session", [1, 2]),
        ("", "Session | None", [1, 2]),
        ("", "object", [1, 1]),
        ("exclusive=True", "object", [1, 2]),
        ("exclusive=False", "Session", [1, 1]),
    ],
)
def test_the_declared_class_decides_unless_the_policy_does(policy, declared, expected):
    source = f"""
@execution({policy})
@contextlib.contextmanager
def shared() -> Iterator[{declared}]: yield Session()
@execution(timeout=1.5)
async def a(shared: object) -> float: return await _work()
@execution(timeout=1.5)
async def b(shared: object) -> float: return await _work()
"""
    assert ends(source, ["a", "b"]) == expected


def test_an_input_and_what_is_made_from_it_share_a_turn_and_hold_up_nothing_else():
    flow = build(SESSIONS + "async def free() -> float: return await _work()")
    driver = Driver(flow.txn, flow.query, flow.in_txn, flow.free)
    work = driver.execute(["query", "in_txn", "free"], inputs={"db": flow.Session(), "n": 0})
    result = on_virtual_clock(work)
    assert (result.pop("free"), sorted(result.values())) == (1, [1, 2])


def test_an_item_has_all_its_connections_alone_from_its_first_transaction_to_its_last():
    source = """
def n() -> Parallelizable[int]: yield from range(3)
async def late(n: int) -> int: return await asyncio.sleep(3 - n, n)
@contextlib.contextmanager
def second(other: Session, late: int) -> Iterator[object]: yield other
async def both(txn: object, second: object) -> float: return await _work()
def every(both: Collect[float]) -> list: return both
"""
    assert ends(source, ["every"]) == [[4, 5, 6]]


@pytest.mark.parametrize(
    "reader",
    [
        """
from collections.abc import AsyncIterable
async def _rows(): yield await _work()
def rows(db: Session) -> AsyncIterable[float]: return _rows()
async def read(rows: AsyncIterable[float]) -> float: return await anext(rows)
""",
        """
def part() -> Parallelizable[int]: yield 1
async def rows(db: Session, part: int) -> AsyncIterator[float]: yield await _work()
async def read(rows: Collect[AsyncIterator[float]]) -> float: return await anext(rows[0])
""",
    ],
    ids=["declared as iterable", "collected"],
)
def test_a_stream_is_read_in_a_turn(reader):
    later = "async def pause() -> None: await asyncio.sleep(0.5)\n"
    later += "async def late(db: Session, pause: None) -> float: return await _work()"
    assert ends(reader + later, ["read", "late"]) == [1, 2]


def test_prepare_warns_of_the_lost_overlap():
    source = """
def n() -> Parallelizable[int]: yield 1
def every(in_txn: Collect[float]) -> list: return in_txn
"""
    with pytest.warns(UserWarning, match=r"'n' take turns at 'in_txn'.*'db'.*pool"):
        Driver(build(SESSIONS + source)).prepare(["every"])


@pytest.mark.parametrize("argument", ["exclusive=True", "release='early'"])
def test_only_a_resource_can_be_exclusive_or_early(argument):
    with pytest.raises(ValueError, match=r"'f' has .*=, but is no resource"):
        Driver(build(f"@execution({argument})\ndef f() -> int: ...")).prepare(["f"])


@pytest.mark.parametrize("argument", ["exclusive", "read_only", "release"])
def test_a_bad_value_is_refused_at_decoration(argument):
    with pytest.raises(ValueError, match=f"{argument} must be"):
        execution(**{argument: "soon"})


class TestWaitsThatCannotEnd:
    @pytest.fixture
    async def within(self):
        source = """
async def nested(db: Session, plan: object) -> dict: return await plan.execute()
async def met(n: int, ready: asyncio.Barrier) -> int: return await ready.wait()
async def a_then_b(txn: object, met: int, other: Session) -> int: return 1
async def b_then_a(other_txn: object, met: int, db: Session) -> int: return 1
"""
        driver = Driver(build(SESSIONS + source))
        async with driver.open(["db", "other"]) as shared:
            yield lambda output: driver.prepare([output], within=shared)

    def endless(self, words):
        return pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match=f"for ever.*'db'.*{words}"))

    async def test_behind_a_scope_left_open(self, within):
        await within("txn").open(inputs={"n": 1})
        with self.endless("left open"):
            await within("query").execute()

    async def test_inside_the_block_that_has_the_connection(self, within):
        async with within("txn").open(inputs={"n": 1}):
            with self.endless("waiting for each other"):
                await within("query").execute()

    async def test_inside_the_node_that_is_using_it(self, within):
        with self.endless("'nested' is using it"):
            await within("nested").execute(inputs={"plan": within("query")})

    async def test_two_runs_that_each_have_what_the_other_needs(self, within):
        inputs = {"n": 1, "ready": asyncio.Barrier(2)}
        runs = (within(name).execute(inputs=inputs) for name in ("a_then_b", "b_then_a"))
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
        assert sorted(type(each).__name__ for each in outcomes) == ["ExceptionGroup", "dict"]


STORE = """
import sqlite3
from hamilton.htypes import Collect, Parallelizable
@contextlib.contextmanager
def db(path: str) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        yield connection
def _insert(db, n): db.execute("insert into t values (?)", [n])
def n() -> Parallelizable[int]: yield from range(4)
"""


@pytest.fixture
def path(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as db:
        db.execute("create table t (n)")
    return str(tmp_path / "a.db")


def rows(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return sorted(n for (n,) in db.execute("select n from t"))


def run(source, outputs, path, **options):
    return Driver(build(STORE + source)).execute_sync(outputs, inputs={"path": path}, **options)


@pytest.mark.parametrize("prefix", ["", "async "])
def test_with_db_around_each_item_keeps_the_others(path, prefix):
    source = f"""
@contextlib.contextmanager
def txn(db: sqlite3.Connection, n: int) -> Iterator[sqlite3.Connection]:
    with db: yield db
{prefix}def saved(txn: sqlite3.Connection, n: int) -> int:
    _insert(txn, n)
    return n + 0 // (n - 2)
def good(saved: Collect[int | ZeroDivisionError]) -> list:
    return [n for n in saved if type(n) is int]
"""
    assert run(source, ["good"], path)["good"] == rows(path) == [0, 1, 3]


@pytest.mark.parametrize(("writes_at", "fails_at"), [(0, 0.01), (0.01, 0)])
def test_an_item_that_fails_in_another_branch_than_it_wrote_in(path, writes_at, fails_at):
    source = f"""
async def pause(n: int) -> None: await asyncio.sleep({writes_at})
def saved(db: sqlite3.Connection, n: int, pause: None) -> None: _insert(db, n)
async def checked(n: int) -> int: return await asyncio.sleep({fails_at}, 1) // (n - 2)
def count(saved: Collect[None], checked: Collect[int | ZeroDivisionError]) -> int: return 0
"""
    with pytest.raises(ExceptionGroup) as caught:
        run(source, ["count"], path)
    assert caught.group_contains(Exception, match="'saved' wrote to 'db'")
    assert "savepoint of its own" in str(failure_tree(caught.value))
    assert rows(path) == []


HEADER = "def header(db: sqlite3.Connection) -> None: _insert(db, 9); {}\n"
ROLLS_BACK = {
    "resource": """
@contextlib.contextmanager
def txn(db: sqlite3.Connection, n: int, header: None) -> Iterator[sqlite3.Connection]:
    with db: yield db
def saved(txn: sqlite3.Connection, n: int) -> int: return _insert(txn, n) or 1 // n
""",
    "node": """
def saved(db: sqlite3.Connection, n: int, header: None) -> int:
    with db: return _insert(db, n) or 1 // n
""",
}
COUNT = "def count(saved: Collect[int | ZeroDivisionError]) -> int: return len(saved)\n"


@pytest.mark.parametrize("where", ROLLS_BACK)
def test_an_items_rollback_never_loses_earlier_writes_unnoticed(path, where):
    with pytest.raises(ExceptionGroup) as caught:
        run(HEADER.format("") + ROLLS_BACK[where] + COUNT, ["count"], path)
    assert caught.group_contains(RuntimeError, match="rolled back what 'header' had written")
    assert rows(path) == []
    run(HEADER.format("db.commit()") + ROLLS_BACK[where] + COUNT, ["count"], path)
    assert rows(path) == [1, 2, 3, 9]


@pytest.mark.parametrize("where", ROLLS_BACK)
@pytest.mark.parametrize("lent", [["db"], ["db", "header"]])
async def test_nor_does_a_borrowers(path, where, lent):
    flow = build(STORE.replace("def n()", "def _n()") + HEADER.format("") + ROLLS_BACK[where])
    driver = Driver(flow)
    scope = await driver.open(lent, inputs={"path": path})
    if "header" not in lent:
        await driver.prepare(["header"], within=scope).execute()
    plan = driver.prepare(["saved"], within=scope, override_nodes=["header"])
    with pytest.RaisesGroup(ZeroDivisionError):
        await plan.execute(inputs={"n": 0}, overrides={"header": None})
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="may have rolled back")):
        await scope.aclose()


@pytest.mark.parametrize("fails_in", ["checked", "saved"])
def test_work_that_another_item_committed_is_still_half_done(path, fails_in):
    source = f"""
def first(db: sqlite3.Connection, n: int) -> None: _insert(db, n)
async def checked(first: None, n: int) -> int:
    while not n and len(LOG) < 3: await asyncio.sleep(0)
    return 1 // n if {fails_in == "checked"} else n
def second(db: sqlite3.Connection, n: int, checked: int) -> None:
    _insert(db, n)
    LOG.append(db.commit())
def saved(second: None, n: int) -> int: return 1 // n
"""
    if fails_in == "saved":
        assert run(source + COUNT, ["count"], path) == {"count": 4}
    else:
        with pytest.RaisesGroup(pytest.RaisesExc(ZeroDivisionError, match="may have committed")):
            run(source + COUNT, ["count"], path)


@pytest.mark.parametrize(
    "store",
    [
        """
class Store:
    def __init__(self, conn): self.handle = conn
def store(db: sqlite3.Connection) -> Store: return Store(db)
""",
        """
import dataclasses
@dataclasses.dataclass
class Store:
    handle: "sqlite3.Connection"
def store(db: sqlite3.Connection) -> Store: return Store(db)
""",
        """
class Store(sqlite3.Connection):
    handle = property(lambda self: self)
@contextlib.contextmanager
def store(db: sqlite3.Connection, path: str) -> Iterator[Store]:
    with contextlib.closing(sqlite3.connect(path, factory=Store)) as second, second:
        yield second
""",
    ],
    ids=["plain wrapper", "dataclass", "second connection"],
)
def test_half_done_work_is_seen_through_what_was_made_from_a_connection(path, store):
    saved = "def saved(store: Store, n: int) -> int: return _insert(store.handle, n) or 1 // n\n"
    with pytest.RaisesGroup(pytest.RaisesExc(ZeroDivisionError, match="half-done work")):
        run(store + saved + COUNT, ["count"], path)
    assert rows(path) == []


def test_a_statement_that_outlives_its_timeout_is_not_committed(path):
    source = """
import aiosqlite, threading
@contextlib.asynccontextmanager
async def slow_db(path: str) -> AsyncIterator[aiosqlite.Connection]:
    async with aiosqlite.connect(path) as connection:
        yield connection
        await connection.commit()
async def saved(slow_db: aiosqlite.Connection, n: int) -> None:
    loop, resume, deadline = asyncio.get_running_loop(), threading.Event(), asyncio.timeout(None)
    def stall():
        loop.call_soon_threadsafe(deadline.reschedule, 0)
        return resume.wait()
    await slow_db.create_function("stall", 0, stall)
    try:
        async with deadline: await slow_db.execute("insert into t values (stall())")
    finally:
        loop.call_soon(resume.set)
def count(saved: Collect[None | TimeoutError]) -> int: return len(saved)
"""
    with pytest.raises(ExceptionGroup) as caught:
        run(source, ["count"], path)
    assert caught.group_contains(TimeoutError, match="half-done work")
    assert rows(path) == []


def test_a_failed_item_that_changed_nothing_is_tolerated(path):
    source = """
def saved(db: sqlite3.Connection, n: int) -> None: _insert(db, 6 // (n - 2))
def count(saved: Collect[None | ZeroDivisionError]) -> int: return len(saved)
"""
    assert (run(source, ["count"], path), rows(path)) == ({"count": 4}, [-6, -3, 6])


def test_keep_going_lets_no_later_item_commit_half_done_work(path):
    source = """
def saved(db: sqlite3.Connection, n: int) -> None:
    _insert(db, n)
    1 / n
    db.commit()
def count(saved: Collect[None]) -> int: return 0
"""
    with pytest.raises(ExceptionGroup):
        run(source, ["count"], path, keep_going=True)
    assert rows(path) == []


def test_no_collector_gets_what_its_item_rolled_back(path):
    source = """
@contextlib.contextmanager
def txn(db: sqlite3.Connection, n: int) -> Iterator[sqlite3.Connection]:
    with db: yield db
def saved(txn: sqlite3.Connection, n: int) -> int: return _insert(txn, n) or n
def thumbnail(n: int) -> float: return 1 / (n - 2)
def ids(saved: Collect[int | ZeroDivisionError]) -> list:
    return [n for n in saved if type(n) is int]
def strict_ids(saved: Collect[int]) -> list: return saved
def pictures(thumbnail: Collect[float | ZeroDivisionError]) -> int: return len(thumbnail)
"""
    assert run(source, ["ids", "pictures"], path)["ids"] == rows(path) == [0, 1, 3]
    with pytest.RaisesGroup(ZeroDivisionError):
        run(source, ["strict_ids", "pictures"], path)


async def test_a_lender_is_spoiled_only_until_its_transaction_ends(path):
    source = "def saved(db: sqlite3.Connection, m: int) -> float: return _insert(db, m) or 1 / m"
    driver = Driver(build(STORE + source))
    async with driver.open(["db"], inputs={"path": path}) as shared:
        plan = driver.prepare(["saved"], within=shared)
        with pytest.RaisesGroup(ZeroDivisionError):
            await plan.execute(inputs={"m": 0})
        shared["db"].rollback()
        await plan.execute(inputs={"m": 1})
    assert rows(path) == [1]


async def test_a_step_does_not_commit_a_spoiled_connection(path):
    source = "def saved(db: sqlite3.Connection) -> float: return _insert(db, 0) or 1 / 0"
    driver = Driver(build(STORE + source))
    scope = await driver.open(["db"], inputs={"path": path})
    with pytest.RaisesGroup(ZeroDivisionError):
        await driver.execute(["saved"], within=scope)
    with pytest.RaisesGroup(RuntimeError):
        await scope.step()
    assert (scope.closed, rows(path)) == (True, [])


@pytest.mark.parametrize("commit", ["pass", "raise OSError"])
def test_a_job_is_acknowledged_only_after_the_commit(commit):
    source = f"""
@contextlib.contextmanager
def job() -> Iterator[int]:
    yield 1
    LOG.append("acknowledged")
@contextlib.asynccontextmanager
async def slow_db() -> AsyncIterator[Session]:
    yield Session()
    await asyncio.sleep(1)
    {commit}
    LOG.append("committed")
def stored(slow_db: Session, job: int) -> None: ...
"""
    flow = build(SESSIONS + source)
    with contextlib.suppress(ExceptionGroup):
        on_virtual_clock(Driver(flow).execute(["stored"]))
    assert (["committed", "acknowledged"] if commit == "pass" else []) == flow.LOG


def test_threaded_calls_run_on_the_thread_of_their_connection(path):
    source = """
@execution(executor="thread")
@contextlib.contextmanager
def own(path: str) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        yield connection
@execution(executor="thread")
def m(own: sqlite3.Connection) -> Parallelizable[int]:
    for (m,) in own.execute("select 1 union select 2"): yield m
@execution(executor="thread")
@contextlib.contextmanager
def cursor(own: sqlite3.Connection, m: int) -> Iterator[sqlite3.Cursor]:
    with contextlib.closing(own.cursor()) as cursor: yield cursor
@execution(executor="thread")
def saved(cursor: sqlite3.Cursor, m: int) -> None: _insert(cursor, m)
def count(saved: Collect[None]) -> int: return len(saved)
"""
    assert (run(source, ["count"], path), rows(path)) == ({"count": 2}, [1, 2])


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_playwrights_sync_api_works_as_a_threaded_resource():
    flow = build("""
        import shutil
        from playwright.sync_api import Page, sync_playwright
        @execution(executor="thread", exclusive=True)
        @contextlib.contextmanager
        def page() -> Iterator[Page]:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                yield browser.new_page()
        @execution(executor="thread")
        def answer(page: Page) -> int: return page.evaluate("6 * 7")
    """)
    assert Driver(flow).execute_sync(["answer"]) == {"answer": 42}


def test_a_threaded_shutdown_that_succeeds_late_is_not_repeated(caplog):
    flow = build("""
        @execution(executor="thread")
        def lease() -> int: return 1
        @shutdown(of=lease, timeout=0.001, retries=2, initial_delay=0)
        def commit(acquired: Acquisition[int]) -> None: LOG.append(time.sleep(0.02))
        def used(lease: int) -> int: return lease
    """)
    assert (Driver(flow).execute_sync(["used"]), flow.LOG) == ({"used": 1}, [None])
    assert "past its timeout" in caplog.text


UNDONE_OR_NOT = """
from contextlib import closing, contextmanager
def begun(db: sqlite3.Connection) -> None: db.execute("begin")
def saved(own: Own, n: int) -> int: return _insert(own, n) or 1 // (n - 2)
"""
NO_SAVEPOINT = {
    "cursor": """
Own = sqlite3.Cursor
@contextmanager
def own(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]:
    "No savepoint here."
    with closing(db.cursor()) as cursor: yield cursor
""",
    "cursor with a shutdown": """
Own = sqlite3.Cursor
def own(db: sqlite3.Connection, n: int, begun: None) -> Own: return db.cursor()
@shutdown(of=own)
def close(acquired: Acquisition[Own]) -> None: acquired.value.close()
""",
    "cursor that takes a field named transaction": """
Own = sqlite3.Cursor
class Payment:
    def __init__(self): self.transaction = "T1"
def payment(n: int) -> Payment: return Payment()
@contextmanager
def own(db: sqlite3.Connection, payment: Payment, begun: None) -> Iterator[Own]:
    LOG.append(payment.transaction)
    yield db.cursor()
""",
    "repository": """
class Own:
    def __init__(self, db): self.execute = db.execute
    def never_called(self): self.execute("savepoint s")
@contextmanager
def own(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]: yield Own(db)
""",
}
NESTED = """
class _Nested:
    def __init__(self, db): self.db = db
    def __enter__(self): self.db.execute(START)
    def __exit__(self, error, *_):
        if error: self.db.execute("rollback to s")
        self.db.execute("release s")
START = "SAVEPOINT s"
"""
SAVEPOINT = {
    "in a helper class": """
Own = sqlite3.Cursor
@contextmanager
def own(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]:
    with _Nested(db): yield db.cursor()
""",
    "in a table of statements": """
Own = sqlite3.Cursor
SQL = {"set": "SAVEPOINT s", "undo": "ROLLBACK TO s"}
@contextmanager
def own(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]:
    db.execute(SQL["set"])
    try: yield db.cursor()
    except Exception:
        db.execute(SQL["undo"])
        raise
""",
    "by a method called transaction": """
import types
Own = sqlite3.Cursor
DRIVER = types.SimpleNamespace(transaction=_Nested)
@contextmanager
def own(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]:
    with DRIVER.transaction(db): yield db.cursor()
""",
    "beneath a cursor": """
Own = sqlite3.Cursor
@contextmanager
def step(db: sqlite3.Connection, n: int, begun: None) -> Iterator[sqlite3.Connection]:
    with _Nested(db): yield db
@contextmanager
def own(step: sqlite3.Connection) -> Iterator[Own]: yield step.cursor()
""",
    "only in its name": """
Own = sqlite3.Cursor
HIDDEN = [_Nested]
@contextmanager
def a_savepoint(db: sqlite3.Connection, n: int, begun: None) -> Iterator[Own]:
    with HIDDEN[0](db): yield db.cursor()
def own(a_savepoint: Own) -> Own: return a_savepoint
""",
}
OWN = "from contextlib import closing, contextmanager\n" + NESTED


@pytest.mark.parametrize("keep_going", [False, True])
@pytest.mark.parametrize("resource", NO_SAVEPOINT)
def test_a_resource_that_undoes_nothing_does_not_let_half_an_item_commit(
    path, resource, keep_going
):
    source = OWN + NO_SAVEPOINT[resource] + UNDONE_OR_NOT + COUNT
    with pytest.raises(ExceptionGroup) as caught:
        run(source.replace("1 // (n - 2)", "1 // (n - 3)"), ["count"], path, keep_going=keep_going)
    assert caught.group_contains(Exception, match="'saved' wrote to 'db'.*Releasing 'own'")
    assert str(failure_tree(caught.value)).count("Releasing 'own'") == 1
    assert rows(path) == []


@pytest.mark.parametrize("resource", SAVEPOINT)
def test_a_savepoint_is_found_wherever_the_resource_sets_it(path, resource):
    source = OWN + SAVEPOINT[resource] + UNDONE_OR_NOT + COUNT
    assert (run(source, ["count"], path), rows(path)) == ({"count": 4}, [0, 1, 3])


@pytest.mark.skipif(sys.version_info < (3, 12), reason="`autocommit` came with Python 3.12")
def test_an_items_transaction_works_where_a_new_one_begins_at_once(path):
    source = STORE.replace("connect(path)", "connect(path, autocommit=False)") + COUNT
    source += """
@contextlib.contextmanager
def txn(db: sqlite3.Connection, n: int) -> Iterator[sqlite3.Connection]:
    with db: yield db
def saved(txn: sqlite3.Connection, n: int) -> int: return _insert(txn, n) or 1 // (n - 2)
"""
    outputs = Driver(build(source)).execute_sync(["count"], inputs={"path": path})
    assert (outputs, rows(path)) == ({"count": 4}, [0, 1, 3])


async def test_a_borrowers_bare_cursor_spoils_its_lender(path):
    source = STORE.replace("def n()", "def _n()") + OWN + NO_SAVEPOINT["cursor"] + UNDONE_OR_NOT
    driver = Driver(build(source))
    scope = await driver.open(["db", "begun"], inputs={"path": path})
    with pytest.RaisesGroup(ZeroDivisionError):
        await driver.execute(["saved"], inputs={"n": 2}, within=scope)
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="half-done")):
        await scope.aclose()
    assert rows(path) == []


def test_the_savepoints_of_inner_items_do_not_undo_an_outer_item(path):
    source = """
def begun(db: sqlite3.Connection) -> None: db.execute("begin")
def line(n: int) -> Parallelizable[int]: yield from (n * 10, n * 10 + 1)
@contextmanager
def step(db: sqlite3.Connection, line: int, begun: None) -> Iterator[sqlite3.Connection]:
    with _Nested(db): yield db
def written(step: sqlite3.Connection, line: int) -> None: _insert(step, line)
def saved(written: Collect[None], n: int) -> int: return 1 // (n - 2)
"""
    with pytest.RaisesGroup(pytest.RaisesExc(ZeroDivisionError, match="half-done work")):
        run(OWN + source + COUNT, ["count"], path)
    assert rows(path) == []


class TestOppositeOrders:
    """Half of the items come to `first` first, and the others to `second`."""

    ITEMS = """
def n() -> Parallelizable[int]: yield from range(6)
async def soon(n: int) -> int: return await asyncio.sleep(n % 2 + n / 64, n)
async def late(n: int) -> int: return await asyncio.sleep(1 - n % 2 + n / 64, n)
@execution({policy})
@contextlib.contextmanager
def first({first}soon: int) -> Iterator[object]: yield 1
@execution(concurrency={places})
@contextlib.contextmanager
def second({second}late: int) -> Iterator[object]: yield 1
async def one(first: object) -> int: return await asyncio.sleep(3, 1)
async def other_one(second: object) -> int: return await asyncio.sleep(3, 1)
def both(one: int, other_one: int) -> int: return 1
def every(both: Collect[int]) -> int: return sum(both)
"""
    FIRSTS = pytest.mark.parametrize(
        ("policy", "first"), [("", "db: Session, "), ("concurrency=1", ""), ("concurrency=2", "")]
    )

    def ends(self, policy, first, second="", places=2):
        source = self.ITEMS.format(policy=policy, first=first, second=second, places=places)
        return ends(source, ["every"])

    @FIRSTS
    def test_the_wait_is_an_error_that_names_both(self, policy, first):
        with pytest.raises(ExceptionGroup) as caught:
            self.ends(policy, first)
        (error,) = caught.value.exceptions
        assert all(each in str(error) for each in ("for ever", "'first'", "'second'", "same order"))

    @pytest.mark.parametrize("in_order", [False, True])
    def test_the_places_of_a_nested_source_count_too(self, in_order):
        source = f"""
def n() -> Parallelizable[int]: yield from range(2)
async def soon(n: int) -> int: return await asyncio.sleep(n, n)
async def late(n: int) -> int: return await asyncio.sleep(1 - n, n)
@contextlib.contextmanager
def first(db: Session, soon: int) -> Iterator[object]: yield db
@execution(concurrency=1)
def line({"first: object, " * in_order}late: int) -> Parallelizable[int]: yield 1
async def written(db: Session, line: int) -> int: return await asyncio.sleep(3, 1)
async def pause(line: int) -> int: return await asyncio.sleep(0.5, 1)
async def read(db: Session, pause: int) -> int: return 1
def both(written: Collect[int], read: Collect[int], first: object) -> int: return 1
def every(both: Collect[int]) -> int: return sum(both)
"""
        if in_order:
            assert ends(source, ["every"]) == [2]
        else:
            with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="for ever.*'line'")):
                ends(source, ["every"])

    def test_the_way_out_names_the_transaction_and_not_a_call_that_waits_for_it(self):
        source = self.ITEMS.format(policy="", first="db: Session, ", second="", places=1)
        source = source.replace("other_one(second", "other_one(db: Session, second")
        source = source.replace("first(db: Session, soon", "first(db: Session, slowly: int, soon")
        source += "async def slowly(n: int) -> int: return await asyncio.sleep(n % 2 * 9, n)"
        with pytest.RaisesGroup(
            pytest.RaisesExc(RuntimeError, match="'other_one'.*one of 'second' and 'first'")
        ):
            ends(source, ["every"])

    @FIRSTS
    def test_its_way_out_works(self, policy, first):
        assert self.ends(policy, first, second="first: object, ") == [6]

    @FIRSTS
    def test_no_error_while_one_holder_of_a_place_can_go_on(self, policy, first):
        assert self.ends(policy, first, places=5) == [6]

    @FIRSTS
    def test_nor_if_one_of_the_two_is_released_early(self, policy, first):
        assert self.ends(f"release='early', {policy}", first) == [6]
