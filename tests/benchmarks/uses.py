"""Everything else that a user calls.

Each use takes a size and an exit stack, and returns the call to time and what it must give.
"""

from dataclasses import dataclass
from functools import partial

from sdax_hamilton import Driver, failure_tree
from sdax_hamilton._render.table import table_html
from tests.benchmarks import sources
from tests.benchmarks.shapes import chain, layered, wide
from tests.flows import build

USES = {}
_MODIFIERS = "from hamilton.function_modifiers import *\n"
_FAILING_RELEASE = "raise OSError('cannot close')"
_ROWS = """
INPUTS = {{"rows": [{{"id": i, "year": 2000, "count": 1}} for i in range({})]}}
OUTPUTS = ["copied"]
def copied(rows: list[dict[str, int]]) -> list[dict[str, int]]:
    return rows.copy()
"""


@dataclass(frozen=True)
class Use:
    title: str
    units: str
    sizes: tuple
    set_up: object


def _use(name, title, units="nodes", sizes=(10, 1_000)):
    def register(set_up):
        USES[name] = Use(title, units, sizes, set_up)
        return set_up

    return register


def _plan(source, observers=()):
    module = build(source)
    return Driver(module, observers=observers).prepare(module.OUTPUTS), module


def _execute(source):
    plan, module = _plan(source)
    return partial(plan.execute, inputs=module.INPUTS)


