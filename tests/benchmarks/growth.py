"""How our own time and memory grow with the job."""

import asyncio
import contextlib
import gc
import time
from functools import partial

from sdax_hamilton import Driver
from tests.benchmarks import shapes, sources
from tests.benchmarks.tables import duration, memory, met, print_table
from tests.benchmarks.timer import best, forgetting_flows, timed, verify, weighed
from tests.flows import build

SIZES = [100, 1_000, 10_000, 100_000]
MOST_NODES = 100_000
SHAPES = {
    "deep": (shapes.chain, SIZES),
    "wide": (lambda n: shapes.wide(n).made_async(), SIZES),
    "dense": (shapes.dense, SIZES[:-1]),
    "resources": (lambda n: shapes.layered(n // 10, 10).made_resources(), SIZES),
    "diamonds": (lambda n: shapes.diamonds(n).made_async(), SIZES),
}


def _sizes(options, sizes):
    return dict.fromkeys(map(options.size, sizes))


def _plan(source):
    module = build(source)
    return Driver(module).prepare(module.OUTPUTS), module


async def _open_and_close(plan, module):
    module.LOG.clear()
    async with plan.open(inputs=module.INPUTS) as values:
        outputs = dict(values)
    return outputs, len(module.LOG)


async def _costs(call, count, rounds, weigh=True):
    """The time and the peak memory of a call, each divided by `count`; and its result."""
    size = memory((await weighed(call))[0] / count) if weigh else ""
    gc.collect()
    seconds, result = await best(call, rounds)
    return [duration(seconds / count), size], result


async def _graph_row(name, shape, options):
    nodes = len(shape.needs)
    costs = partial(
        _costs,
        count=shape.edges if name == "dense" else nodes,
        rounds=options.rounds,
        # Tracing makes a call five times slower.
        weigh=options.weigh_all or nodes < MOST_NODES,
    )
    module = build(shape.source())
    building, driver = await costs(partial(Driver, module))
    planning, plan = await costs(partial(driver.prepare, module.OUTPUTS))
    running, result = await costs(partial(_open_and_close, plan, module))
    verify(name, result, (shape.expected(), len(shape.releases)))
    return [f"{nodes:,}", f"{shape.edges:,}", *building, *planning, *running]


async def _graph(name, options):
    make, sizes = SHAPES[name]
    for size in _sizes(options, sizes):
        with forgetting_flows():
            yield await _graph_row(name, make(size), options)


@contextlib.contextmanager
def _collector_off():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


async def _overlapping(name, options):
    plan, module = _plan(sources.REQUEST)

    async def run_at_once(runs):
        module.Handle.released = 0
        calls = (plan.execute(inputs={"dsn": "shop", "user": user}) for user in range(runs))
        return await asyncio.gather(*calls), module.Handle.released

    for runs in _sizes(options, [1, 100, 1_000, 10_000]):
        costs, result = await _costs(partial(run_at_once, runs), runs, options.rounds)
        verify(name, result, ([{"response": 111 * user + 3} for user in range(runs)], 4 * runs))
        with _collector_off():
            uncollected, _ = await best(partial(run_at_once, runs), options.rounds)
        yield [f"{runs:,}", *costs, duration(uncollected / runs)]


async def _failed_runs(name, options):
    failing = "def response(profile: int, orders: int, offers: int) -> int: raise ValueError"
    plan, module = _plan(sources.REQUEST + failing)
    runs = options.size(50_000)

    async def fail_in_turn():
        for _ in range(runs):
            with contextlib.suppress(ExceptionGroup):
                await plan.execute(inputs=module.INPUTS)

    with _collector_off():
        peak, _ = await weighed(fail_in_turn)
    verify(name, module.Handle.released, 4 * runs)
    yield [f"{runs:,}", memory(peak)]


async def _fan_out(name, options):
    for items in _sizes(options, [1_000, 10_000, 100_000]):
        plan, module = _plan(sources.fan_out(items, "@execution(concurrency=50)", yielding=True))
        call = partial(plan.execute, inputs=module.INPUTS)
        peak, result = await weighed(call)
        verify(name, result, {"total": items * (items - 1)})
        seconds, _ = await best(call, options.rounds)
        yield [f"{items:,}", duration(seconds / items), memory(peak), memory(peak / items)]


async def _critical_path(name, options):
    for nodes in _sizes(options, [20, 60, 200]):
        shape = shapes.tangle(nodes, options.size(300) / 1000, seed=nodes)
        plan, module = _plan(shape.source())
        running, scope = await timed(partial(plan.open, inputs=module.INPUTS), at_least=0)
        verify(name, dict(scope), shape.expected())
        releasing, _ = await timed(scope.aclose, at_least=0)
        verify(name, len(module.LOG), nodes)
        for phase, took, sleeps in (
            ("run", running, shape.waits),
            ("release", releasing, shape.releases),
        ):
            path = shape.critical_path(sleeps)
            over = took / path - 1
            yield [
                str(nodes),
                phase,
                duration(path),
                duration(took),
                f"{over:.1%}",
                met(over < 0.02),
            ]


async def _refusal(name, options):
    # Copies of one function cost no compiling, so even the smallest run can pass the limit.
    module = build("def n0(x: int) -> int: return x")
    for i in range(1, MOST_NODES + 1):
        copy = type(module.n0)(module.n0.__code__, vars(module), f"n{i}")
        copy.__qualname__, copy.__annotations__ = copy.__name__, module.n0.__annotations__
        setattr(module, copy.__name__, copy)
    start, message = time.perf_counter(), ""
    try:
        Driver(module).prepare(["n0"])
    except ValueError as error:
        message = str(error)
    seconds = time.perf_counter() - start
    vars(module).clear()
    verify(f"Naming the limit in {message!r}", f"{MOST_NODES:,}" in message, True)
    yield [f"{MOST_NODES + 1:,}", duration(seconds)]


TABLES = [
    (
        "Time and peak memory for each node",
        "`deep` is a sync chain, and `wide` async nodes side by side. `dense` has as many layers "
        "as nodes in a layer, fully connected; its figures are for each edge, and it stops at "
        "a million. `resources` is "
        "layers of 10, each node with a shutdown. `diamonds` is unrelated diamonds of four async "
        "nodes. A run includes its release. Memory at 100,000 nodes needs `--weigh-all`.",
        ["Nodes", "Edges", "`Driver`", "Memory", "`prepare`", "Memory", "Run", "Memory"],
        dict.fromkeys(SHAPES, _graph),
    ),
    (
        "Overlapping runs of the request",
        "",
        ["Runs", "Time a run", "Memory a run", "Time with the collector off"],
        {"overlapping": _overlapping},
    ),
    (
        "Fan-out at `concurrency=50`",
        "Each item awaits `sleep(0)`. The memory includes the results.",
        ["Items", "Time an item", "Peak memory", "Memory an item"],
        {"fan-out": _fan_out},
    ),
    (
        "Random graphs of resources that sleep",
        "Each sleep is 30 to 300 ms. The loop's timers are late by up to 1 ms, and that counts.",
        ["Nodes", "Phase", "Critical path", "Took", "Over", "Within 2%"],
        {"critical-path": _critical_path},
    ),
    (
        "Failed runs of the request, with the collector off",
        "",
        ["Runs", "Peak memory"],
        {"failed-runs": _failed_runs},
    ),
    ("Past the limit", "", ["Nodes", "Refused in"], {"refusal": _refusal}),
]


async def _rows(cases, options):
    _plan(shapes.chain(1).source())  # Lazy imports are no part of the first figure.
    return [
        [f"`{name}`", *row]
        for name, rows_of in cases.items()
        if options.wants(name)
        async for row in rows_of(name, options)
    ]


def report(options):
    for title, note, header, cases in TABLES:
        print_table(title, ["Case", *header], asyncio.run(_rows(cases, options)), note)
