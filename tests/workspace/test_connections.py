"""Uncommitted writes are never made twice, and never left half done."""

import asyncio
import contextvars
import sqlite3
from contextlib import closing

import psycopg
import pytest

from sdax_hamilton import failure_tree
from tests.services.conftest import postgres  # noqa: F401
from tests.workspace.editing import Flow

SHOP = """
@contextmanager
def db(address: str) -> Iterator[driver.Connection]:
    note("connect")
    connection = driver.connect(address)
    try:
        yield connection
        connection.commit()
    finally:
        connection.close()
def fetched() -> list[int]:
    note("fetched")
    return [1, 2]
def loaded(db: driver.Connection, fetched: list[int]) -> int:
    note("loaded")
    for n in fetched:
        db.execute(f"insert into kept_rows values ({n})")
    return len(fetched)
@execution(read_only=True)
def total(db: driver.Connection, loaded: int) -> int:
    note("total")
    return db.execute("select sum(n) from kept_rows").fetchone()[0]
def logged(db: driver.Connection) -> None:
    db.execute("insert into kept_rows values (0)")
"""


@pytest.fixture(params=[sqlite3, psycopg], ids=["SQLite", "PostgreSQL"])
async def shop(request, tmp_path):
    driver = request.param
    address = request.getfixturevalue("postgres") if driver is psycopg else str(tmp_path / "db")

    def run(statement):
        with closing(driver.connect(address)) as connection, connection:
            cursor = connection.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    run("create table kept_rows (n int)")
    flow = Flow(SHOP, driver=driver)
    ws = flow.workspace({"address": address})
    yield flow, ws, lambda: run("select n from kept_rows order by n")
    await ws.abort()
    run("drop table kept_rows")


async def test_an_edited_reader_keeps_the_connection_and_its_writes(shop):
    flow, ws, committed = shop
    await ws.execute(["total"])
    flow.noted()
    flow.edit("sum(n)", "max(n)")
    assert await ws.execute(["total"]) == {"total": 2}
    assert flow.noted() == ["total"] and committed() == []
    await ws.aclose()
    assert committed() == [1, 2]


async def test_an_edited_writer_starts_on_a_new_connection(shop):
    flow, ws, committed = shop
    await ws.execute(["total"])
    flow.noted()
    flow.edit("({n})", "({n * 10})")
    assert await ws.execute(["total"]) == {"total": 30}
    assert flow.noted() == ["connect", "loaded", "total"]
    await ws.aclose()
    assert committed() == [10, 20]


async def test_writes_that_were_committed_cost_no_connection(shop):
    flow, ws, _ = shop
    await ws.execute(["loaded"])
    ws["db"].commit()
    flow.noted()
    flow.edit("len(fetched)", "len(fetched) + 1")
    await ws.execute(["loaded"])
    assert flow.noted() == ["loaded"]


async def test_half_done_writes_can_be_looked_at_but_never_commit(shop):
    flow, ws, committed = shop
    flow.edit("return len(fetched)", "return 1 / 0")
    with pytest.raises(ExceptionGroup) as caught:
        await ws.execute(["total"])
    live = failure_tree(caught.value).failures[0].inputs["db"]
    assert live.execute("select count(*) from kept_rows").fetchone() == (2,)
    await ws.execute(["fetched"])
    await ws.aclose()
    assert committed() == []


@pytest.mark.parametrize(
    "wrapper", ["SimpleNamespace(db=db)", "SimpleNamespace(db=db.cursor())", "lambda: db"]
)
async def test_a_writer_that_goes_through_a_wrapper_does_not_write_twice(shop, wrapper):
    flow, ws, committed = shop
    flow.run(f"""{flow.source}
from types import SimpleNamespace
def store(db: driver.Connection) -> object: return {wrapper}
def added(store: object) -> int:
    (store() if callable(store) else store.db).execute("insert into kept_rows values (1)")
    return 1
def shown(added: int) -> str: return str(added)
""")
    await ws.execute(["shown"])
    flow.edit("values (1)", "values (2)")
    await ws.execute(["shown"])
    flow.edit("str(added)", "repr(added)")
    await ws.execute(["shown"])
    await ws.aclose()
    assert committed() == [2] and flow.noted() == ["connect", "connect"]


