"""What each convenience costs, beside the plainest way to do the same job without it.

Each case takes a size and an exit stack. It returns our call, the peer's, and what both must give.
"""

import asyncio
import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from sdax_hamilton import Driver
from sdax_hamilton.testing import check_cleanup
from tests.benchmarks.shapes import chain
from tests.benchmarks.tables import duration, print_table, times
from tests.benchmarks.timer import forgetting_flows, timed, verify
from tests.flows import build, database

CASES = {}
_MOST_ROUNDS = 5
_ITEMS = """
import sqlite3
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import Limit
def item(count: int) -> Parallelizable[int]: yield from range(count)
def total(work: Collect[int]) -> int: return sum(work)
"""
_WRITE = """
async def work({0}: sqlite3.Connection, item: int) -> int:
    await asyncio.sleep(0)
    return {0}.execute("insert into t values (?)", [item]).rowcount
"""
_TRANSACTION = """
@contextlib.contextmanager
def transaction(db: sqlite3.Connection, item: int) -> Iterator[sqlite3.Connection]:
    with db: yield db
"""
_JOB = """
from hamilton.htypes import Collect, Parallelizable
def item(count: int) -> Parallelizable[int]: yield from range(count)
async def work(item: int) -> int: return 1
def total(work: Collect[int]) -> int: return sum(work)
"""
_SCRIPT = """
import json, sys, job
from sdax_hamilton import Driver
print(json.dumps(Driver(job).execute_sync(["total"], inputs={"count": int(sys.argv[1])})))
"""


def _case(name, peer, sizes):
    def register(set_up):
        CASES[name] = peer, sizes, set_up
        return set_up

    return register


def _fan_out(source, count):
    flow = build(_ITEMS + source)
    with warnings.catch_warnings(action="ignore"):  # That the items take turns is the point.
        plan = Driver(flow).prepare(["total"])
    return flow, partial(plan.execute, inputs={"count": count})


async def _gathered(work, count):
    return {"total": sum(await asyncio.gather(*map(work, range(count))))}


@_case("driver-execute", "a prepared plan", (1, 100))
def _(nodes, stack):
    flow = build(chain(nodes).source())
    driver = Driver(flow)
    ours = partial(driver.execute, flow.OUTPUTS, inputs=flow.INPUTS)
    peer = partial(driver.prepare(flow.OUTPUTS).execute, inputs=flow.INPUTS)
    return ours, peer, chain(nodes).expected()


def _under_a_lock(has_transaction, count, stack):
    own = _TRANSACTION + _WRITE.format("transaction") if has_transaction else _WRITE.format("db")
    flow, ours = _fan_out(database(":memory:") + own, count)

    async def by_hand():
        lock = asyncio.Lock()

        async def work(item):
            async with lock:
                with flow.transaction(db, item) if has_transaction else contextlib.nullcontext():
                    return await flow.work(db, item)

        with flow.db() as db:
            return await _gathered(work, count)

    return ours, by_hand, {"total": count}


_case("turns", "`gather` and a lock", (1_000, 10_000))(partial(_under_a_lock, False))
_case("transactions", "`gather` and a lock", (1_000, 10_000))(partial(_under_a_lock, True))


@_case("limit", "`gather` and a semaphore", (1_000, 10_000))
def _(count, stack):
    source = "@execution(limit=Limit(concurrency=8))\n"
    source += "async def work(item: int) -> int: return await asyncio.sleep(0, 1)"
    flow, ours = _fan_out(source, count)

    def by_hand():
        places = asyncio.Semaphore(8)

        async def work(item):
            async with places:
                return await flow.work(item)

        return _gathered(work, count)

    return ours, by_hand, {"total": count}


def _with_a_hook(is_async, nodes, stack):
    from hamilton import async_driver, driver, lifecycle

    class Hook(lifecycle.NodeExecutionHook):
        def run_before_node_execution(self, **_):
            pass

        def run_after_node_execution(self, **_):
            pass

    flow = build((chain(nodes).made_async() if is_async else chain(nodes)).source())
    if is_async:
        theirs = async_driver.Builder().with_modules(flow).with_adapters(Hook())
        theirs = theirs.build_without_init()
    else:
        theirs = driver.Builder().with_modules(flow).with_adapters(Hook()).build()
    drivers = Driver(flow, adapters=[Hook()]), theirs
    calls = [partial(each.execute, flow.OUTPUTS, inputs=flow.INPUTS) for each in drivers]
    return *calls, chain(nodes).expected()


_case("hooks", "Hamilton's `Driver`", (10, 100))(partial(_with_a_hook, False))
_case("async-hooks", "Hamilton's `AsyncDriver`", (10, 100))(partial(_with_a_hook, True))


def _from_a_shell(on_a_terminal, count, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "job.py").write_text(_JOB)
    (folder / "script.py").write_text(_SCRIPT)

    def run(*arguments):
        reader, writer = os.openpty() if on_a_terminal else os.pipe()
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=writer) as child:
            os.close(writer)
            # A terminal whose other end has closed raises, where a pipe would end.
            with open(reader, "rb") as log, contextlib.suppress(OSError):
                log.read()
            return json.load(child.stdout)

    command = f"-m sdax_hamilton run job.py --output total --input count={count}".split()
    return partial(run, *command), partial(run, "script.py", str(count)), {"total": count}


_case("command", "a script", (1, 100_000))(partial(_from_a_shell, False))
_case("command-progress", "a script", (1, 100_000))(partial(_from_a_shell, True))


@_case("drill", "as many plain runs", (10, 100))
def _(nodes, stack):
    flow = build(chain(nodes).made_resources().source())
    plan = Driver(flow).prepare(flow.OUTPUTS)

    async def drill():
        return (await check_cleanup(plan, inputs=flow.INPUTS)).ok

    async def plain_runs():
        for _ in range(2 * nodes + 2):
            async with plan.open(inputs=flow.INPUTS) as values:
                is_right = values == chain(nodes).expected()
        return is_right

    return drill, plain_runs, True


async def _row(name, size, rounds):
    peer, _, set_up = CASES[name]
    with contextlib.ExitStack() as stack, forgetting_flows():
        *calls, expected = set_up(size, stack)
        quickest = [math.inf, math.inf]
        for _ in range(min(rounds, _MOST_ROUNDS)):
            for position, call in enumerate(calls):
                seconds, result = await timed(call)
                verify(name, result, expected)
                quickest[position] = min(quickest[position], seconds)
    ours, theirs = quickest
    return [f"`{name}`", f"{size:,}", duration(ours), peer, duration(theirs), times(ours / theirs)]


def report(options):
    rows = [
        asyncio.run(_row(name, size, options.rounds))
        for name, (_, sizes, _) in CASES.items()
        if options.wants(name)
        for size in dict.fromkeys(map(options.size, sizes))
    ]
    header = ["Case", "Nodes or items", "Ours", "Peer", "Its time", "Ours over its"]
    print_table("The cost of conveniences", header, rows)
