"""When a stored result is used, and what using it costs."""

import asyncio
import contextlib
import gc
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sdax_hamilton import Cache, Driver, cached, events
from tests.cache.helpers import finished, flow, reasons, result, script, value_files

DOUBLE = """
@cached
def double(x: int) -> list:
    print("double")
    return [x * 2]
"""


async def test_a_result_is_used_by_any_later_plan_and_process(calls):
    assert await result(DOUBLE, "double", x=2) == [4]
    assert await result(DOUBLE, "double", x=2) == [4]
    assert await result(DOUBLE, "double", x=3) == [6]
    assert calls() == ["double", "double"]
    run = "print(Driver(double).prepare(['double']).execute_sync(inputs={'x': 2}))"
    assert finished(script(DOUBLE + run)).stdout == "{'double': [4]}\n"


async def test_each_hit_is_a_fresh_copy():
    plan = Driver(flow(DOUBLE)).prepare(["double"])
    for _ in range(3):
        value = (await plan.execute(inputs={"x": 2}))["double"]
        assert value == [4]
        value.append("changed")


async def test_frames_and_arrays_come_back_equal_and_writable():
    source = """
    import numpy as np, pandas as pd

    @cached
    def table(rows: int) -> tuple:
        frame = pd.DataFrame({"a": np.arange(rows), "b": 0.5, "c": "text"})
        return frame, np.arange(rows * 2).reshape(2, rows).T, np.empty(0)
    """
    for rows in (3, 600_000):
        made, _, hit = [await result(source, "table", rows=rows) for _ in range(3)]
        assert hit[0].equals(made[0]) and (hit[1] == made[1]).all() and hit[1].flags.aligned
        hit[0].loc[0, "a"] = hit[1][0, 0] = 7
        assert (await result(source, "table", rows=rows))[1][0, 0] == 0


async def test_the_folder_is_made_on_first_use_and_false_turns_it_off(calls):
    driver = Driver(flow(DOUBLE))
    driver.prepare(["double"])
    assert (dict(driver.cache.summary()), driver.cache.clear()) == ({}, 0)
    for _ in range(2):
        await result(DOUBLE, "double", driver={"cache": False}, x=2)
    assert calls() == ["double", "double"]
    assert not list(Path().iterdir())
    assert Driver(flow(DOUBLE), cache=False).cache is None
    assert driver.cache.path == Path(".sdax_cache").resolve()


def test_a_plan_with_no_cached_node_imports_nothing_of_the_cache():
    source = """
import sys
from sdax_hamilton import Driver, cached

def plain() -> int:
    return 1

@cached
def unused() -> int:
    return 2

Driver(plain, unused, cache="kept").prepare(["plain"]).execute_sync()
print([name for name in sys.modules if "sqlite" in name or "_store" in name or ".cache." in name])
"""
    command = script("")
    Path("job.py").write_text(source)
    assert finished(command).stdout == "[]\n"
    assert not Path("kept").exists()


async def test_failures_and_results_of_the_wrong_type_are_not_kept(calls):
    source = """
    @cached
    def risky(how: str) -> int:
        print(how)
        return {"wrong": "text"}[how]
    """
    for how, error in [("wrong", TypeError), ("raises", KeyError)] * 2:
        with pytest.raises(ExceptionGroup) as raised:
            await result(source, "risky", how=how)
        assert raised.group_contains(error)
        assert calls() == [how]


async def test_a_result_stored_unchecked_does_not_get_past_the_check():
    module = flow("@cached\ndef wrong() -> int:\n    return 'text'")
    await Driver(module).prepare(["wrong"], check_outputs=False).execute()
    with pytest.raises(ExceptionGroup) as raised:
        await result(module, "wrong")
    assert raised.group_contains(TypeError, match="wrong type")


async def test_policies_comments_and_docstrings_are_no_part_of_the_key(calls):
    await result(DOUBLE, "double", x=2)
    edited = DOUBLE.replace("@cached", "\n\n@execution(retries=2)\n@cached(expires=60)")
    await result(edited.replace("list:", 'list:\n    """Twice."""  # So.'), "double", x=2)
    assert calls() == ["double"]


