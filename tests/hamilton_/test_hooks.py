"""`Driver(adapters=...)`, with hooks that record what they are given."""

import asyncio
import subprocess
import sys

import pytest
from hamilton import async_driver, base, lifecycle
from hamilton.driver import Builder
from hamilton.execution.executors import SynchronousLocalTaskExecutor
from hamilton.lifecycle import base as hooks

from sdax_hamilton import Driver
from sdax_hamilton.testing import check_cleanup, faked
from tests.flows import build, until

PRICES = """
    from hamilton.function_modifiers import check_output, parameterize, tag, value
    def net(price: float, count: int = 1) -> float:
        "Before tax."
        if price < 0: raise ValueError("negative")
        return price * count
    @tag(owner="tax")
    @check_output(range=(0, 100), importance="warn")
    def tax(net: float, rate: float) -> float: return net * rate
    @parameterize(low={"extra": value(1.0)}, high={"extra": value(2.0)})
    def total(tax: float, extra: float) -> float: return tax + extra
"""
HELD = """
    from hamilton.htypes import Collect, Parallelizable
    @contextlib.contextmanager
    def db() -> Iterator[list]:
        LOG.append("acquired")
        try: yield ["secret"]
        except BaseException: LOG.append("rolled back"); raise
        LOG.append("committed")
    def size(db: list) -> int: return len(db)
    async def stuck(db: list) -> int: await asyncio.Event().wait()
    @execution(retries=1, initial_delay=0)
    def flaky() -> int:
        LOG.append("attempt")
        if LOG.count("attempt") == 1: raise ConnectionError
        return 1
"""
PAGES = """
    from hamilton.htypes import Collect, Parallelizable
    def page() -> Parallelizable[int]: yield from range(2)
    def words(page: int) -> int: return page * 10
    def total(words: Collect[int]) -> int: return sum(words)
"""


class Recorder(lifecycle.NodeExecutionHook, lifecycle.GraphExecutionHook):
    def __init__(self, calls=None, fails_in=None):
        self.calls, self.fails_in = [] if calls is None else calls, fails_in

    def note(self, what, **details):
        self.calls.append((what, details))
        if what == self.fails_in:
            raise KeyError(what)

    def of(self, what):
        return [details for name, details in self.calls if name == what]

    def run_before_graph_execution(self, **details):
        self.note("start", **details)

    def run_before_node_execution(self, **details):
        self.note(f"before {details['node_name']}", **details)

    def run_after_node_execution(self, **details):
        self.note(f"after {details['node_name']}", **details)

    def run_after_graph_execution(self, **details):
        self.note("end", **details)


class AsyncRecorder(
    hooks.BasePostGraphConstructAsync,
    hooks.BasePreGraphExecuteAsync,
    hooks.BasePreNodeExecuteAsync,
    hooks.BasePostNodeExecuteAsync,
    hooks.BasePostGraphExecuteAsync,
):
    def __init__(self, hangs_in=None):
        self.calls, self.hangs_in, self.hanging = [], hangs_in, asyncio.Event()

    async def note(self, *call):
        await asyncio.sleep(0)
        self.calls.append(call)
        if call[:2] == self.hangs_in:
            self.hanging.set()
            await asyncio.Event().wait()

    async def ainit(self):
        await self.note("ainit")

    async def post_graph_construct(self, *, graph, modules, config):
        await self.note("built", sorted(graph.nodes), list(modules), config)

    async def pre_graph_execute(self, *, final_vars, inputs, **_):
        await self.note("start", final_vars, inputs)

    async def pre_node_execute(self, *, node_, kwargs, **_):
        await self.note("before", node_.name, kwargs)

    async def post_node_execute(self, *, node_, success, result, **_):
        await self.note("after", node_.name, success, result)

    async def post_graph_execute(self, *, success, results, **_):
        await self.note("end", success, results)


def comparable(calls):
    """What does not depend on the run's id, or on the order of independent nodes."""
    assert len({details["run_id"] for _, details in calls}) == 1
    assert (calls[0][0], calls[-1][0]) == ("start", "end")
    found = {}
    for what, details in calls:
        found[what] = details = details | {"run_id": None, "error": repr(details.get("error"))}
        if "graph" in details:
            details["graph"] = {node.name: vars(node) for node in details["graph"].nodes}
            details["execution_path"] = sorted(details.get("execution_path", ()))
    assert len(found) == len(calls)
    return found


