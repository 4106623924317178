"""Plans that borrow from an open scope."""

import asyncio
import gc
import weakref

import pytest

from sdax_hamilton import Driver
from tests.flows import build
from tests.services.helpers import only_failure, settle, until

SHOP = """
class Handle:
    pass

@contextlib.contextmanager
def _logged(name):
    LOG.append(f"open {name}")
    try:
        yield Handle()
    except BaseException as error:
        LOG.append(f"{type(error).__name__} {name}")
        raise
    LOG.append(f"commit {name}")

@contextlib.contextmanager
def pool(dsn: str) -> Iterator[Handle]:
    with _logged("pool") as handle:
        yield handle

@contextlib.contextmanager
def cache() -> Iterator[Handle]:
    with _logged("cache") as handle:
        yield handle

@contextlib.contextmanager
def session(pool: Handle) -> Iterator[Handle]:
    with _logged("session") as handle:
        yield handle

def schema(pool: Handle) -> list:
    LOG.append("schema")
    return []

async def answer(session: Handle, go: asyncio.Event) -> int:
    await go.wait()
    return 42

def broken(session: Handle) -> int:
    raise KeyError("no such order")

def cached(cache: Handle) -> int:
    return 1

def seen(pool: Handle, schema: list, dsn: str) -> tuple:
    return pool, schema, dsn
"""


@pytest.fixture
def flow():
    return build(SHOP)


@pytest.fixture
def driver(flow):
    return Driver(flow)


@pytest.fixture
async def outer(flow, driver):
    scope = await driver.prepare(["schema", "cached"]).open(inputs={"dsn": "shop"})
    flow.LOG.clear()
    yield scope
    await scope.abort()


def story(flow):
    return [line for line in flow.LOG if "cache" not in line]


async def start_request(flow, driver, outer):
    plan, go = driver.prepare(["answer"], within=outer), asyncio.Event()
    request = asyncio.create_task(plan.execute(inputs={"go": go}))
    await until(lambda: "open session" in flow.LOG)
    return plan, go, request


async def test_resources_outputs_and_inputs_are_borrowed_and_never_released(flow, driver, outer):
    plan = driver.prepare(["seen"], within=outer)
    assert not plan.required_inputs
    for result in await asyncio.gather(*(plan.execute() for _ in range(5))):
        pool, schema, dsn = result["seen"]
        assert pool is outer.records["pool"].value
        assert schema is outer["schema"]
        assert dsn == "shop"
    assert flow.LOG == []


async def test_the_dict_of_a_block_lends_too_and_the_block_waits_for_its_runs(flow, driver):
    async with driver.prepare(["pool"]).open(inputs={"dsn": "shop"}) as values:
        _, go, request = await start_request(flow, driver, values)
        asyncio.get_running_loop().call_later(0.01, go.set)
    assert await request == {"answer": 42}
    assert flow.LOG == ["open pool", "open session", "commit session", "commit pool"]


async def test_an_inner_scope_lends_on_what_it_borrowed(flow, driver, outer):
    inner = await driver.prepare(["session", "seen"], within=outer).open()
    innermost = await driver.prepare(["pool", "session"], within=inner).open()
    assert innermost["pool"] is outer.records["pool"].value
    assert innermost["session"] is inner["session"]
    await outer.aclose()
    assert inner.closed and innermost.closed
    assert story(flow) == ["open session", "CancelledError session", "commit pool"]
    with pytest.raises(RuntimeError, match="'pool'"):
        innermost["pool"]


ENDINGS = pytest.mark.parametrize(
    "end", [lambda s: s.aclose(), lambda s: s.release("pool")], ids=["aclose", "release"]
)


@ENDINGS
async def test_ending_waits_for_runs_in_flight_and_refuses_new_ones(flow, driver, outer, end):
    plan, go, request = await start_request(flow, driver, outer)
    ending = asyncio.create_task(end(outer))
    await settle()
    with pytest.raises(RuntimeError, match=r"'pool'.*prepare within"):
        await plan.execute(inputs={"go": go})
    assert story(flow) == ["open session"]
    go.set()
    assert await request == {"answer": 42}
    await ending
    assert story(flow) == ["open session", "commit session", "commit pool"]


@ENDINGS
async def test_ending_waits_for_a_block_in_flight(flow, driver, outer, end):
    go = asyncio.Event()

    async def block():
        async with driver.prepare(["session"], within=outer).open():
            flow.LOG.append("body")
            await go.wait()

    request = asyncio.create_task(block())
    await until(lambda: "body" in flow.LOG)
    ending = asyncio.create_task(end(outer))
    await settle()
    assert not ending.done()
    go.set()
    await asyncio.gather(request, ending)
    assert story(flow) == ["open session", "body", "commit session", "commit pool"]


