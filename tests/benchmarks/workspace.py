"""What a workspace's call costs beyond the work, beside running everything again."""

import asyncio
import time
from itertools import pairwise

import numpy as np
import pandas as pd

from tests.benchmarks.tables import duration, met, print_table
from tests.benchmarks.timer import verify
from tests.workspace.editing import Flow

NODES = 200
FRAMES = 9
HELPER = "STEP = 1\ndef _add(n): return n + STEP\n"
LAST = "def last({0}: {1}) -> int: return int({2}) + 0\n"


def _chain(length, head="def", decorator=""):
    names = ["start", *(f"n{n}" for n in range(length - 1))]
    return (
        HELPER
        + "".join(
            f"{decorator}{head} {name}({before}: int) -> int: return _add({before})\n"
            for before, name in pairwise(names)
        )
        + LAST.format(names[-1], "int", names[-1])
    ), length - 1


def _decorated(length):
    source, result = _chain(length, decorator="@tag(owner='me')\n")
    return "from hamilton.function_modifiers import tag\n" + source, result


def _frames(rows):
    first = f"pd.DataFrame(np.full(({rows}, 10), float(start)))"
    return (
        f"def n0(start: int) -> pd.DataFrame: return {first}\n"
        + "".join(
            f"def n{n + 1}(n{n}: pd.DataFrame) -> pd.DataFrame: return n{n} + 1\n"
            for n in range(FRAMES - 1)
        )
        + LAST.format(f"n{FRAMES - 1}", "pd.DataFrame", f"n{FRAMES - 1}.iloc[0, 0]")
    ), FRAMES - 1


def _items(count):
    return (
        f"def item(start: int) -> Parallelizable[int]: yield from range({count})\n"
        "def one(item: int) -> int: return 1\n"
        "def part(one: int) -> int: return one + 0\n"
        "def last(part: Collect[int]) -> int: return sum(part) // max(part) + max(part) - 1\n"
    ), count


CASES = {
    "chain": ("200 sync nodes", lambda size: _chain(size(NODES)), True),
    "chain-async": ("200 async nodes", lambda size: _chain(size(NODES), "async def"), True),
    "decorated": ("200 nodes under `@tag`", lambda size: _decorated(size(NODES)), True),
    "frames": ("9 frames of 80 MB", lambda size: _frames(size(1_000_000)), False),
    "items": ("2 nodes for each of 2,000 items", lambda size: _items(size(2_000)), False),
}


async def _measure(source, result, rounds):
    flow = Flow(source, np=np, pd=pd)

    async def call(expected):
        began = time.process_time()
        values = await ws.execute(["last"])
        seconds = time.process_time() - began
        verify("The workspace", values["last"], expected)
        return seconds

    async with flow.workspace({"start": 0}) as ws:
        first, idle, edited = await call(result), [], []
        for edit in range(rounds):
            idle.append(await call(result + edit))
            flow.run(source.replace(" + 0\n", f" + {edit + 1}\n"))
            edited.append(await call(result + edit + 1))
    return first, min(idle), min(edited)


def report(options):
    rows = []
    for name, (what, make, has_goal) in CASES.items():
        if options.wants(name):
            first, idle, edited = asyncio.run(_measure(*make(options.size), options.rounds))
            goal = met(idle < 0.02 and edited < 0.05) if has_goal else ""
            rows.append([f"`{name}`", what, *map(duration, (first, idle, edited)), goal])
    print_table(
        "A call of a workspace",
        ["Case", "Dataflow", "First call", "Nothing stale", "After an edit", "Under 20 and 50 ms"],
        rows,
        "Processor time. The edit makes a new module, in which only the last call differs.",
    )
