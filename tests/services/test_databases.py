"""On each real database client, the table holds exactly what the run reported."""

import asyncio
import contextlib
import sqlite3
import uuid
from dataclasses import dataclass

import duckdb
import psycopg
import pytest

from sdax_hamilton import Driver
from tests.flows import build

pytestmark = pytest.mark.filterwarnings("ignore:The items of .* take turns")

# Each gives `db`, which commits if the run succeeds; `_run` for one statement; and `_nested`.
CLIENTS = {
    "sqlite3": """
import sqlite3
Db, Error = sqlite3.Connection, sqlite3.Error
@contextlib.contextmanager
def db() -> Iterator[Db]:
    with contextlib.closing(sqlite3.connect(WHERE)) as connection, connection:
        connection.execute("begin")
        yield connection
async def _run(db, sql): return db.execute(sql).fetchall()
""",
    "aiosqlite": """
import aiosqlite
Db, Error = aiosqlite.Connection, aiosqlite.Error
@contextlib.asynccontextmanager
async def db() -> AsyncIterator[Db]:
    async with aiosqlite.connect(WHERE) as connection:
        await connection.execute("begin")
        yield connection
        await connection.commit()
async def _run(db, sql): return await db.execute_fetchall(sql)
""",
    "asyncpg": """
import asyncpg
Db, Error = asyncpg.Connection, asyncpg.PostgresError
@contextlib.asynccontextmanager
async def db() -> AsyncIterator[Db]:
    async with asyncpg.create_pool(WHERE, min_size=1) as pool, pool.acquire() as connection:
        async with connection.transaction():
            yield connection
async def _run(db, sql): return await db.fetch(sql)
""",
    "psycopg": """
import psycopg
Db, Error = psycopg.AsyncConnection, psycopg.Error
@contextlib.asynccontextmanager
async def db() -> AsyncIterator[Db]:
    async with await psycopg.AsyncConnection.connect(WHERE) as connection:
        yield connection
async def _run(db, sql):
    cursor = await db.execute(sql)
    return await cursor.fetchall() if cursor.description else []
""",
    "sqlalchemy": """
from sqlalchemy import exc, text
from sqlalchemy.ext.asyncio import AsyncSession as Db, create_async_engine
Error = exc.DBAPIError
@contextlib.asynccontextmanager
async def db() -> AsyncIterator[Db]:
    engine = create_async_engine(WHERE.replace("postgresql:", "postgresql+asyncpg:"))
    try:
        async with Db(engine) as session, session.begin():
            yield session
    finally:
        await engine.dispose()
async def _run(db, sql):
    result = await db.execute(text(sql))
    return result.all() if result.returns_rows else []
""",
}
WORK = """
from hamilton.htypes import Collect, Parallelizable
def n(numbers: list) -> Parallelizable[int]: yield from numbers
@contextlib.asynccontextmanager
async def savepoint(db: Db, n: int) -> AsyncIterator[Db]:
    await _run(db, "savepoint item")
    try:
        yield db
    except BaseException:
        await _run(db, "rollback to item")
        raise
    finally:
        await _run(db, "release item")
async def _insert(db, n):
    await _run(db, f"insert into {TABLE} values ({100 + n % 100 + n // 100 * 50})")
    await _run(db, f"insert into {TABLE} values ({n % 100})")
    return n
async def safely(savepoint: Db, n: int) -> int: return await _insert(savepoint, n)
async def directly(db: Db, n: int) -> int: return await _insert(db, n)
def safe_ids(safely: Collect[int | Error]) -> list: return [n for n in safely if type(n) is int]
def direct_ids(directly: Collect[int | Error]) -> list: return directly
@contextlib.contextmanager
def handle(db: Db, n: int) -> Iterator[object]: yield db
async def by_handle(handle: object, n: int) -> int: return await _insert(handle, n)
def handle_ids(by_handle: Collect[int | Error]) -> list: return by_handle
async def one(db: Db) -> int: return (await _run(db, "select 1"))[0][0]
async def two(db: Db) -> int: return (await _run(db, "select 2"))[0][0]
async def transfer(db: Db, amount: int) -> None:
    await _run(db, f"insert into {TABLE} values ({-amount})")
    await _run(db, f"insert into {TABLE} values ({100 // amount})")
"""


