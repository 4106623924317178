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

GOALS = {"dask-chain": 1.5, "dask-shared": None, "pool-shared": None}
LINKS = 5
ITEMS = 16
FLOW = """
import numpy as np
from hamilton.htypes import Collect, Parallelizable

@execution(executor="far")
def n0(length: int) -> np.ndarray:
    return np.ones(length)

def item() -> Parallelizable[int]:
    yield from range(ITEMS)

@execution(executor="far")
def part(table: np.ndarray, item: int) -> float:
    return float(table[item::ITEMS].sum())

def parts(part: Collect[float]) -> float:
    return sum(part)
""" + "".join(
    f'@execution(executor="far")\ndef n{i + 1}(n{i}: np.ndarray) -> np.ndarray:\n'
    f"    return n{i} + 1\n"
    for i in range(LINKS)
)
FLOW += f"""
@execution(executor="far")
def total(n{LINKS}: np.ndarray) -> float:
    return float(n{LINKS}.sum())
"""


def _part(table, item):
    return float(table[item::ITEMS].sum())


def _cases(client, pool, length):
    """For each case: our run, the peer's, and the right result."""
    import numpy as np

    flow, table = build(FLOW, ITEMS=ITEMS), np.ones(length)

    def ours(executor, output, **inputs):
        plan = Driver(flow, executors={"far": executor}).prepare([output])

        async def run():
            return (await plan.execute(inputs=inputs))[output]

        return run

    def chain():
        future = client.submit(lambda length: np.ones(length), length, pure=False)
        for _ in range(LINKS):
            future = client.submit(lambda array: array + 1, future)
        return client.submit(lambda array: float(array.sum()), future).result()

    def scattered():
        sent = client.scatter(table, hash=False)
        return sum(client.gather([client.submit(_part, sent, item) for item in range(ITEMS)]))

    def pooled():
        return sum(pool.map(_part, [table] * ITEMS, range(ITEMS)))

    dask = client.get_executor()
    return {
        "dask-chain": (ours(dask, "total", length=length), chain, length * (LINKS + 1)),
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
        f"The chain makes an array, adds to it {LINKS} times and sums it; by hand is "
        f"`client.submit` with futures. In the others {ITEMS} items read one array; by hand is "
        "`client.scatter` and `client.submit`, or `pool.map`.",
    )