async def test_a_writer_that_was_renamed_does_not_write_twice(shop):
    flow, ws, _ = shop
    await ws.execute(["total"])
    flow.edit("loaded", "stored")
    assert await ws.execute(["total"]) == {"total": 3}


async def test_a_failed_statement_does_not_block_the_next_call(shop):
    flow, ws, _ = shop
    flow.edit("sum(n)", "sum(m)")
    with pytest.raises(ExceptionGroup):
        await ws.execute(["total"])
    flow.edit("sum(m)", "sum(n)")
    assert await ws.execute(["total"]) == {"total": 3}
    assert flow.noted().count("fetched") == 1


@pytest.mark.parametrize("who", ["the node", "the user"])
async def test_writes_that_were_rolled_back_after_a_failure_are_made_again(shop, who):
    flow, ws, committed = shop
    await ws.execute(["loaded"])
    mistake = {
        "the node": "db.rollback(); 1 / 0",
        "the user": 'db.execute("insert into kept_rows values (9)"); db.execute("no")',
    }[who]
    flow.run(f"{flow.source}\ndef checked(db: driver.Connection, total: int) -> int: {mistake}")
    with pytest.raises(ExceptionGroup):
        await ws.execute(["checked"])
    ws["db"].rollback()
    flow.edit(mistake, 'return db.execute("select count(*) from kept_rows").fetchone()[0]')
    assert await ws.execute(["checked"]) == {"checked": 2}
    await ws.aclose()
    assert committed() == [1, 2]


async def test_a_rollback_says_whose_writes_it_undoes(shop):
    flow, ws, _ = shop
    await ws.execute(["total", "logged"])
    flow.edit("len(fetched)", "len(fetched) + 1")
    with pytest.warns(UserWarning, match="undoes the writes of 'logged'") as warned:
        await ws.execute(["total"])
    assert warned[0].filename == __file__
    assert list(ws.stale()) == ["logged"]


async def test_items_that_wrote_are_not_written_twice(shop):
    flow, ws, committed = shop
    flow.run(
        flow.source
        + """
def n(size: int) -> Parallelizable[int]: yield from range(size)
def inserted(db: driver.Connection, n: int) -> int:
    db.execute(f"insert into kept_rows values ({n * 2})")
    return n
def count(inserted: Collect[int]) -> int: return len(inserted)
"""
    )
    await ws.execute(["count"], inputs={"size": 3})
    await ws.execute(["count"], inputs={"size": 2})
    await ws.aclose()
    assert committed() == [0, 2]


async def test_a_redone_node_that_fails_names_refresh():
    flow = Flow("""
        @contextmanager
        def db() -> Iterator[sqlite3.Connection]: yield sqlite3.connect(":memory:")
        def table(db: sqlite3.Connection) -> None: db.execute("create table t (a)")
        """)
    async with flow.workspace() as ws:
        await ws.execute(["table"])
        flow.edit("(a)", "(a, b)")
        with pytest.raises(ExceptionGroup) as caught:
            await ws.execute(["table"])
        assert 'ws.refresh("db")' in str(failure_tree(caught.value))
        await ws.refresh("db")
        await ws.execute(["table"])


async def test_a_kept_connection_keeps_its_turns_and_its_thread():
    flow = Flow("""
        @execution(executor="thread")
        @contextmanager
        def db() -> Iterator[sqlite3.Connection]:
            connection = sqlite3.connect(":memory:")
            yield connection
            connection.close()
        @execution(executor="thread")
        @contextmanager
        def cursor(db: sqlite3.Connection) -> Iterator[sqlite3.Cursor]: yield db.cursor()
        @execution(executor="thread")
        def one(cursor: sqlite3.Cursor) -> int: return cursor.execute("select 1").fetchone()[0]
        async def _use(name):
            note(name)
            await asyncio.sleep(0.01)
            note(name)
        async def a(db: sqlite3.Connection) -> None: await _use("a")
        async def b(db: sqlite3.Connection) -> None: await _use("b")
        """)
    async with flow.workspace() as ws:
        await ws.execute(["db"])
        await ws.execute(["cursor"])
        assert (await ws.execute(["one", "a", "b"]))["one"] == 1
    assert flow.noted() in (list("aabb"), list("bbaa"))