@dataclass
class Database:
    driver: Driver
    rows: object


@pytest.fixture(params=CLIENTS)
def database(request, tmp_path):
    table = f"t{uuid.uuid4().hex}"
    if "sqlite" in request.param:
        where = str(tmp_path / "a.db")
        outside = sqlite3.connect(where, isolation_level=None)
    else:
        where = request.getfixturevalue("postgres")
        outside = psycopg.connect(where, autocommit=True)
    with contextlib.closing(outside):
        outside.execute(f"create table {table} (n int primary key)")
        flow = build(CLIENTS[request.param] + WORK, WHERE=where, TABLE=table)
        query = f"select n from {table} order by n"
        yield Database(Driver(flow), lambda: [n for (n,) in outside.execute(query)])


async def test_independent_queries_take_turns(database):
    assert await database.driver.execute(["one", "two"]) == {"one": 1, "two": 2}


async def test_so_do_those_of_runs_that_borrow_the_connection(database):
    async with database.driver.open(["db"]) as shared:
        plan = database.driver.prepare(["one", "two"], within=shared)
        results = await asyncio.gather(*(plan.execute() for _ in range(20)))
    assert results == [{"one": 1, "two": 2}] * 20


async def test_a_savepoint_for_each_item_keeps_exactly_the_items_reported(database):
    # Item 102 writes the row 152, and then fails on the key 2.
    result = await database.driver.execute(["safe_ids"], inputs={"numbers": [1, 2, 102, 3]})
    assert result == {"safe_ids": [1, 2, 3]}
    assert database.rows() == [1, 2, 3, 101, 102, 103]


@pytest.mark.parametrize("output", ["direct_ids", "handle_ids"])
async def test_without_one_a_failed_item_is_not_tolerated(database, output):
    with pytest.raises(ExceptionGroup) as caught:
        await database.driver.execute([output], inputs={"numbers": [1, 2, 102, 3]})
    assert caught.group_contains(Exception, match="savepoint of its own")
    assert database.rows() == []


async def test_a_borrower_that_fails_halfway_spoils_its_lender(database):
    scope = await database.driver.open(["db"])
    transfer = database.driver.prepare(["transfer"], within=scope)
    with pytest.raises(ExceptionGroup) as failed:
        await transfer.execute(inputs={"amount": 0})
    with pytest.raises(RuntimeError, match=r"'db' must be rolled back.*'transfer'.*savepoint"):
        await transfer.execute(inputs={"amount": 5})
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="half-done")):
        await scope.aclose()
    assert scope.records["db"].error is failed.value.exceptions[0]
    assert database.rows() == []


def test_duckdb_takes_turns_and_has_committed_each_statement(tmp_path):
    flow = build(
        """
        from hamilton.htypes import Collect, Parallelizable
        @contextlib.contextmanager
        def db() -> Iterator[duckdb.DuckDBPyConnection]:
            with duckdb.connect(WHERE) as connection:
                yield connection.execute("create table t (n int primary key)")
        def n() -> Parallelizable[int]: yield from [*range(30), 7]
        @execution(executor="thread")
        def saved(db: duckdb.DuckDBPyConnection, n: int) -> int:
            db.execute("insert into t values (?) returning n", [n])
            time.sleep(0.001)
            return db.fetchone()[0]
        def ids(saved: Collect[int | duckdb.ConstraintException]) -> list: return saved
        """,
        duckdb=duckdb,
        WHERE=str(tmp_path / "a.duckdb"),
    )
    *ids, duplicate = Driver(flow).execute_sync(["ids"])["ids"]
    assert (ids, type(duplicate)) == (list(range(30)), duckdb.ConstraintException)
    with duckdb.connect(flow.WHERE) as connection:
        assert connection.execute("select count(*) from t").fetchone() == (30,)


