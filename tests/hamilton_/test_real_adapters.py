"""Hamilton's own adapters, each compared with what it does under Hamilton's driver."""

import contextlib
import io
import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hamilton.base import PandasDataFrameResult
from hamilton.driver import Builder
from hamilton.io.materialization import from_, to
from hamilton.plugins.h_experiments import ExperimentTracker
from hamilton.plugins.h_openlineage import OpenLineageAdapter
from hamilton.plugins.h_polars import PolarsDataFrameResult
from hamilton.plugins.h_tqdm import ProgressBar
from openlineage.client import OpenLineageClient
from openlineage.client.transport.file import FileConfig, FileTransport

from sdax_hamilton import Driver
from tests.flows import build

SALES = '''
from hamilton.function_modifiers import tag

def total(sales: dict, rate: float = 2.0) -> float:
    """All that was sold."""
    return sum(sales.values()) * rate

@tag(owner="finance")
def report(total: float, currency: str) -> dict:
    if total < 0:
        raise ValueError("negative")
    return {currency: total}
'''
CONFIG = {"currency": "EUR"}


def ours(module, adapter, materializers=()):
    driver = Driver(module, config=CONFIG, adapters=[adapter], materializers=materializers)
    return lambda outputs, **call: driver.execute_sync(outputs, errors="first", **call)


def stock(module, adapter, materializers=()):
    builder = Builder().with_modules(module).with_config(CONFIG).with_adapters(adapter)
    return builder.with_materializers(*materializers).build().execute


