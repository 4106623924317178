"""aiosqlite goes on with a statement whose call has timed out."""

import contextlib
import sqlite3

import pytest

from sdax_hamilton import Driver
from tests.flows import build

FLOW = """
import aiosqlite, threading
@contextlib.asynccontextmanager
async def db(path: str) -> AsyncIterator[aiosqlite.Connection]:
    async with aiosqlite.connect(path) as connection:
        await connection.execute("create table if not exists t (n)")
        yield connection
        await connection.commit()
async def saved(db: aiosqlite.Connection, is_slow: bool) -> None:
    loop, resume, deadline = asyncio.get_running_loop(), threading.Event(), asyncio.timeout(None)
    def stall():
        if is_slow:
            loop.call_soon_threadsafe(deadline.reschedule, 0)
            resume.wait()
        return is_slow
    await db.create_function("stall", 0, stall)
    try:
        async with deadline: await db.execute("insert into t values (stall())")
    finally:
        loop.call_soon(resume.set)
"""


async def test_its_row_is_rolled_back_before_the_node_is_redone(tmp_path):
    workspace = Driver(build(FLOW)).workspace(inputs={"path": str(tmp_path / "a.db")})
    with pytest.RaisesGroup(TimeoutError):
        await workspace.execute(["saved"], inputs={"is_slow": True})
    await workspace.execute(["saved"], inputs={"is_slow": False})
    await workspace.aclose()
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as db:
        assert db.execute("select n from t").fetchall() == [(0,)]
