"""What is compared, who takes part, and the goals."""

from dataclasses import dataclass, field

from tests.benchmarks import sources
from tests.benchmarks.shapes import chain, layered, wide

NOTE = (
    "A layered graph has 10 layers of 20 nodes (30 of 30 for the build); each node needs the one "
    "above it and one more of that layer, chosen at random. Its async quarter is scattered at "
    'random. Async nodes return at once, or await `sleep(0)` where marked "yielding". Each query '
    "of a request awaits `sleep(0)`. Every node that no other needs is an output. Hamilton's "
    "dynamic executor gets 1,000 items, as it needs over a minute for 10,000. By hand, items run "
    "under `gather` with a semaphore of 64, and async ones await `sleep(0)`. Bare SDAX runs one "
    "empty task for each node, with the same edges and sleeps."
)


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    sources: dict
    """The source text for each contender that takes part."""
    expected: object
    goals: dict = field(default_factory=dict)
    """For some contenders, the least that their figure over ours should be."""
    measure: str = "run"
    """A method of `worker.Entry`."""
    limit: float | None = None
    """The most that our own figure should be."""
    releases: int = 0
    expected_of: dict = field(default_factory=dict)


def _same(source, *peers):
    return dict.fromkeys(["ours", "reference", *peers], source)


def _graph(name, title, shape, goal):
    nodes = len(shape.needs)
    sync_peers = [] if shape.waits else ["hamilton-sync", "pipefunc"]
    texts = _same(shape.source(), "hamilton-async", *sync_peers)
    if shape.waits:
        texts["sdax"] = sources.bare_sdax(shape)
    goals = {"reference": goal, "hamilton-async": 2 if nodes >= 10 else 1}
    goals |= dict.fromkeys(sync_peers if nodes >= 100 else [], 2)
    return Case(name, title, texts, shape.expected(), goals, expected_of={"sdax": nodes})


def _graphs(size):
    line, row, layers = chain(size(100)), wide(size(100)), layered(size(10), size(20))
    yield _graph("one", "One node", chain(1), 2)
    yield _graph("chain-10", "Chain of 10 sync nodes", chain(size(10)), 1)
    yield _graph("chain", "Chain of 100 sync nodes", line, 25)
    yield _graph("wide", "100 sync nodes side by side", row, 1)
    yield _graph("layered", "Layered graph of 200 sync nodes", layers, 20)
    for name, title, shape, share, goal in [
        ("one-async", "One async node", chain(1), 1, 2),
        ("chain-async", "Chain of 100 async nodes", line, 1, 20),
        ("layered-async", "Layered graph, a quarter async", layers, 0.25, 4),
        ("wide-async", "100 async nodes side by side", row, 1, 3),
    ]:
        yield _graph(name, title, shape.made_async(None, share), goal)
        yield _graph(f"{name}-yield", f"{title}, yielding", shape.made_async(0, share), goal)


def _many_items(size):
    for name, what, full, body, source_is_async, goal in [
        ("items-sync", "sync items", 10_000, "sync", False, 4),
        ("items-async-1000", "async items", 1_000, "async", False, 1),
        ("items-async", "async items", 10_000, "async", False, 1),
        ("items-async-100000", "async items", 100_000, "async", False, 1),
        ("items-streamed", "async items from an async source", 10_000, "async", True, 1),
        ("items-chain", "items of three nodes, one with retries", 10_000, "chain", False, 1),
        ("items-diamond", "items of two async nodes side by side", 10_000, "diamond", False, 1),
    ]:
        items = size(full)
        texts = sources.many_items(items, body, source_is_async)
        yield Case(
            name, f"{full:,} {what}", texts, {"total": items * (items - 1)}, {"asyncio": goal}
        )


def cases(size):
    """`size` maps each full size to the one to use."""
    yield from _graphs(size)
    yield Case(
        "request",
        "A request: four resources, three queries",
        {
            **_same(sources.REQUEST),
            "hamilton-async": sources.REQUEST_WITH_STACK,
            "dishka": sources.REQUEST_IN_DISHKA,
            "asyncio": sources.REQUEST_BY_HAND,
        },
        sources.RESPONSE,
        {"reference": 2.5, "hamilton-async": 1},
        releases=4,
    )
    yield Case(
        "borrowed",
        "A request on a shared pool",
        {"ours": sources.REQUEST_IN_SCOPE, "reference": sources.REQUEST_GIVEN_POOL},
        sources.RESPONSE,
        {"reference": 2},
        releases=3,
    )
    items = size(100_000)
    yield Case(
        "list",
        "A 100,000-item list through three nodes, checked",
        _same(sources.long_list(items)),
        {"count": items},
        {"reference": 50},
    )
    items = size(1_000)
    yield Case(
        "fan-out",
        "Fan-out of 1,000 trivial items",
        dict.fromkeys(["ours", "hamilton-dynamic"], sources.fan_out(items)),
        {"total": items * (items - 1)},
        {"hamilton-dynamic": 5},
    )
    yield from _many_items(size)
    seconds = size(100) / 1000
    yield Case(
        "blocking",
        "Eight blocking nodes of 0.1 s",
        {
            "ours": sources.blocking(8, seconds, '@execution(executor="thread")'),
            "reference": sources.blocking(8, seconds),
        },
        {f"n{i}": 1 for i in range(8)},
        limit=0.15,
    )
    shape = layered(size(30), size(30))
    yield Case(
        "build",
        "`Driver` and `prepare`, 900 nodes",
        _same(shape.source()),
        shape.expected(),
        {"reference": 2},
        measure="build",
    )
    for name, statement, goals in [
        ("import", "import sdax_hamilton", {"reference": 10}),
        ("import-driver", "from sdax_hamilton import Driver", {}),
    ]:
        texts = _same(f"{chain(1).source()}STATEMENT = {statement!r}")
        yield Case(name, f"`{statement}`", texts, chain(1).expected(), goals, measure="start")
    length = size(50_000_000)
    yield Case(
        "memory",
        "Peak memory, a chain of 20 values of 50 MB",
        _same(sources.large_values(20, length), "hamilton-async", "hamilton-sync"),
        {"length": length},
        {"reference": 8},
        measure="memory",
        limit=200e6,
    )
