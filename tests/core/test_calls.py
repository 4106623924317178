"""`driver.execute`, `execute_sync` and `open`, which take a call as Hamilton's driver does."""

import asyncio
import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest
from hamilton.driver import Builder

from sdax_hamilton import Driver
from tests.flows import build

PRICES = """
    def net(price: float, count: int = 1) -> float: return price * count
    def tax(net: float, rate: float = 0.25) -> float: return net * rate
    def shipping(counts: int = 0, country: str = "NL") -> str: return country
"""
HELD = """
    class Conn:
        def __init__(self, path): self.path = path
    @contextlib.contextmanager
    def conn(path: str, mode: str = "r") -> Iterator[Conn]:
        yield Conn(path)
        LOG.append("released")
    def rows(conn: Conn, limit: int = 1) -> list: return [conn.path] * limit
"""


def counting_plans(driver):
    made, prepare = [], driver.prepare

    def counted(final_vars, **options):
        made.append(weakref.ref(plan := prepare(final_vars, **options)))
        return plan

    driver.prepare = counted
    return made


def test_every_mix_of_inputs_and_overrides_gives_what_hamilton_gives():
    module = build(PRICES)
    ours, stock = Driver(module), Builder().with_modules(module).build()
    extras = {"count": 3, "rate": 0.5, "country": "FR", "counts": 9, "request_id": "a", "net": 1.0}
    for size, overrides in itertools.product(range(3), ({}, {"net": 100.0}, {"shipping": "UK"})):
        for names in itertools.combinations(extras, size):
            call = {
                "inputs": {"price": 8.0} | {n: extras[n] for n in names},
                "overrides": overrides,
            }
            assert ours.execute_sync(["tax"], **call) == stock.execute(["tax"], **call), call
            assert len(call["inputs"]) == size + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ({"inputs": {"price": 1, "cuont": 2}}, ValueError, "'cuont'.*Did you mean 'count'"),
        ({"inputs": {"price": 1, "Count": 2}}, ValueError, "'Count'.*Did you mean 'count'"),
        ({"inputs": {"prize": 1}}, ValueError, "'prize'.*Did you mean 'price'"),
        ({"inputs": {"price": 1, "rate": 0.1}}, ValueError, "'rate'.*config"),
        ({"inputs": {"price": 1, "count": "2"}}, TypeError, "'count'.*int.*str"),
        ({}, ValueError, "Missing input 'price'"),
        ({"inputs": [1]}, TypeError, "inputs must map names"),
        ({"overrides": {"nett": 1}}, ValueError, "'nett'.*Did you mean 'net'"),
        ({"input": {"price": 1}}, TypeError, "'input'.*Did you mean 'inputs'"),
        ({"price": 1}, TypeError, r"inputs=\{'price'"),
        ({"errors": ["first"]}, ValueError, "errors must be"),
    ],
)
async def test_a_bad_call_names_its_fix(call, error, message):
    with pytest.raises(error, match=message):
        await Driver(build(PRICES), config={"rate": 0.5}).execute(["tax"], **call)


async def test_a_name_that_is_merely_similar_is_ignored():
    inputs = {"price": 8, "date": "today", "count": 1, "cuont": 5}
    assert await Driver(build(PRICES)).execute(["tax"], inputs=inputs) == {"tax": 2.0}


async def test_an_input_named_like_a_node_is_warned_of_once(caplog):
    driver = Driver(build(PRICES))
    for _ in range(2):
        await driver.execute(["tax"], inputs={"price": 8, "net": 1.0})
    assert caplog.messages == ["Input 'net' is ignored, as it is a node. Pass it in overrides=."]


async def test_options_are_those_of_prepare():
    driver = Driver(build("def wrong() -> int: return 'text'"))
    assert await driver.execute(["wrong"], check_outputs=False) == {"wrong": "text"}
    with pytest.raises(TypeError, match="wrong type"):
        await driver.execute(["wrong"], errors="first")
    with pytest.raises(ExceptionGroup):
        await driver.execute(["wrong"])


def test_a_shape_is_planned_once_whatever_the_thread_or_the_ignored_inputs():
    driver = Driver(build(PRICES))
    driver.execute_sync(["net"], inputs={"price": 1})
    made = counting_plans(driver)

    def call(n):
        return driver.execute_sync(["tax"], inputs={"price": 4, "count": n, f"x{n}": 0})["tax"]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, range(20))) == list(range(20))
    assert len(made) == 1


async def test_only_recent_shapes_are_kept():
    driver = Driver(build("".join(f"def n{n}() -> int: return {n}\n" for n in range(200))))
    made = counting_plans(driver)
    for n in range(200):
        await driver.execute([f"n{n}"])
        await driver.execute(["n0"])
    gc.collect()
    assert (len(made), sum(plan() is not None for plan in made)) == (200, 128)


async def test_open_holds_and_lends():
    module = build(HELD)
    driver = Driver(module)
    async with driver.open(["conn"], inputs={"path": "a", "limit": 2}) as shared:
        assert await driver.execute(["rows"], within=shared) == {"rows": ["a"] * 2}
        assert await driver.execute(["rows"], inputs={"limit": 0}, within=shared) == {"rows": []}
        for fixed in ("path", "mode"):
            with pytest.raises(ValueError, match=f"'{fixed}'.*scope"):
                await driver.execute(["rows"], inputs={fixed: "b"}, within=shared)
        assert module.LOG == []
    assert module.LOG == ["released"]


async def test_a_closed_scope_is_not_kept_alive_by_the_plans_within_it():
    driver = Driver(build(HELD))
    scope = await driver.open(["conn"], inputs={"path": "a"})
    conn = weakref.ref(scope["conn"])
    await driver.execute(["rows"], within=scope)
    await scope.aclose()
    with pytest.raises(RuntimeError, match="closed"):
        await driver.execute(["rows"], within=scope)
    del scope
    await asyncio.sleep(0.01)  # The task that watched over the scope has yet to end.
    gc.collect()
    assert conn() is None


async def test_prepare_does_not_demand_an_optional_input_that_nothing_takes():
    driver = Driver(build(HELD))
    plan = driver.prepare(["conn"], optional_inputs=["limit"])
    assert list(plan.required_inputs) == ["path"]
    for extra, expected in (({}, ["a"]), ({"limit": 2}, ["a", "a"])):
        async with plan.open(inputs={"path": "a", **extra}) as shared:
            assert await driver.prepare(["rows"], within=shared).execute() == {"rows": expected}


def test_a_driver_that_has_run_can_be_sent_to_another_process():
    driver = Driver(build(PRICES))
    driver.execute_sync(["net"], inputs={"price": 1})
    copy = cloudpickle.loads(cloudpickle.dumps(driver))
    assert copy.execute_sync(["net"], inputs={"price": 2}) == {"net": 2}