@pytest.fixture
def sales(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sales.json").write_text('{"a": 1, "b": 2}')
    return build(SALES)


def files():
    saver = to.json(id="saved", dependencies=["report"], path="report.json")
    return [from_.json(target="sales", path="sales.json"), saver]


def test_the_progress_bar(sales):
    def shown(driver):
        bar = ProgressBar(file=io.StringIO(), bar_format="{desc} {n}/{total}", mininterval=0)
        driver(sales, bar)(["report"], inputs={"sales": {}})
        return bar.kwargs["file"].getvalue()

    assert shown(ours) == shown(stock)
    assert "2/2" in shown(ours)


def test_the_experiment_tracker(sales):
    def recorded(driver):
        tracker = ExperimentTracker("trial")
        driver(sales, tracker, files())(["saved"], inputs={"rate": 3.0})
        assert json.loads((tracker.run_directory / "report.json").read_text()) == {"EUR": 9.0}
        run = json.loads(tracker.cache.read(tracker.run_id).replace(tracker.run_id, "ID"))
        return run | {"date_completed": None, "inputs": sorted(run["inputs"], key=str)}

    assert recorded(ours) == recorded(stock)


@pytest.mark.parametrize(("rate", "last"), [(1.0, "COMPLETE"), (-1.0, "FAIL")])
def test_openlineage(sales, rate, last):
    def steady(event):
        for key in ("eventTime", "runId", "hamilton_run_id", "stackTrace"):
            event.pop(key, None)
        if isinstance(event.get("sourceCode"), str):
            event["sourceCode"] = {each["name"]: each for each in json.loads(event["sourceCode"])}
        return event

    def emitted(driver):
        log = Path(f"{driver.__name__}.jsonl")
        client = OpenLineageClient(transport=FileTransport(FileConfig(str(log), append=True)))
        with contextlib.suppress(ValueError):
            adapter = OpenLineageAdapter(client, "shop", "sales")
            driver(sales, adapter, files())(["saved"], inputs={"rate": rate})
        return [json.loads(line, object_hook=steady) for line in log.read_text().splitlines()]

    events = emitted(ours)
    assert events == emitted(stock)
    assert [event["eventType"] for event in (*events[:2], events[-1])] == ["START", "RUNNING", last]


@pytest.mark.parametrize(
    ("library", "builder"), [(pd, PandasDataFrameResult), (pl, PolarsDataFrameResult)]
)
def test_result_builders(library, builder):
    module = build(
        """
        def spend(days: int) -> Series: return Series(list(range(days)))
        def doubled(spend: Series) -> Series: return spend * 2
        """,
        Series=library.Series,
    )
    made, expected = (
        driver(module, builder())(["spend", "doubled"], inputs={"days": 3})
        for driver in (ours, stock)
    )
    assert isinstance(made, library.DataFrame)
    assert made.equals(expected)


class TrackerApi(BaseHTTPRequestHandler):
    """Stands in for the server of Hamilton's UI, and keeps what each user sends."""

    def do_GET(self):
        self.answer(None)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        what = self.path.split("?")[0].removeprefix("/api/v1/")
        self.server.received[self.headers["x-api-user"]][what].append(body)
        self.answer({"id": 1})

    do_PUT = do_POST

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


# The tracker starts threads that end only with the process, so it gets a process of its own.
TRACKED = """
import asyncio, functools, sys
from hamilton import async_driver, driver
from hamilton_sdk.adapters import AsyncHamiltonTracker, HamiltonTracker
from hamilton_sdk.api.clients import BasicAsynchronousHamiltonClient
from sdax_hamilton import Driver
import sales

def tracker(kind, user):
    url = sys.argv[1]
    return kind(1, user, "sales", api_key="-", hamilton_api_url=url, hamilton_ui_url=url)

inputs = {"sales": {"a": 1}, "currency": "EUR"}
Driver(sales, adapters=[tracker(HamiltonTracker, "ours")]).execute_sync(["report"], inputs=inputs)
stock = driver.Builder().with_modules(sales).with_adapters(tracker(HamiltonTracker, "stock"))
stock.build().execute(["report"], inputs=inputs)

async def main():
    flushed = asyncio.Semaphore(0)

    class Client(BasicAsynchronousHamiltonClient):
        "It cannot be told to send what it has, so it sends once both nodes have begun and ended."

        async def ainit(self):
            self.max_batch_size, self.flush_interval = 4, 1000
            await super().ainit()

        async def flush(self, batch):
            await super().flush(batch)
            flushed.release()

    kind = functools.partial(AsyncHamiltonTracker, client_factory=Client)
    trackers = [tracker(kind, f"{user} async") for user in ("ours", "stock")]
    await Driver(sales, adapters=trackers[:1]).execute(["report"], inputs=inputs)
    stock = await async_driver.Builder().with_modules(sales).with_adapters(trackers[1]).build()
    await stock.execute(["report"], inputs=inputs)
    for _ in trackers:
        await flushed.acquire()

asyncio.run(main())
"""


def test_the_trackers_of_hamiltons_ui(tmp_path):
    (tmp_path / "sales.py").write_text(SALES)
    environment = os.environ | {"HAMILTON_TELEMETRY_ENABLED": "false", "no_proxy": "*"}
    with ThreadingHTTPServer(("127.0.0.1", 0), TrackerApi) as server:
        server.received = defaultdict(lambda: defaultdict(list))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            command = [sys.executable, "-c", TRACKED, f"http://127.0.0.1:{server.server_port}"]
            subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        finally:
            server.shutdown()

    def sent(user):
        def steady(part):
            return {key: value for key, value in part.items() if not key.endswith("_time")}

        got = json.loads(json.dumps(server.received[user]), object_hook=steady)
        (template,), batches = got["dag_templates"], got.pop("dag_runs_bulk")
        for part in ("nodes", "code_artifacts"):
            template[part].sort(key=lambda each: each["name"])
        for part in ("task_updates", "attributes"):
            got[part] = {each["node_name"]: each for batch in batches for each in batch[part]}
        return got

    assert sent("ours") == sent("stock")
    assert sent("ours async") == sent("stock async")
    assert sent("ours")["task_updates"]["report"]["status"] == "SUCCESS"
