"""Large values on Dask and in a process pool, beside the same calls made by hand."""

import asyncio
import itertools
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

from sdax_hamilton import Driver
from tests.benchmarks.tables import duration, met, print_table, times
from tests.benchmarks.timer import result_of, verify
from tests.flows import build

GOALS = {
    "dask-chain": 1.5,
    "dask-frames": 1.5,
    "dask-small": None,
    "dask-diamond": None,
    "dask-shared": None,
    "pool-shared": None,
}
LINKS = 5
SMALL_LINKS = 30
ITEMS = 16
FLOW = """
import numpy as np, pandas as pd
from hamilton.htypes import Collect, Parallelizable

far = execution(executor="far")

@far
def array0(length: int) -> np.ndarray:
    return np.ones(length)

@far
def frame0(length: int) -> pd.DataFrame:
    return pd.DataFrame(np.ones((length, 1)))

@far
def number0(length: int) -> int:
    return length

@far
def doubled(array0: np.ndarray) -> np.ndarray:
    return array0 * 2

@far
def joined(array1: np.ndarray, doubled: np.ndarray) -> float:
    return float(array1.sum() + doubled.sum())

def item() -> Parallelizable[int]:
    yield from range(ITEMS)

@far
def part(table: np.ndarray, item: int) -> float:
    return float(table[item::ITEMS].sum())

def parts(part: Collect[float]) -> float:
    return sum(part)
"""


def _chain(name, kind, links):
    steps = "".join(
        f"@far\ndef {name}{i + 1}({name}{i}: {kind}) -> {kind}: return {name}{i} + 1\n"
        for i in range(links)
    )
    last = f"{name}{links}"
    total = f"float(np.asarray({last}).sum())"
    return f"{steps}@far\ndef {name}s({last}: {kind}) -> float: return {total}\n"


FLOW += _chain("array", "np.ndarray", LINKS) + _chain("frame", "pd.DataFrame", LINKS)
FLOW += _chain("number", "int", SMALL_LINKS)


def _part(table, item):
    return float(table[item::ITEMS].sum())


def _cases(client, pool, length):
    """For each case: our run, the peer's, and the right result."""
    import numpy as np
    import pandas as pd

    flow, table = build(FLOW, ITEMS=ITEMS), np.ones(length)

    def ours(executor, output, **inputs):
        plan = Driver(flow, executors={"far": executor}).prepare([output])

        async def run():
            return (await plan.execute(inputs=inputs))[output]

        return run

    def chain(first, links):
        def run():
            future = client.submit(first, length, pure=False)
            for _ in range(links):
                future = client.submit(lambda value: value + 1, future)
            return client.submit(lambda value: float(np.asarray(value).sum()), future).result()

        return run

    def diamond():
        top = client.submit(lambda length: np.ones(length), length, pure=False)
        sides = client.submit(lambda top: top + 1, top), client.submit(lambda top: top * 2, top)
        return client.submit(lambda one, other: float(one.sum() + other.sum()), *sides).result()

    def scattered():
        sent = client.scatter(table, hash=False)
        return sum(client.gather([client.submit(_part, sent, item) for item in range(ITEMS)]))

    def pooled():
        return sum(pool.map(_part, [table] * ITEMS, range(ITEMS)))

    dask = client.get_executor()
    arrays = chain(lambda length: np.ones(length), LINKS)
    frames = chain(lambda length: pd.DataFrame(np.ones((length, 1))), LINKS)
    numbers = chain(lambda length: length, SMALL_LINKS)
    return {
        "dask-chain": (ours(dask, "arrays", length=length), arrays, length * (LINKS + 1)),
        "dask-frames": (ours(dask, "frames", length=length), frames, length * (LINKS + 1)),
        "dask-small": (ours(dask, "numbers", length=length), numbers, length + SMALL_LINKS),
        "dask-diamond": (ours(dask, "joined", length=length), diamond, 4 * length),
        "dask-shared": (ours(dask, "parts", table=table), scattered, length),
        "pool-shared": (ours(pool, "parts", table=table), pooled, length),
    }


async def _row(case, ours, peer, expected, options):
    runs = [ours, peer] if options.against else [ours]
    quickest = dict.fromkeys(runs, math.inf)
    for _, run in itertools.product(range(options.rounds), runs):
        await asyncio.sleep(0.05)  # The workers are still freeing the last run's arrays.
        began = time.perf_counter()
        result = await result_of(run)
        quickest[run] = min(quickest[run], time.perf_counter() - began)
        verify(case, result, expected)
    row = [f"`{case}`", *map(duration, quickest.values())]
    if options.against:
        ratio, goal = quickest[ours] / quickest[peer], GOALS[case]
        row += [times(ratio), *([times(goal), met(ratio <= goal)] if goal else ["", ""])]
    return row


def report(options):
    if not any(map(options.wants, GOALS)):
        return
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool,
    ):
        cases = _cases(client, pool, options.size(10_000_000))
        rows = [asyncio.run(_row(c, *cases[c], options)) for c in GOALS if options.wants(c)]
    print_table(
        "Arrays of 80 MB, on two workers",
        ["Case", "ours", *["by hand", "Ours over by hand", "Goal", "Met"] * bool(options.against)],
        rows,
        f"A chain makes an array or a frame, adds to it {LINKS} times and sums it; `dask-small` "
        f"adds to an int {SMALL_LINKS} times; in the diamond two nodes read one array. For those, "
        f"by hand is `client.submit` with futures. In the others {ITEMS} items read one array; by "
        "hand is `client.scatter` and `client.submit`, or `pool.map`.",
    )
