"""Each use, small and large, in a script and in a cell of a real kernel."""

import ast
import asyncio
import contextlib
import gc

from tests.benchmarks.compare import ROOT
from tests.benchmarks.tables import duration, print_table
from tests.benchmarks.timer import best, result_of, verify
from tests.benchmarks.uses import USES

_LOAD = """
from time import perf_counter
start = perf_counter()
%load_ext sdax_hamilton
seconds = perf_counter() - start
"""
_MEASURE = """
from tests.benchmarks.width import measure
seconds = await measure({!r}, {}, {})
"""


async def measure(name, size, rounds):
    async with contextlib.AsyncExitStack() as stack:
        call, expected = await USES[name].set_up(size, stack)
        verify(name, await result_of(call), expected)
        gc.collect()
        return (await best(call, rounds))[0]


def _in_script(jobs, options):
    return {job: _run(job[0], measure(*job, options.rounds)) for job in jobs}


def _run(name, coroutine):
    if name != "execute-sync":
        return asyncio.run(coroutine)
    # A script calls it with no loop running. Nothing in this coroutine waits, so none is needed.
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value


def _in_cells(jobs, options):
    from jupyter_client.manager import run_kernel

    with run_kernel(cwd=str(ROOT)) as client:

        def seconds_of(cell):
            reply = client.execute_interactive(
                cell, user_expressions={"it": "seconds"}, output_hook=lambda _: None, timeout=300
            )["content"]
            if reply["status"] != "ok":
                raise RuntimeError(f"{cell}\n" + "\n".join(reply["traceback"]))
            return ast.literal_eval(reply["user_expressions"]["it"]["data"]["text/plain"])

        figures = {"load-ext": seconds_of(_LOAD)}
        return figures | {job: seconds_of(_MEASURE.format(*job, options.rounds)) for job in jobs}


def report(options):
    jobs = [
        (name, size)
        for name, use in USES.items()
        if options.wants(name)
        for size in dict.fromkeys(map(options.size, use.sizes))
    ]
    if not jobs and not options.wants("load-ext"):
        return
    runners = {"script": _in_script, "cell": _in_cells}
    figures = {place: runners[place](jobs, options) for place in options.places}
    rows = []
    for name, size in jobs:
        seconds = [each[name, size] for each in figures.values()]
        costs = [duration(cost) for total in seconds for cost in (total, total / size)]
        rows.append([USES[name].title, f"`{name}`", f"{size:,}", USES[name].unit, *costs])
    if "cell" in figures:
        loads = (each.get("load-ext") for each in figures.values())
        costs = [cost for load in loads for cost in (duration(load) if load else "", "")]
        rows.append(["The first `%load_ext`", "`load-ext`", "", "", *costs])
    places = [heading for place in figures for heading in (f"In a {place}", "A unit")]
    note = "A call is repeated in one cell, with the extension loaded, so this is a loop's cost."
    print_table("Other uses", ["Work", "Case", "Size", "Unit", *places], rows, note)