@pytest.mark.parametrize(
    ("inputs", "overrides"),
    [({"price": 8.0}, {}), ({"price": 8.0, "count": 2}, {}), ({}, {"net": 4.0})],
)
def test_hooks_get_what_hamilton_gives_them(inputs, overrides):
    module, config, ours, stock = build(PRICES), {"rate": 0.5, "unused": 1}, Recorder(), Recorder()
    call = {"inputs": inputs, "overrides": overrides}
    Driver(module, config=config, adapters=[ours]).execute_sync(["low", "high"], **call)
    builder = Builder().with_modules(module).with_config(config).with_adapters(stock)
    builder.build().execute(["low", "high"], **call)
    assert comparable(ours.calls) == comparable(stock.calls)


def test_hooks_hear_of_a_failure_as_under_hamilton():
    module, ours, stock = build(PRICES), Recorder(), Recorder()
    call = {"inputs": {"price": -1.0, "rate": 0.5}, "overrides": {}}
    with pytest.raises(ExceptionGroup):
        Driver(module, adapters=[ours]).execute_sync(["low"], **call)
    with pytest.raises(ValueError, match="negative"):
        Builder().with_modules(module).with_adapters(stock).build().execute(["low"], **call)
    assert comparable(ours.calls) == comparable(stock.calls)


async def test_async_hooks_get_what_the_async_driver_gives_them():
    module = build("""
        async def a(x: int) -> int: return x + 1
        def b(a: int) -> int: return a * 2
    """)
    ours, stock = AsyncRecorder(), AsyncRecorder()
    driver = Driver(module, adapters=[ours])
    await driver.execute(["b"], inputs={"x": 1})
    built = await async_driver.Builder().with_modules(module).with_adapters(stock).build()
    await built.execute(["b"], inputs={"x": 1})
    assert ours.calls == stock.calls


async def test_overlapping_first_runs_construct_once_and_have_ids_of_their_own():
    waiting, recorder = AsyncRecorder(), Recorder()
    driver = Driver(build(PRICES), adapters=[waiting, recorder])
    await asyncio.gather(*(driver.execute(["net"], inputs={"price": n}) for n in range(3)))
    assert [call[0] for call in waiting.calls[:5]] == ["built", "ainit", *["start"] * 3]
    started = {each["run_id"]: each["inputs"]["price"] for each in recorder.of("start")}
    assert started == {each["run_id"]: each["result"] for each in recorder.of("after net")}
    assert len(started) == 3


def test_the_items_of_a_fan_out_have_hamiltons_task_ids():
    module, ours, stock = build(PAGES), Recorder(), Recorder()
    driver = Driver(module, adapters=[ours])
    driver.execute_sync(["total"])
    builder = Builder().with_modules(module).enable_dynamic_execution(allow_experimental_mode=True)
    builder = builder.with_remote_executor(SynchronousLocalTaskExecutor())
    builder.with_adapters(stock).build().execute(["total"])

    def items(recorder):
        return [(d["task_id"], d["node_kwargs"], d["result"]) for d in recorder.of("after words")]

    assert items(ours) == items(stock) != []
    ours.calls.clear()
    driver.execute_sync(["total"], overrides={"page": [7]})
    assert items(ours) == [("expand-page.0.block-page", {"page": 7}, 70)]


async def test_resources_reach_hooks_as_names_and_execute_ends_after_cleanup():
    module = build(HELD)
    recorder = Recorder(module.LOG)
    driver = Driver(module, adapters=[recorder, lifecycle.FunctionInputOutputTypeChecker()])
    assert await driver.execute(["size"]) == {"size": 1}
    assert [each if isinstance(each, str) else each[0] for each in module.LOG] == [
        *("start", "before db", "acquired", "after db", "before size", "after size"),
        *("committed", "end"),
    ]
    assert module.LOG[3][1]["result"] == "db"
    assert module.LOG[4][1]["node_kwargs"] == {"db": "db"}
    async with driver.open(["db"]) as shared:
        assert module.LOG[-1][1]["results"] == {"db": "db"}
        await driver.execute(["size"], within=shared)
        assert module.LOG[-4][1]["overrides"] == {"db": "db"}
    await (await driver.open(["db"])).aclose()
    assert module.LOG[-2][1]["results"] == {"db": "db"}
    assert "secret" not in repr(module.LOG)


async def test_each_attempt_has_its_pair_of_hooks():
    recorder = Recorder()
    await Driver(build(HELD), adapters=[recorder]).execute(["flaky"])
    ends = [(each["success"], type(each["error"])) for each in recorder.of("after flaky")]
    assert ends == [(False, ConnectionError), (True, type(None))]
    assert len(recorder.of("before flaky")) == 2