@ENDINGS
async def test_an_inner_scope_left_open_is_aborted_first(flow, driver, outer, end):
    inner = await driver.prepare(["session"], within=outer).open()
    await end(outer)
    assert inner.closed
    assert story(flow) == ["open session", "CancelledError session", "commit pool"]


async def test_a_step_waits_only_for_the_runs_that_borrow_what_is_going(flow, driver):
    outer = await driver.prepare(["pool", "cache"]).open(inputs={"dsn": "shop"})
    _, go, request = await start_request(flow, driver, outer)
    uses_cache = driver.prepare(["cached"], within=outer)
    assert await outer.step() == "cache"
    with pytest.raises(RuntimeError, match=r"'cache'.*released"):
        await uses_cache.execute()
    step = asyncio.create_task(outer.step())
    await settle()
    assert not step.done()
    go.set()
    assert await asyncio.gather(request, step) == [{"answer": 42}, "pool"]
    await outer.aclose()


async def test_abort_cancels_runs_and_blocks_even_while_a_close_is_waiting(flow, driver, outer):
    async def block():
        async with driver.prepare(["session"], within=outer).open():
            await asyncio.Event().wait()

    _, _, request = await start_request(flow, driver, outer)
    blocked = asyncio.create_task(block())
    await settle()
    closing = asyncio.create_task(outer.aclose())
    await settle()
    await outer.abort()
    await asyncio.wait([request, blocked, closing])
    assert request.cancelled() and blocked.cancelled()
    assert story(flow)[2:] == ["CancelledError session"] * 2 + ["CancelledError pool"]


async def test_an_inner_failure_does_not_end_the_outer_scope(flow, driver, outer):
    failure = await only_failure(driver.prepare(["broken"], within=outer).execute())
    assert isinstance(failure, KeyError)
    assert await driver.prepare(["seen"], within=outer).execute()
    await outer.aclose()
    assert story(flow) == ["open session", "KeyError session", "commit pool"]


@ENDINGS
@pytest.mark.parametrize(
    "through",
    [lambda call: call, asyncio.create_task, asyncio.gather, lambda c: asyncio.wait_for(c, 20)],
    ids=["await", "task", "gather", "wait_for"],
)
async def test_a_borrower_cannot_wait_for_its_lenders_end(driver, outer, end, through):
    async with driver.prepare(["session"], within=outer).open():
        with pytest.raises(RuntimeError, match="borrowers"):
            await through(end(outer))
    assert outer.records["pool"].state == "held"


async def test_a_borrower_may_set_off_its_lenders_end_without_waiting(flow, driver, outer):
    async with driver.prepare(["session"], within=outer).open():
        closing = asyncio.create_task(outer.aclose())
        done, _ = await asyncio.wait([closing], timeout=0.01)
        assert not done
    await closing
    assert story(flow) == ["open session", "commit session", "commit pool"]


async def test_a_watchdog_may_abort_the_lender_of_a_block_that_gathers_it(driver, outer):
    async def borrow():
        async with driver.prepare(["session"], within=outer).open():
            await asyncio.gather(asyncio.Event().wait(), outer.abort())

    await asyncio.wait([borrower := asyncio.create_task(borrow())])
    await until(lambda: outer.closed)
    assert borrower.cancelled()


@pytest.mark.parametrize("failure, verdict", [(None, "commit"), (KeyError(), "KeyError")])
async def test_a_generator_left_inside_its_block_is_rolled_back_first(
    flow, driver, failure, verdict
):
    async def stream(lender):
        async with driver.prepare(["session"], within=lender).open():
            yield

    raised = None
    try:
        async with driver.prepare(["pool"]).open(inputs={"dsn": "shop"}) as values:
            await anext(rows := stream(values))
            if failure:
                raise failure
    except KeyError as error:
        raised = error
    await rows.aclose()
    assert raised is failure
    assert flow.LOG[2:] == ["CancelledError session", f"{verdict} pool"]


async def test_a_scope_equals_no_other_scope_even_once_closed(driver):
    plan = driver.prepare(["cache"])
    scopes = first, second = [await plan.open(), await plan.open()]
    assert first == dict(first)
    await asyncio.gather(first.aclose(), second.aclose())
    assert scopes.index(second) == 1


