"""Real resources, stacked. Run as a script, it opens them and ends in the way named."""

import asyncio
import contextlib
import signal
import socket
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import aiosqlite

from sdax_hamilton import Acquisition, Driver, execution, shutdown


def _say(*words):
    print(*words, flush=True)


@contextlib.contextmanager
def folder(home: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=home) as name:
        yield Path(name)


@execution(timeout=30)
async def child(folder: Path) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec("sleep", "600", cwd=folder)


@shutdown(of=child, timeout=30)
async def reap(acquired: Acquisition[asyncio.subprocess.Process]) -> None:
    if acquired.is_valid:
        _say("reaping", acquired.value.pid)
        await asyncio.sleep(0.2)
        acquired.value.kill()
        await acquired.value.wait()


@contextlib.contextmanager
def listener() -> Iterator[socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@contextlib.asynccontextmanager
async def txn(home: Path, folder: Path) -> AsyncIterator[aiosqlite.Connection]:
    async with aiosqlite.connect(home / "ledger.db") as db:
        await db.execute("insert into ledger values (1)")
        yield db
        await db.commit()


async def job(
    txn: aiosqlite.Connection,
    child: asyncio.subprocess.Process,
    listener: socket.socket,
    action: str,
) -> str:
    _say("working")
    if action == "hang":
        await asyncio.Event().wait()
    elif action == "block":
        time.sleep(600)
    elif action != "finish":
        raise {"fail": ValueError, "exit": SystemExit, "interrupt": KeyboardInterrupt}[action]
    return action


def _rows(home):
    with contextlib.closing(sqlite3.connect(home / "ledger.db")) as db:
        db.execute("create table if not exists ledger (n)")
        return db.execute("select count(*) from ledger").fetchone()[0]


def _plan():
    return Driver(folder, child, listener, txn, job).prepare(["job"])


def _main(home, action, way):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    inputs = {"home": Path(home), "action": action}
    if way == "asyncio.run":
        asyncio.run(_plan().execute(inputs=inputs))
    elif way == "execute_sync":
        _plan().execute_sync(inputs=inputs)
    elif way == "left on a stopped loop":
        asyncio.new_event_loop().run_until_complete(_plan().open(inputs=inputs))
    elif way == "left on a daemon thread":
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(_plan().open(inputs=inputs), loop).result()


if __name__ == "__main__":
    _main(*sys.argv[1:])