async def use(driver, how, outputs):
    if how == "block":
        async with driver.open(outputs):
            pytest.fail("The block was entered.")
    await (driver.execute if how == "execute" else driver.open)(outputs, errors="first")


@pytest.mark.parametrize("how", ["execute", "block", "scope"])
@pytest.mark.parametrize("hook", ["start", "before db", "after db", "after size", "end"])
async def test_a_hook_that_raises_fails_the_run_and_leaks_nothing(how, hook):
    module, recorder = build(HELD), Recorder(fails_in=hook)
    with pytest.raises((KeyError, ExceptionGroup)) as caught:
        await use(Driver(module, adapters=[recorder]), how, ["size"])
    assert getattr(caught.value, "exceptions", [caught.value])[0].args == (hook,)
    ending = "committed" if (how, hook) == ("execute", "end") else "rolled back"
    assert ([] if hook in ("start", "before db") else ["acquired", ending]) == module.LOG
    assert len(recorder.of("end")) == (hook != "start")


@pytest.mark.parametrize(
    ("how", "hook"),
    [("execute", ("after", "db")), ("block", ("end", True)), ("scope", ("end", True))],
)
async def test_a_cancellation_in_a_hook_leaks_nothing(how, hook):
    module, recorder = build(HELD), AsyncRecorder(hangs_in=hook)
    task = asyncio.create_task(use(Driver(module, adapters=[recorder]), how, ["size"]))
    await recorder.hanging.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert module.LOG == ["acquired", "rolled back"]


async def test_a_cancelled_node_and_run_are_no_success():
    recorder = AsyncRecorder()
    task = asyncio.create_task(Driver(build(HELD), adapters=[recorder]).execute(["stuck"]))
    await until(lambda: ("before", "stuck", {"db": "db"}) in recorder.calls)
    task.cancel()
    await asyncio.wait([task])
    assert recorder.calls[-2:] == [("after", "stuck", False, None), ("end", False, None)]


async def test_a_drill_calls_no_hook_and_a_faked_driver_shows_its_own_graph():
    recorder = Recorder()
    driver = Driver(build(HELD), adapters=[recorder])
    await check_cleanup(driver.prepare(["flaky"]))
    assert recorder.calls == []
    await faked(Driver(build(PRICES), adapters=[recorder]), tax=1.0).execute(["low"])
    assert sorted(recorder.of("start")[0]["execution_path"]) == ["low", "tax"]


class NeedsOwners(lifecycle.StaticValidator):
    def run_to_validate_node(self, *, node, **_):
        return node.name != "net" or "owner" in node.tags, "has no owner"

    def run_to_validate_graph(self, graph, **_):
        return len(graph.nodes) < 3, "too large"


def test_validators_run_as_the_driver_is_built():
    with pytest.raises(hooks.ValidationException, match=r"net: has no owner\s+too large"):
        Driver(build(PRICES), adapters=[NeedsOwners()])
    Driver(build("def a() -> int: return 1"), adapters=[NeedsOwners()])


@pytest.mark.parametrize(
    ("adapters", "error", "words"),
    [
        ([lifecycle.GracefulErrorAdapter(KeyError)], ValueError, "take over.*keep_going"),
        ([lifecycle.PDBDebugger(None)], ValueError, "take over.*%debug"),
        ([base.DefaultAdapter()], ValueError, "result builder alone"),
        ([async_driver.AsyncGraphAdapter()], ValueError, "executor="),
        ([lifecycle.default.NoEdgeAndInputTypeChecking()], ValueError, "check_outputs=False"),
        ([base.DictResult(), base.PandasDataFrameResult()], ValueError, "one result builder"),
        ([base.DictResult], TypeError, r"Write DictResult\(\)"),
        ([print], TypeError, "observers="),
        (base.DictResult(), TypeError, r"adapters=\[adapter\]"),
    ],
)
def test_what_is_refused_says_what_to_use(adapters, error, words):
    with pytest.raises(error, match=words):
        Driver(build(PRICES), adapters=adapters)


def test_without_adapters_none_of_this_is_imported():
    code = (
        "import sys; from sdax_hamilton import Driver\n"
        "def a() -> int: return 1\n"
        "Driver(a).execute_sync(['a'])\n"
        "print({'hamilton', 'sdax_hamilton._hooks'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