async def test_a_stream_that_is_an_output_is_closed_before_its_resource():
    flow = Flow("""
        @contextmanager
        def file() -> Iterator[list]:
            yield [1, 2]
            note("file")
        def lines(file: list) -> Iterator[int]:
            try:
                yield from file
            finally:
                note("lines")
        """)
    async with flow.workspace() as ws:
        lines = (await ws.execute(["lines"]))["lines"]
        assert next(lines) == 1
        assert list((await ws.execute(["lines"]))["lines"]) == [1, 2]
    assert flow.noted() == ["lines", "lines", "file"]


async def test_an_early_release_is_no_reason_to_redo_anything():
    flow = Flow("""
        @execution(release="early")
        @contextmanager
        def lock() -> Iterator[str]:
            note("lock")
            yield "key"
            note("unlock")
        def read(lock: str) -> int: return 1
        def more(read: int) -> int: return read + 1
        """)
    async with flow.workspace() as ws:
        await ws.execute(["more"])
        flow.edit("read + 1", "read + 2")
        assert await ws.execute(["more"]) == {"more": 3}
        assert flow.noted() == ["lock", "unlock"]
        flow.edit("return 1", "return 5")
        assert await ws.execute(["more"]) == {"more": 7}
        assert flow.noted() == ["lock", "unlock"]


async def test_a_redone_node_sees_the_context_variables_of_kept_ones():
    flow = Flow(
        """
        @contextmanager
        def tenant() -> Iterator[None]:
            WHO.set("acme")
            yield
        async def user(tenant: None) -> None: WHO.set(WHO.get() + "/ann")
        def greeting(user: None) -> str: return "hello " + WHO.get()
        """,
        WHO=contextvars.ContextVar("who"),
    )
    async with flow.workspace() as ws:
        await ws.execute(["greeting"])
        flow.edit("hello", "bye")
        assert await ws.execute(["greeting"]) == {"greeting": "bye acme/ann"}


async def test_calls_in_flight_finish_after_a_failure_and_are_kept():
    flow = Flow("""
        async def _slowly(name):
            note(name)
            await outside().failed.wait()
            await asyncio.sleep(0.01)
        async def paid() -> int:
            await _slowly("paid")
            return 1
        @asynccontextmanager
        async def client() -> AsyncIterator[int]:
            await _slowly("client")
            yield 2
        async def broken() -> int:
            await asyncio.sleep(0.01)
            outside().failed.set()
            raise OSError
        """)
    flow.outside.failed = asyncio.Event()
    async with flow.workspace() as ws:
        with pytest.raises(ExceptionGroup):
            await ws.execute(["paid", "client", "broken"])
        assert await ws.execute(["paid", "client"]) == {"paid": 1, "client": 2}
    assert sorted(flow.noted()) == ["client", "paid"]


async def test_the_cache_still_applies_with_a_resource_that_was_kept(tmp_path):
    flow = Flow(f"""
        from sdax_hamilton import cached
        def _count():
            with open({str(tmp_path / "calls")!r}, "a") as file: file.write("x")
        @contextmanager
        def client(host: str) -> Iterator[list]: yield [host]
        @cached
        def answer(client: list) -> str:
            _count()
            return client[0]
        @cached
        def loud(answer: str) -> str: return answer.upper()
        """)
    for _ in range(2):
        async with flow.workspace({"host": "a"}, cache=tmp_path / "cache") as ws:
            await ws.execute(["client"])
            assert await ws.execute(["loud"]) == {"loud": "A"}
            assert ws["answer"] == "a"
    assert (tmp_path / "calls").read_text() == "x"
