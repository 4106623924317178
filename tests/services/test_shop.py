"""The FastAPI example of docs/services.md, under uvicorn and on PostgreSQL."""

import asyncio
import itertools
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import asyncpg
import httpx
import pytest

from tests.services.helpers import until

PAGE = (Path(__file__).parents[2] / "docs" / "services.md").read_text()
EXAMPLE = re.search(r"```python\n(# shop\.py\n.*?)```", PAGE, re.DOTALL)[1]
TABLES = re.search(r"```sql\n(.*?)```", PAGE, re.DOTALL)[1]

# An order whose advisory lock the test holds stops midway, with its row inserted.
BRAKE = """
INSERT INTO prices VALUES ('tea', 250);
CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(NEW.id); RETURN NEW; END';
CREATE TRIGGER brake AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION brake();
"""

# Serves the example, and notes the path of each request whose run succeeded.
SERVE = """
import contextvars, json, pathlib, socket, sys
import uvicorn
import shop
from sdax_hamilton import Driver, events

path = contextvars.ContextVar("path")
paths, succeeded = {}, []

def observe(event):
    if isinstance(event, events.RunStarted):
        paths[event.run] = path.get()
    elif isinstance(event, events.RunEnded):
        if event.error is None:
            succeeded.append(paths[event.run])
        if paths[event.run] == "lifespan":
            pathlib.Path("succeeded.json").write_text(json.dumps(succeeded))

async def app(scope, receive, send):
    path.set(scope.get("path", "lifespan"))
    await shop.app(scope, receive, send)

nodes = [shop.pool, shop.transaction, shop.order, shop.receipt, shop.lines]
shop.driver = Driver(*nodes, observers=[observe])
config = uvicorn.Config(app, lifespan="on", access_log=False, timeout_graceful_shutdown=1)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


class Shop:
    """The running server, and the test's own connection to its database."""

    def __init__(self, process, port, db, folder):
        self.process, self.port, self.db, self.folder = process, port, db, folder
        self.url = f"http://127.0.0.1:{port}"
        self.one_query = asyncio.Lock()

    async def column(self, query, *arguments):
        async with self.one_query:
            return [row[0] for row in await self.db.fetch(query, *arguments)]

    async def rows(self):
        return set(await self.column("SELECT id FROM orders"))

    async def brake(self, orders):
        await self.column("SELECT pg_advisory_lock(unnest($1::int[]))", list(orders))

    async def stuck(self):
        return set(await self.column("SELECT objid FROM pg_locks WHERE NOT granted"))

    async def sessions(self):
        return await self.column("SELECT state FROM pg_stat_activity WHERE application_name='shop'")

    async def checked_out(self):
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            return (await client.get(f"{self.url}/health")).json()["checked_out"]

    async def is_idle(self):
        return await self.checked_out() == 0 and set(await self.sessions()) == {"idle"}

    async def send(self, request):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(f"{request} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n".encode())
        return reader, writer

    async def buy(self, order, item="tea", leave_after=None):
        """The status of the response; `None` if there was none."""
        reader, writer = await self.send(f"PUT /orders/{order}?item={item}")
        try:
            if leave_after:
                return await leave_after()
            response = await reader.read()
            return int(response.split()[1]) if response else None
        finally:
            writer.close()

    def log(self):
        return (self.folder / "log").read_text()


@pytest.fixture
async def shop(postgres, tmp_path):
    db = await asyncpg.connect(postgres)
    await db.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {TABLES} {BRAKE}")
    (tmp_path / "shop.py").write_text(EXAMPLE)
    with socket.create_server(("127.0.0.1", 0)) as listener, (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", SERVE, str(listener.fileno())],
            cwd=tmp_path,
            env={**os.environ, "DATABASE_URL": f"{postgres}?application_name=shop"},
            pass_fds=[listener.fileno()],
            stderr=log,
        )
        shop = Shop(process, listener.getsockname()[1], db, tmp_path)
    try:
        await shop.checked_out()
        yield shop
    finally:
        process.kill()
        process.wait()
        await db.close()
        print(shop.log())


async def test_a_streamed_response_keeps_its_connection_to_the_end(shop):
    # More than the sockets can buffer, so the server has to wait for the reader.
    await shop.column("INSERT INTO orders SELECT generate_series(1, 500), repeat('x', 60000)")
    async with httpx.AsyncClient(base_url=shop.url, trust_env=False, timeout=60) as client:
        async with client.stream("GET", "/orders") as response:
            assert await shop.checked_out() == 1
            numbers = [int(line.partition(",")[0]) async for line in response.aiter_lines()]
        assert numbers == list(range(1, 501))
        await until(shop.is_idle)

        async with client.stream("GET", "/orders"):
            assert await shop.checked_out() == 1
        await until(shop.is_idle)
    assert "Traceback" not in shop.log()


async def test_only_the_runs_that_succeed_commit_under_load_and_when_the_server_stops(shop):
    orders = range(2000)
    failing, leaving = set(orders[3::10]), set(orders[7::10])
    await shop.brake(leaving)
    statuses, chance = {}, random.Random(0)
    stuck = set()

    async def watch_locks():
        while True:
            stuck.update(await shop.stuck())
            await asyncio.sleep(0.01)

    def moment_to_leave(order):
        if order % 20 == 7:
            return lambda: until(lambda: order in stuck)
        return lambda: asyncio.sleep(chance.uniform(0, 0.3))

    async def customer(queue):
        for order in queue:
            item = "coffee" if order in failing else "tea"
            leave_after = moment_to_leave(order) if order in leaving else None
            statuses[order] = await shop.buy(order, item, leave_after)

    watcher, queue = asyncio.create_task(watch_locks()), iter(orders)
    await asyncio.gather(*(customer(queue) for _ in range(200)))
    assert statuses == {n: 404 if n in failing else None if n in leaving else 201 for n in orders}
    await until(shop.is_idle)
    assert await shop.rows() == set(orders) - failing - leaving
    assert "Traceback" not in shop.log()

    never_finish = set(range(2000, 2005))
    await shop.brake(never_finish)
    queue = itertools.count(2000)
    load = asyncio.gather(*(customer(queue) for _ in range(200)), return_exceptions=True)
    await until(lambda: never_finish <= stuck and len(statuses) > 2200)
    shop.process.send_signal(signal.SIGTERM)
    await until(lambda: shop.process.poll() is not None)
    assert all(isinstance(ending, ConnectionError) for ending in await load)
    async with shop.one_query:
        watcher.cancel()

    *paths, last = json.loads((shop.folder / "succeeded.json").read_text())
    assert last == "lifespan"
    rows = await shop.rows()
    assert rows == {int(path.rpartition("/")[2]) for path in paths}
    assert rows >= {order for order, status in statuses.items() if status == 201}
    assert not rows & never_finish

    async def has_no_sessions():
        return not await shop.sessions()

    await until(has_no_sessions)
