"""The work that `timings` times. It imports no Jupyter, so that it can run as in a script too.

Each function prepares its work, and returns a coroutine function that does it once.
"""

import gc
import itertools
import tempfile
import time
from functools import cache
from itertools import pairwise

from sdax_hamilton import Driver
from tests.workspace.editing import Flow

RESOURCE = "@contextmanager\ndef start() -> Iterator[int]: yield 0\n"
START = "def start() -> int: return 0\n"
BUSY = "for _ in range(90_000): pass"


def _chain(length, first=START, head="def", body="pass"):
    names = ["start", *(f"n{n}" for n in range(length - 2)), "last"]
    nodes = (
        f"{head} {b}({a}: int) -> int:\n {body}\n return {a} + 1\n" for a, b in pairwise(names)
    )
    return "from hamilton.function_modifiers import tag\n" + first + "".join(nodes)


def _items(count, head="def"):
    return (
        "from sdax_hamilton import cached\n"
        f"def item() -> Parallelizable[int]: yield from range({count})\n"
        f"{head} one(item: int) -> int: return 1\n"
        "def last(one: Collect[int]) -> int: return sum(one) - 1\n"
    )


def _stream(count):
    return (
        f"async def rows() -> AsyncIterator[int]:\n for _ in range({count}): yield 1\n"
        "async def last(rows: AsyncIterator[int]) -> int: return sum([n async for n in rows]) - 1\n"
    )


def _plan(source, **options):
    return Driver(Flow(source).module, **options).prepare(["last"])


def executed(source, size, calls=1, **options):
    plan = _plan(source, **options)

    async def work():
        for _ in range(calls):
            assert (await plan.execute())["last"] == size - 1

    return work


def in_blocks(source, size, calls):
    plan = _plan(source)

    async def work():
        for _ in range(calls):
            async with plan.open() as values:
                assert values["last"] == size - 1

    return work


def opened(source, size):
    plan = _plan(source)

    async def work():
        scope = await plan.open()
        assert scope["last"] == size - 1
        await scope.aclose()

    return work


def from_the_cache(size):
    return executed(_items(size, "@cached\ndef"), size, cache=tempfile.mkdtemp(dir="."))


def in_a_new_workspace(source, size):
    flow = Flow(source)

    async def work():
        async with flow.workspace() as ws:
            assert (await ws.execute(["last"]))["last"] == size - 1

    return work


def in_a_workspace(source, size, *, edits=False):
    """The workspace is made by the first call, which is not timed, and holds no resource."""
    flow, numbers = (
        Flow(f"{source}def end(last: int) -> int: return last + EDIT\n"),
        itertools.count(),
    )
    workspace = cache(flow.workspace)

    async def work():
        flow.module.EDIT = next(numbers) if edits else 0
        assert (await workspace().execute(["end"]))["end"] == size - 1 + flow.module.EDIT

    return work


def _sized(name, what, sizes, prepare):
    return {f"{name}-{n}": (what.format(f"{n:,}"), lambda n=n: prepare(n)) for n in sizes}


NODES, ITEMS = (200, 2_000), (10_000, 100_000)
_TAGGED = "@tag(owner='me')\ndef"
CASES = {
    **_sized("execute", "20,000 `execute` calls of {} nodes", (2, 100),
             lambda n: executed(_chain(n), n, 20_000)),
    **_sized("block", "10,000 `async with` of {} nodes and a resource", (2, 100),
             lambda n: in_blocks(_chain(n, RESOURCE), n, 10_000)),
    **_sized("busy", "{} nodes that compute, opened", (200,),
             lambda n: opened(_chain(n, body=BUSY), n)),
    **_sized("open", "{} trivial nodes, opened", NODES, lambda n: opened(_chain(n), n)),
    **_sized("sync", "{} sync items", ITEMS, lambda n: executed(_items(n), n)),
    **_sized("async", "{} async items", ITEMS, lambda n: executed(_items(n, "async def"), n)),
    **_sized("cached", "{} items from the cache", ITEMS, from_the_cache),
    **_sized("stream", "A stream of {} elements", (100_000, 1_000_000),
             lambda n: executed(_stream(n), n)),
    **_sized("new", "A new workspace of {} nodes", NODES,
             lambda n: in_a_new_workspace(_chain(n), n)),
    **_sized("idle", "A workspace of {} nodes, none stale", NODES,
             lambda n: in_a_workspace(_chain(n), n)),
    **_sized("tagged", "The same, with {} under `@tag`", NODES,
             lambda n: in_a_workspace(_chain(n, head=_TAGGED), n)),
    **_sized("edit", "A workspace of {} nodes, the last stale", NODES,
             lambda n: in_a_workspace(_chain(n), n, edits=True)),
    **_sized("new-items", "A new workspace of {} items", ITEMS,
             lambda n: in_a_new_workspace(_items(n), n)),
    **_sized("edit-items", "A workspace of {} items, and a stale node after them", ITEMS,
             lambda n: in_a_workspace(_items(n), n, edits=True)),
}  # fmt: skip

_prepared = {}


async def prepare(case):
    """Do the case once, to fill what it keeps, and drop the one before it."""
    _prepared["work"] = CASES[case][1]()
    await _prepared["work"]()


async def seconds():
    """The processor time of all threads, and so that of the one which draws."""
    gc.collect()
    began = time.process_time()
    await _prepared["work"]()
    return time.process_time() - began
