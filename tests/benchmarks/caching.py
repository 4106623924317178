"""Our cache beside `joblib.Memory` and Hamilton's, and how it bears size."""

import asyncio
import gc
import itertools
import logging
import math
import shutil
import sys
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

from sdax_hamilton import Driver
from tests.benchmarks.tables import duration, memory, met, print_table, times
from tests.benchmarks.timer import result_of, verify
from tests.flows import build

GOALS = {"hit": 3, "miss": 3, "frames": 2, "frames-again": 5, "frames-edited": 5}
CLOCKS = {"Elapsed time": time.perf_counter, "Processor time": time.process_time}
SMALL_NODES = 100
FRAMES = 9
HEADER = "import numpy as np, pandas as pd\nfrom sdax_hamilton import cached\n"


def _small_chain(length):
    return HEADER + "".join(
        f"@cached\ndef n{i}({f'n{i - 1}' if i else 'start'}: int) -> int:\n"
        f"    return {f'n{i - 1}' if i else 'start'} + 1\n"
        for i in range(length)
    )


def _frame_chain(rows, last_step=1):
    """Each frame is `rows` by 10 floats, and the last one is the output."""
    first = f"pd.DataFrame(np.full(({rows}, 10), float(start)), columns=list('abcdefghij'))"
    steps = [1] * (FRAMES - 2) + [last_step]
    return f"{HEADER}@cached\ndef n0(start: int) -> pd.DataFrame:\n    return {first}\n" + "".join(
        f"@cached\ndef n{i + 1}(n{i}: pd.DataFrame) -> pd.DataFrame:\n    return n{i} + {step}\n"
        for i, step in enumerate(steps)
    )


def _module(source, folder):
    """The peers read a function's source from its file, and know it by its module's name."""
    path = folder / "cached_flow.py"
    path.write_text(source)
    module = sys.modules[path.stem] = type(sys)(path.stem)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module, [name for name in vars(module) if name[0] == "n" and name[1:].isdigit()]


def _ours(module, names, cache):
    plan = Driver(module, cache=cache).prepare(names[-1:])

    async def run(start):
        return (await plan.execute(inputs={"start": start}))[names[-1]]

    return run


def _uncached(module, names, cache):
    return _ours(module, names, False)


def _joblib(module, names, cache):
    import joblib

    store = joblib.Memory(cache, verbose=0)
    functions = [store.cache(getattr(module, name)) for name in names]

    def run(value):
        for function in functions:
            value = function(value)
        return value

    return run


def _hamilton(module, names, cache):
    from hamilton import driver

    logging.getLogger("hamilton").setLevel(logging.ERROR)
    built = driver.Builder().with_modules(module).with_cache(path=cache).build()
    return lambda start: built.execute(names[-1:], inputs={"start": start})[names[-1]]


CONTENDERS = {"ours": _ours, "joblib": _joblib, "Hamilton": _hamilton, "no cache": _uncached}


async def _seconds(run, start, expected):
    """By each of the `CLOCKS`."""
    began = [clock() for clock in CLOCKS.values()]
    result = await result_of(lambda: run(start))
    seconds = [clock() - then for clock, then in zip(CLOCKS.values(), began, strict=True)]
    verify("A cached chain", result if type(result) is int else result.iloc[-1, -1], expected)
    return seconds


async def _small_values(make, folder, options):
    """Each figure is a mean over 2,000 calls, so that it includes SQLite's checkpoints."""
    length = options.size(SMALL_NODES)
    run = make(*_module(_small_chain(length), folder), folder / "cache")
    await _seconds(run, -1000, length - 1000)  # This one makes the folder.
    starts = range(0, 1000 * options.size(20), 1000)
    for case in ("miss", "hit"):
        seconds = [await _seconds(run, start, start + length) for start in starts]
        yield case, [sum(each) / len(starts) / length for each in zip(*seconds, strict=True)]


async def _frames(make, folder, options):
    rows = options.size(250_000)
    run = make(*_module(_frame_chain(rows), folder), folder / "cache")
    for case in ("frames", *["frames-again"] * 3):
        yield case, await _seconds(run, 0, FRAMES - 1)
    for step in (20, 300):
        run = make(*_module(_frame_chain(rows, step), folder), folder / "cache")
        yield "frames-edited", await _seconds(run, 0, FRAMES - 2 + step)


async def _compare(options):
    names = list(CONTENDERS) if options.against else ["ours"]
    quickest = {clock: defaultdict(lambda: math.inf) for clock in CLOCKS}
    for cases, measure in ((("hit", "miss"), _small_values), (list(GOALS)[2:], _frames)):
        rounds = min(options.rounds, 5) if any(map(options.wants, cases)) else 0
        for _, name in itertools.product(range(rounds), names):
            gc.collect()
            with tempfile.TemporaryDirectory() as folder:
                async for case, seconds in measure(CONTENDERS[name], Path(folder), options):
                    for clock, each in zip(CLOCKS, seconds, strict=True):
                        quickest[clock][case, name] = min(quickest[clock][case, name], each)
    for clock in CLOCKS:
        _print_comparison(clock, quickest[clock], names, options)


def _print_comparison(title, quickest, names, options):
    rows = []
    for case in filter(options.wants, GOALS):
        goal = GOALS[case]
        row = [f"`{case}`", *(duration(quickest[case, name]) for name in names)]
        if options.against:
            ratio = min(quickest[case, "joblib"], quickest[case, "Hamilton"])
            ratio /= quickest[case, "ours"]
            row += [times(ratio), times(goal), met(ratio >= goal)]
        rows.append(row)
    print_table(
        f"{title}, beside the peers",
        ["Case", *names, *["Better peer over ours", "Goal", "Met"] * bool(options.against)],
        rows,
        f"`hit` and `miss` are for each node of a chain of {SMALL_NODES} that pass on an int. The "
        f"others are for a whole chain of {FRAMES} frames of 20 MB: its first run, its second, and "
        "one after an edit to its last node.",
    )


ITEMS = """
from hamilton.htypes import Collect, Parallelizable
from sdax_hamilton import cached

def item(count: int) -> Parallelizable[int]:
    yield from range(count)

@cached
def text(item: int) -> str:
    return f"{item:0500}"

def is_right(text: str, item: int) -> bool:
    return int(text) == item

def right(is_right: Collect[bool]) -> int:
    return sum(is_right)
"""


async def _many_items(options):
    rows = []
    for count in dict.fromkeys(map(options.size, (1_000, 10_000, 100_000))):
        row = ["`items`", f"{count:,}"]
        for is_traced in (False, True):
            folder = tempfile.mkdtemp()
            plan = Driver(build(ITEMS), cache=folder).prepare(["right"])
            for _ in ("missing", "hitting"):
                if is_traced:
                    tracemalloc.start()
                began = time.process_time()
                verify("The fan-out", await plan.execute(inputs={"count": count}), {"right": count})
                seconds, peak = time.process_time() - began, tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                row.append(memory(peak) if is_traced else duration(seconds / count))
            shutil.rmtree(folder)
        rows.append(row)
    print_table(
        "A cached fan-out",
        ["Case", "Items", "An item, missing", "Hitting", "Peak memory, missing", "Hitting"],
        rows,
        "Times are the processor's. Each item stores 500 characters. The list that is collected "
        "takes 8 bytes an item.",
    )


def report(options):
    asyncio.run(_compare(options))
    if options.wants("items"):
        asyncio.run(_many_items(options))