async def test_an_entry_expires(calls, monkeypatch):
    source = DOUBLE.replace("@cached", "@cached(expires=100)")
    now = time.time()
    for later, expected in [(0, ["double"]), (99, []), (101, ["double"]), (150, [])]:
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        await result(source, "double", x=2)
        assert calls() == expected
    monkeypatch.setattr(time, "time", lambda: now + 1000)
    assert await reasons(source, "double", x=2) == ["its entry expired"]


async def test_a_hit_takes_no_place_in_a_limit_or_an_executor():
    source = DOUBLE.replace("@cached", "@cached\n@execution(rate=0.001, executor='pool')")
    with ThreadPoolExecutor() as pool:
        plan = Driver(flow(source), executors={"pool": pool}).prepare(["double"])
        await plan.execute(inputs={"x": 2})
    async with asyncio.timeout(20):
        assert await plan.execute(inputs={"x": 2}) == {"double": [4]}


LAZY = """
class Loud:
    def __init__(self, value):
        self.value = value

    def __setstate__(self, state):
        print(f"read:{state['value']}")
        vars(self).update(state)

@cached
def a(x: int) -> Loud:
    return Loud(x)

@cached
def b(a: Loud) -> Loud:
    return Loud(a.value + 1)

@cached
def c(b: Loud, step: int) -> int:
    print("c")
    return b.value + step

def item(step: int) -> Parallelizable[int]:
    yield from range(step)

@cached
async def each(b: Loud, item: int) -> int:
    return b.value + item

def everything(each: Collect[int]) -> list:
    return each
"""


async def test_a_hit_is_read_only_if_something_that_runs_needs_it(calls):
    await result(LAZY, "c", x=1, step=1)
    calls()
    assert await result(LAZY, "c", x=1, step=1) == 3
    assert calls() == []
    assert await result(LAZY, "c", x=1, step=5) == 7
    assert calls() == ["read:2", "c"]
    for expected in (["read:2"], []):
        assert await result(LAZY, "everything", x=1, step=3) == [2, 3, 4]
        assert calls() == expected


async def test_a_failure_after_a_hit_shows_the_real_inputs():
    from sdax_hamilton import failure_tree

    await result(LAZY, "c", x=1, step=1)
    with pytest.raises(ExceptionGroup) as raised:
        await result(LAZY.replace("b.value + step", "1 // 0"), "c", x=1, step=1)
    assert failure_tree(raised.value).failures[0].inputs["b"].value == 2


async def test_an_edit_that_leaves_a_result_equal_spares_what_follows(calls):
    await result(LAZY, "c", x=1, step=1)
    calls()
    await result(LAZY.replace("a.value + 1", "1 + a.value"), "c", x=1, step=1)
    assert "c" not in calls()


SLOW = """
@cached
async def slow(x: int) -> list:
    print("slow")
    await asyncio.sleep(0.05)
    if os.environ.pop("SLOW_FAILS_ONCE", None):
        raise LookupError
    return [x]
"""


async def test_equal_calls_at_the_same_time_are_made_once(calls):
    values = await asyncio.gather(*(result(SLOW, "slow", x=n % 2) for n in range(10)))
    assert values == [[0], [1]] * 5
    assert len(set(map(id, values))) == 10
    assert calls() == ["slow", "slow"]


def test_equal_calls_on_several_threads_are_made_once(calls):
    plan, together = Driver(flow(SLOW)).prepare(["slow"]), threading.Barrier(4)

    def run(_):
        together.wait()
        return plan.execute_sync(inputs={"x": 1})

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == [{"slow": [1]}] * 4
    assert calls() == ["slow"]


async def test_a_call_that_blocks_the_loop_does_not_wait_for_one_on_that_loop():
    plan = Driver(flow(SLOW)).prepare(["slow"])
    first = asyncio.create_task(plan.execute(inputs={"x": 1}))
    await asyncio.sleep(0.01)
    assert plan.execute_sync(inputs={"x": 1}) == await first


async def test_a_call_is_not_waited_for_on_a_loop_that_another_thread_has_blocked(monkeypatch):
    monkeypatch.setattr("sdax_hamilton._runtime.cache.claims._PATIENCE", 0.01)
    plan = Driver(flow(SLOW)).prepare(["slow"])
    first = asyncio.create_task(plan.execute(inputs={"x": 1}))
    await asyncio.sleep(0.01)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(plan.execute_sync, inputs={"x": 1}).result(20) == await first


