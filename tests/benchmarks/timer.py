"""How everything here is timed, weighed and checked."""

import asyncio
import contextlib
import gc
import linecache
import math
import sys
import time
import tracemalloc

BATCH_SECONDS = 0.01


async def result_of(call):
    result = call()
    return await result if asyncio.iscoroutine(result) else result


async def timed(call, at_least=BATCH_SECONDS):
    """The mean seconds of a call over one batch, and its last result. The collector stays on."""
    calls, elapsed, start = 0, 0.0, time.perf_counter()
    while not calls or elapsed < at_least:
        result = call()
        if asyncio.iscoroutine(result):
            result = await result
        calls += 1
        elapsed = time.perf_counter() - start
    return elapsed / calls, result


async def best(call, rounds, budget=0.3):
    """The quickest batch, and the last result. Rounds stop once `budget` seconds are spent."""
    quickest, deadline = math.inf, time.perf_counter() + budget
    for _ in range(rounds):
        seconds, result = await timed(call)
        quickest = min(quickest, seconds)
        if time.perf_counter() > deadline:
            break
    return quickest, result


async def weighed(call):
    """The most bytes that one call had allocated at once, and its result."""
    gc.collect()
    tracemalloc.start()
    try:
        result = await result_of(call)
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def forgetting_flows():
    """Drop the modules built inside, or the collector would walk them in every later case."""
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.startswith("flow_"):
            del sys.modules[name]
            linecache.cache.pop(f"{name}.py", None)


def verify(what, got, expected):
    if got != expected:
        raise AssertionError(f"{what} gave {got!r:.200}, but should give {expected!r:.200}.")