def _resources(nodes):
    return layered(nodes // 10, 10).made_resources()


async def _scope(shape, stack):
    plan, module = _plan(shape.source())
    scope = await plan.open(inputs=module.INPUTS)
    stack.push_async_callback(scope.aclose)
    return scope, module


async def _failure(call):
    try:
        await call()
    except ExceptionGroup as group:
        return group


def _failing_releases(nodes):
    shape = wide(nodes).made_resources()
    plan, module = _plan(shape.source().replace("LOG.append(None)", _FAILING_RELEASE))

    async def open_and_close():
        async with plan.open(inputs=module.INPUTS):
            pass

    return partial(_failure, open_and_close)


async def _chain_under(decorator, nodes, stack, is_async=False):
    shape = chain(nodes).made_async() if is_async else chain(nodes)
    prelude = _MODIFIERS + "def _same(value: int) -> int: return value\n"
    return _execute(prelude + shape.source(decorator)), shape.expected()


for _name, _decorator, _is_async in [
    ("plain", "", False),
    ("tag", "@tag(team='data')", False),
    ("check-output", "@check_output(range=(0, 10**7), importance='fail')", False),
    ("pipe-output", "@pipe_output(step(_same))", False),
    ("timeout", "@execution(timeout=10)", True),
    ("retries", "@execution(retries=2)", True),
    ("concurrency", "@execution(concurrency=4)", True),
    ("rate", "@execution(rate=1e9)", True),
    ("thread", "@execution(executor='thread')", False),
]:
    _title = f"Run a chain under `{_decorator}`" if _decorator else "Run a plain chain"
    _use(_name, _title)(partial(_chain_under, _decorator, is_async=_is_async))


def _parameterized(nodes):
    return f"""{_MODIFIERS}
INPUTS = {{"x": 1}}
OUTPUTS = [f"n{{i}}" for i in range({nodes})]
@parameterize(**{{f"n{{i}}": {{"y": value(i)}} for i in range({nodes})}})
def add(x: int, y: int) -> int:
    return x + y
"""


@_use("parameterize", "Run the nodes of one `@parameterize`")
async def _(nodes, stack):
    return _execute(_parameterized(nodes)), {f"n{i}": 1 + i for i in range(nodes)}


async def _build(source_of, nodes, stack):
    module = build(source_of(nodes))
    return lambda: Driver(module).prepare(module.OUTPUTS).outputs, tuple(module.OUTPUTS)


def _validated(nodes):
    return _MODIFIERS + chain(nodes).source("@check_output(range=(0, 10**7))")


_use("build-parameterize", "Build one `@parameterize`")(partial(_build, _parameterized))
_use("build-check-output", "Build a chain under `@check_output`")(partial(_build, _validated))


@_use("observers", "Run a chain with an observer")
async def _(nodes, stack):
    events = []
    plan, module = _plan(chain(nodes).source(), [events.append])

    async def run():
        events.clear()
        return await plan.execute(inputs=module.INPUTS), len(events) >= 2 * nodes

    return run, (chain(nodes).expected(), True)


@_use("block", "`async with plan.open()`", "resources")
async def _(nodes, stack):
    plan, module = _plan(_resources(nodes).source())

    async def run():
        async with plan.open(inputs=module.INPUTS) as values:
            return dict(values)

    return run, _resources(nodes).expected()


@_use("scope", "`await plan.open()` and `aclose`", "resources")
async def _(nodes, stack):
    plan, module = _plan(_resources(nodes).source())

    async def run():
        scope = await plan.open(inputs=module.INPUTS)
        values = dict(scope)
        await scope.aclose()
        return values

    return run, _resources(nodes).expected()


@_use("step", "`await plan.open()`, and `step` to the end", "resources")
async def _(nodes, stack):
    plan, module = _plan(_resources(nodes).source())

    async def run():
        async with await plan.open(inputs=module.INPUTS) as scope:
            return {await scope.step() for _ in range(nodes)}

    return run, set(_resources(nodes).needs)


@_use("within", "Run one node `within=` a scope", "resources")
async def _(nodes, stack):
    scope, _ = await _scope(wide(nodes).made_resources(), stack)
    inner = build("def answer(n0: int) -> int: return n0 + 41")
    return Driver(inner).prepare(["answer"], within=scope).execute, {"answer": 42}


@_use("fan-out", "Fan out", "items", (10, 10_000))
async def _(items, stack):
    return _execute(sources.fan_out(items)), {"total": items * (items - 1)}


@_use("failing", "Run a chain whose last node fails")
async def _(nodes, stack):
    last = f"OUTPUTS = ['bad']\ndef bad(n{nodes - 1}: int) -> int: raise ValueError('no')"
    execute = _execute(chain(nodes).source() + last)

    async def run():
        return [str(error) for error in (await _failure(execute)).exceptions]

    return run, ["no"]


@_use("failing-releases", "Run with every release failing", "failures")
async def _(nodes, stack):
    fail = _failing_releases(nodes)

    async def run():
        return len((await fail()).exceptions)

    return run, nodes


@_use("tree", "The failure tree, as text and HTML", "failures")
async def _(nodes, stack):
    group = await _failing_releases(nodes)()

    def show():
        tree = failure_tree(group)
        return len(tree.failures), "OSError" in str(tree), "OSError" in tree._repr_html_()

    return show, (nodes, True, True)


@_use("visualize", "`visualize`, laid out as SVG")
async def _(nodes, stack):
    plan, _ = _plan(layered(nodes // 10, 10).source())
    return lambda: "n0_0" in plan.visualize().pipe(format="svg", encoding="utf-8"), True


@_use("table", "The table, as HTML", "resources")
async def _(nodes, stack):
    scope, _ = await _scope(_resources(nodes), stack)
    return lambda: "held" in table_html(scope._history, scope._run.loop.time()), True


@_use("timeline", "The timeline, as HTML", "resources")
async def _(nodes, stack):
    scope, _ = await _scope(_resources(nodes), stack)
    return lambda: "n0_" in scope.timeline()._repr_html_(), True


@_use("rows", "Check `list[dict[str, int]]` in and out", "rows", (10, 200_000))
async def _(rows, stack):
    plan, module = _plan(_ROWS.format(rows))
    return partial(plan.execute, inputs=module.INPUTS), {"copied": module.INPUTS["rows"]}


# Last, because it patches a kernel's loop.
@_use("execute-sync", "`execute_sync` of a chain")
async def _(nodes, stack):
    plan, module = _plan(chain(nodes).source())
    return partial(plan.execute_sync, inputs=module.INPUTS), chain(nodes).expected()