@pytest.mark.parametrize("fate", ["fails", "is cancelled"])
async def test_another_takes_over_from_an_equal_call_that_gives_nothing(fate, calls, monkeypatch):
    plan = Driver(flow(SLOW)).prepare(["slow"])
    first, *others = (asyncio.create_task(plan.execute(inputs={"x": 1})) for _ in range(4))
    if fate == "fails":
        monkeypatch.setenv("SLOW_FAILS_ONCE", "yes")
    else:
        while not calls():
            await asyncio.sleep(0)
        first.cancel()
    assert await asyncio.gather(*others) == [{"slow": [1]}] * 3
    assert isinstance((await asyncio.gather(first, return_exceptions=True))[0], BaseException)
    assert calls() == ["slow"] * (2 if fate == "fails" else 1)


async def test_summary_and_clear(calls, monkeypatch, caplog):
    source = SLOW + "@cached\ndef large(slow: list) -> bytes:\n    return bytes(10_000 + slow[0])"
    now, cache = time.time(), Cache()
    for x, age in enumerate([1000, 1000, 0]):
        monkeypatch.setattr(time, "time", lambda age=age: now - age)
        await result(source, "large", x=x)
    summary = cache.summary()
    assert [(node, usage.entries) for node, usage in summary.items()] == [("large", 3), ("slow", 3)]
    assert 30_000 < summary["large"].bytes < 31_000
    assert summary["slow"].seconds_saved > 0.14
    assert repr(summary).split("\n")[0].split() == ["node", "entries", "bytes", "time", "saved"]

    assert cache.clear("larg") == 0
    assert "Did you mean 'large'?" in caplog.text
    assert cache.clear("large", older_than=500) == 2
    assert len(value_files()) == 1
    assert cache.clear("slow") == 3
    assert cache.clear() == 1
    assert (dict(cache.summary()), value_files()) == ({}, [])
    calls()
    await result(source, "large", x=2)
    assert calls() == ["slow"]


async def test_the_users_own_files_in_the_folder_are_left_alone():
    Path(".gitignore").write_text("mine\n")
    await result(DOUBLE, "double", driver={"cache": "."}, x=2)
    assert Cache(".").clear() == 1
    assert Path(".gitignore").read_text() == "mine\n"


async def test_events_tell_a_hit_from_a_call():
    seen = []
    plan = Driver(flow(DOUBLE), observers=[seen.append]).prepare(["double"])
    for _ in range(2):
        await plan.execute(inputs={"x": 2})
    assert [type(event) for event in seen if isinstance(event, events.NodeEvent)] == [
        *(events.CacheMissed, events.AttemptStarted, events.AttemptEnded, events.CacheHit)
    ]


HAMILTONS = """
from hamilton.function_modifiers import cache

@cache(behavior="ignore")
def token() -> str:
    print("token")
    return os.urandom(8).hex()

@cache(behavior="recompute")
def fresh() -> int:
    print("fresh")
    return 1

@cache(behavior="disable")
def off() -> int:
    print("off")
    return 1

def unmarked() -> int:
    print("unmarked")
    return 1

@cache(format="json")
def kept(token: str, fresh: int, off: int, unmarked: int) -> int:
    print("kept")
    return fresh + off + unmarked
"""


@pytest.mark.parametrize("everything", [False, True])
async def test_hamiltons_cache_counts_with_its_behaviours(everything, calls):
    for _ in range(2):
        calls()
        await result(HAMILTONS, "kept", driver={"cache": Cache(everything=everything)})
    assert set(calls()) == {"token", "fresh", "off", *["unmarked"] * (not everything)}


async def test_hamiltons_cache_does_nothing_unless_a_cache_is_given(calls):
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"@cache on .*'kept'.* does nothing.*cache="):
            await result(HAMILTONS, "kept")
        assert "kept" in calls()