async def test_the_outer_scope_keeps_nothing_of_a_finished_run(driver, outer):
    async with driver.prepare(["session"], within=outer).open() as values:
        session = weakref.ref(values["session"])
    del values
    await settle()
    gc.collect()
    assert session() is None


async def test_a_closed_scope_is_refused_before_anything_is_acquired(flow, driver, outer):
    plan = driver.prepare(["broken"], within=outer)
    await outer.aclose()
    with pytest.raises(RuntimeError, match=r"'pool' from a scope that is closed. Open another"):
        await plan.execute()
    with pytest.raises(ValueError, match=r"'pool' from a scope that is closed. Open another"):
        driver.prepare(["broken"], within=outer)
    assert story(flow) == ["commit pool"]


async def test_a_scope_of_another_loop_is_refused_before_anything_is_acquired(flow, driver, outer):
    plan = driver.prepare(["broken"], within=outer)
    with pytest.raises(RuntimeError, match=r"'pool' from a scope on another event loop. Run it on"):
        await asyncio.to_thread(lambda: asyncio.run(plan.execute()))
    await outer.aclose()
    assert story(flow) == ["commit pool"]


def test_what_is_no_scope_is_refused(driver):
    with pytest.raises(TypeError, match=r"not a dict.*await plan\.open"):
        driver.prepare(["seen"], within={"pool": object()})


async def test_a_borrowed_input_cannot_be_passed_again(driver, outer):
    with pytest.raises(ValueError, match="'dsn' is borrowed"):
        await driver.prepare(["seen"], within=outer).execute(inputs={"dsn": "other"})


async def test_a_borrowed_value_must_fit_its_new_consumer(outer):
    def length(schema: str) -> int:
        return len(schema)

    with pytest.raises(TypeError, match=r"'schema' does not fit node 'length'"):
        Driver(length).prepare(["length"], within=outer)


VERSIONED = """
from hamilton.function_modifiers import inject, value

@inject(scheme=value("sqlite"))
def address(scheme: str, host: str, ports: tuple = (1, 2), limit: float = float("nan")) -> str:
    return f"{scheme}://{host}"

@contextlib.contextmanager
def db(address: str) -> Iterator[list]:
    yield [address]

def query(db: list) -> int:
    return len(db)
"""


@pytest.fixture
async def first_version():
    scope = await Driver(build(VERSIONED), config={"host": "a"}).prepare(["db"]).open()
    yield scope
    await scope.aclose()


async def test_a_newer_driver_may_rewrite_the_nodes_below_what_it_borrows(first_version):
    edited = build("\n\n# moved down\n" + VERSIONED.replace("len(db)", "len(db) + 10"))
    for config in ({"host": "a"}, {}):
        plan = Driver(edited, config=config).prepare(["query"], within=first_version)
        assert await plan.execute() == {"query": 11}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "host", "complaint"),
    [
        ("[address]", "[address, 1]", "a", "its function has been rewritten"),
        ("://", ":", "a", "'address', which it was made from, has been rewritten"),
        ("(1, 2)", "(1, 3)", "a", "'address', which"),
        ('"sqlite"', '"duckdb"', "a", "'address', which"),
        ("", "", "b", "'host', which it was made from, has been set differently"),
    ],
)
async def test_a_stale_value_is_refused_by_name(first_version, old, new, host, complaint, nested):
    scope = first_version
    if nested:
        scope = await Driver(build(VERSIONED)).prepare(["query", "db"], within=scope).open()
    newer = Driver(build(VERSIONED.replace(old, new)), config={"host": host})
    with pytest.raises(ValueError, match=f"'db' cannot be borrowed: {complaint}.*open it again"):
        newer.prepare(["db"], within=scope)


async def test_a_function_that_is_reloaded_in_place_is_refused(flow, outer):
    flow.schema.__code__ = build(SHOP.replace("return []", "return [1]")).schema.__code__
    with pytest.raises(ValueError, match="'schema' cannot be borrowed"):
        Driver(flow).prepare(["seen"], within=outer)


async def test_the_items_of_a_fan_out_borrow_too(outer):
    flow = build(
        """
        from hamilton.htypes import Collect, Parallelizable

        def item() -> Parallelizable[int]:
            yield from range(3)

        @execution(executor="thread")
        def used(item: int, pool: object) -> object:
            return pool

        def pools(used: Collect[object]) -> list:
            return used
        """
    )
    result = await Driver(flow).prepare(["pools"], within=outer).execute()
    assert result == {"pools": [outer.records["pool"].value] * 3}
