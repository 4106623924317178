"""Each use, small and large, in a script and in a cell of a real kernel."""

import ast
import asyncio
import contextlib
import gc

from tests.benchmarks.compare import ROOT
from tests.benchmarks.tables import duration, print_table
from tests.benchmarks.timer import best, forgetting_flows, timed, verify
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
    """The seconds of the first call, and of the best."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(forgetting_flows())
        call, expected = await USES[name].set_up(size, stack)
        gc.collect()
        first, result = await timed(call, at_least=0)
        verify(name, result, expected)
        return first, min(first, (await best(call, rounds))[0])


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
        pairs = (each[name, size] for each in figures.values())
        costs = [duration(cost) for first, least in pairs for cost in (first, least, least / size)]
        rows.append([USES[name].title, f"`{name}`", f"{size:,} {USES[name].units}", *costs])
    places = [title for place in figures for title in (f"First in a {place}", "Best", "Each")]
    note = '"Best" is of many calls in a loop. "Each" is that over the size.'
    print_table("Other uses", ["Work", "Case", "Size", *places], rows, note)
    if "cell" in figures:
        row = ["`%load_ext` in a new kernel", "`load-ext`", duration(figures["cell"]["load-ext"])]
        print_table("The extension", ["Work", "Case", "Time"], [row])