async def test_everything_leaves_out_what_must_run(calls, caplog):
    source = """
    import threading
    from hamilton.function_modifiers import dataloader, datasaver

    @contextlib.contextmanager
    def db() -> Iterator[list]:
        yield [1]

    def query(db: list) -> int:
        print("query")
        return db[0]

    @dataloader()
    def loaded() -> tuple[int, dict]:
        print("loaded")
        return 1, {}

    def pure(query: int, loaded: int) -> int:
        print("pure")
        return query + loaded

    def effect(pure: int) -> None:
        print("effect")

    def maybe(pure: int) -> int | None:
        print("maybe")

    @datasaver()
    def saved(pure: int, effect: None, maybe: int | None) -> dict:
        print("saved")
        return {}
    """
    for _ in range(2):
        calls()
        await result(source, "saved", driver={"cache": Cache(everything=True)})
    assert sorted(calls()) == ["effect", "loaded", "maybe", "query", "saved"]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_target_picks_among_a_functions_nodes(calls):
    source = """
    from hamilton.function_modifiers import parameterize, value

    @cached(target_=["two", "three"])
    @parameterize(two={"n": value(2)}, three={"n": value(3)}, four={"n": value(4)})
    def power(x: int, n: int) -> int:
        print(n)
        return x**n

    def powers(two: int, three: int, four: int) -> list:
        return [two, three, four]
    """
    for expected in (["2", "3", "4"], ["4"]):
        assert await result(source, "powers", x=2) == [4, 8, 16]
        assert sorted(calls()) == expected
    assert await result(source.replace("value(3)", "value(5)"), "powers", x=2) == [4, 32, 16]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("@contextlib.contextmanager\ndef f() -> Iterator[int]:\n    yield 1", "a resource"),
        ("def f() -> Iterator[int]:\n    yield 1", "a stream"),
        ("async def f() -> AsyncIterator[int]:\n    yield 1", "a stream"),
        ("def f() -> Parallelizable[int]:\n    yield 1", "Parallelizable"),
        ("@cached\ndef f() -> int:\n    return 1", "@cached twice"),
    ],
)
def test_what_cannot_be_cached_is_refused(source, complaint):
    with pytest.raises(ValueError, match=f"'f' .*{complaint}"):
        Driver(flow(f"@cached\n{source}"))


@pytest.mark.parametrize(
    "options", [{"ignore": [1]}, {"ignore": 1}, {"expires": 0}, {"expires": "1h"}, {"target_": []}]
)
def test_bad_arguments_are_refused_at_decoration(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cached(**options)


@pytest.mark.parametrize("cache", [True, 3, b"folder"])
def test_a_bad_cache_is_refused(cache):
    with pytest.raises(TypeError, match="cache must be a folder, a Cache or False"):
        Driver(flow(DOUBLE), cache=cache)


def test_stock_hamilton_still_runs_the_module():
    from hamilton import driver

    stock = driver.Builder().with_modules(flow(DOUBLE)).build()
    assert stock.execute(["double"], inputs={"x": 2}) == {"double": [4]}


async def test_equal_calls_on_one_connection_do_not_wait_for_each_other_for_ever(calls):
    source = """
    import sqlite3

    @contextlib.contextmanager
    def db() -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(":memory:")) as connection:
            yield connection

    @contextlib.contextmanager
    def transaction(db: sqlite3.Connection) -> Iterator[int]:
        yield 1

    async def slowly(transaction: int) -> int:
        await asyncio.sleep(0.05)
        return 1

    @cached
    async def query(db: sqlite3.Connection, slowly: int) -> int:
        print("query")
        return slowly
    """
    driver = Driver(flow(source))
    async with driver.open(["db"]) as scope, asyncio.timeout(20):
        keeper = asyncio.create_task(driver.execute(["query"], within=scope))
        await asyncio.sleep(0.01)
        other = await driver.execute(["query"], overrides={"slowly": 1}, within=scope)
        assert await keeper == other == {"query": 1}


@pytest.mark.parametrize("fails", [False, True])
async def test_a_finished_run_frees_its_values_without_the_collector(fails):
    source = """
    class Box:
        pass

    @cached
    async def first(box: Box) -> Box:
        return Box()

    @cached
    def second(first: Box, fails: bool) -> Box:
        assert not fails
        return Box()
    """
    module = flow(source)
    plan = Driver(module).prepare(["second"])
    gc.disable()
    try:
        for _ in ("missing", "hitting"):
            with contextlib.suppress(ExceptionGroup):
                await plan.execute(inputs={"box": module.Box(), "fails": fails})
            await asyncio.sleep(0)
            assert not [each for each in gc.get_objects() if type(each) is module.Box]
    finally:
        gc.enable()