def test_sync_items_fit_sqlalchemys_default_pool(tmp_path):
    flow = build(f"""
        import sqlalchemy as sa
        from hamilton.htypes import Collect, Parallelizable
        ENGINE = sa.create_engine("sqlite:///{tmp_path}/a.db", pool_timeout=1)
        def n() -> Parallelizable[int]: yield from range(100)
        @contextlib.contextmanager
        def connection(n: int) -> Iterator[sa.Connection]:
            with ENGINE.begin() as connection:
                yield connection
        def read(connection: sa.Connection, n: int) -> int:
            return connection.scalar(sa.select(sa.literal(n)))
        def every(read: Collect[int]) -> list: return read
    """)
    assert Driver(flow).execute_sync(["every"]) == {"every": list(range(100))}
    flow.ENGINE.dispose()


async def test_a_read_only_query_that_fails_still_spoils_postgresqls_transaction(postgres):
    source = """
@execution(read_only=True)
async def looked_up(db: Db, n: int) -> int: return (await _run(db, f"select 6 / {n}"))[0][0]
def found(looked_up: Collect[int | Error]) -> list: return looked_up
"""
    driver = Driver(build(CLIENTS["psycopg"] + WORK + source, WHERE=postgres))
    with pytest.RaisesGroup(psycopg.errors.DivisionByZero):
        await driver.execute(["found"], inputs={"numbers": [1, 0, 2]})


@pytest.mark.parametrize("around", ["contextlib.nullcontext()", "db.transaction()"])
def test_a_caught_error_does_not_turn_the_commit_into_a_silent_rollback(postgres, around):
    table = f"t_{uuid.uuid4().hex}"
    flow = build(f"""
        import psycopg
        @contextlib.contextmanager
        def db() -> Iterator[psycopg.Connection]:
            with psycopg.connect({postgres!r}) as connection:
                yield connection
        def made(db: psycopg.Connection) -> None: db.execute("create table {table} (n int)")
        def tried(db: psycopg.Connection, made: None) -> None:
            with contextlib.suppress(psycopg.Error), {around}:
                db.execute("select 1 / 0")
    """)
    if around == "db.transaction()":
        Driver(flow).execute_sync(["tried"])
        with psycopg.connect(postgres) as db:
            assert db.execute(f"select * from {table}").fetchall() == []
    else:
        with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="'tried', which went on")):
            Driver(flow).execute_sync(["tried"])


@pytest.mark.parametrize("way_out", ["release='early'", "concurrency=5"])
async def test_items_that_read_and_then_write_through_a_small_pool(postgres, way_out):
    flow = build(
        f"""
        import asyncpg
        from hamilton.htypes import Collect, Parallelizable
        @contextlib.asynccontextmanager
        async def pool() -> AsyncIterator[asyncpg.Pool]:
            async with asyncpg.create_pool(WHERE, min_size=1, max_size=10) as connections:
                yield connections
        def n() -> Parallelizable[int]: yield from range(100)
        @execution({way_out})
        @contextlib.asynccontextmanager
        async def reader(pool: asyncpg.Pool, n: int) -> AsyncIterator[asyncpg.Connection]:
            async with pool.acquire() as connection:
                yield connection
        async def row(reader: asyncpg.Connection, n: int) -> int:
            return await reader.fetchval("select $1::int", n)
        @contextlib.asynccontextmanager
        async def writer(pool: asyncpg.Pool, row: int) -> AsyncIterator[asyncpg.Connection]:
            async with pool.acquire() as connection:
                yield connection
        async def saved(writer: asyncpg.Connection, row: int) -> int:
            return await writer.fetchval("select $1::int", row)
        def every(saved: Collect[int]) -> list: return saved
        """,
        WHERE=postgres,
    )
    async with asyncio.timeout(60):
        assert await Driver(flow).execute(["every"]) == {"every": list(range(100))}
