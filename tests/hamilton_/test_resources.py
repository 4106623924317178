"""A resource, a policy or an executor under each decorator reaches the user's own call."""

import asyncio
import threading

import pytest

from sdax_hamilton import Driver
from tests.hamilton_.catalogue import CONFIG, DECORATORS, INPUTS, Loader, Saver, dataflow, mounted
from tests.hamilton_.stock import flow, our_results, run

TARGETS = {
    "parameterize": ["p", "q"],
    "parameterized_subdag": ["p", "q"],
    "own expander": ["p", "q"],
}
CLOSE = """
@shutdown(of=f, target_={targets})
def _close(acquired: Acquisition[Any]) -> None: LOG.append(acquired.raw_value)
"""


def prepared(module):
    driver = Driver(module, config=CONFIG)
    plan = driver.prepare(driver.nodes)
    return plan, {name: INPUTS[name] for name in plan.required_inputs}


@pytest.mark.parametrize("name", DECORATORS)
async def test_the_shutdown_gets_each_raw_object(name):
    for is_async in (False, True):
        for place in (lambda module: module, mounted):
            close = CLOSE.format(targets=TARGETS.get(name))
            module = dataflow([name], is_async=is_async, after=close)
            plan, inputs = prepared(place(module))
            async with plan.open(inputs=inputs):
                assert module.LOG == []
            assert sorted(map(id, module.LOG)) == sorted(map(id, module.CALLS))
            assert len(module.LOG) == len(TARGETS.get(name, "f")) * (2 if place is mounted else 1)


class Threads(list):
    def append(self, result):
        super().append(threading.current_thread())


@pytest.mark.parametrize("name", DECORATORS)
def test_an_executor_takes_the_call_and_changes_no_result(name):
    inline = dataflow([name])
    moved = dataflow([name], above=f"@execution(executor='thread', target_={TARGETS.get(name)})")
    moved.CALLS = Threads()
    expected = our_results(Driver(inline, config=CONFIG), INPUTS)
    assert our_results(Driver(moved, config=CONFIG), INPUTS) == expected
    assert len(moved.CALLS) == len(inline.CALLS)
    assert threading.current_thread() not in moved.CALLS


class FailsOnce(list):
    def append(self, result):
        super().append(result)
        if len(self) == 1:
            raise ConnectionError


@pytest.mark.parametrize("name", DECORATORS)
def test_a_retry_repeats_the_call(name):
    steady = dataflow([name])
    expected = our_results(Driver(steady, config=CONFIG), INPUTS)
    policy = f"@execution(retries=1, initial_delay=0, target_={TARGETS.get(name)})"
    for is_async in (False, True):
        flaky = dataflow([name], above=policy, is_async=is_async)
        flaky.CALLS = FailsOnce()
        assert our_results(Driver(flaky, config=CONFIG), INPUTS) == expected
        assert len(flaky.CALLS) == len(steady.CALLS) + 1


FAILING = """
    def _breaks(conn: dict) -> dict: raise OSError
    class Refuses(quality.DataValidator):
        def applies_to(self, datatype): return True
        def description(self): return ""
        @classmethod
        def name(cls): return "refuses"
        async def validate(self, dataset):
            LOG.append("validated")
            raise ConnectionError
    RAW = {{}}
    @{decorator}
    {define} conn() -> dict: return RAW
"""


@pytest.mark.parametrize("define", ["def", "async def"])
@pytest.mark.parametrize(
    "decorator, output",
    [
        ("check_output_custom(Refuses('fail'))", "conn"),
        ("pipe_output(step(_breaks))", "conn"),
        ("extract_fields({'absent': int})", "absent"),
    ],
)
async def test_the_raw_object_is_released_when_a_later_node_fails(define, decorator, output):
    m = flow(
        FAILING.format(define=define, decorator=decorator)
        + """
    @shutdown(of=conn)
    def close(acquired: Acquisition[dict]) -> None: LOG.append(acquired)
    """
    )
    plan = Driver(m).prepare([output])
    with pytest.raises(ValueError, match="open"):
        await plan.execute()
    with pytest.raises(ExceptionGroup) as caught:
        await plan.open()
    assert m.LOG[-1].value is m.RAW
    assert m.LOG[-1].error is caught.value.exceptions[0]


def test_a_policy_does_not_retry_the_validator():
    decorator = "execution(retries=3, initial_delay=0)\n    @check_output_custom(Refuses('fail'))"
    m = flow(FAILING.format(define="def", decorator=decorator))
    with pytest.raises(ExceptionGroup):
        run(m, ["conn"])
    assert m.LOG == ["validated"]


@pytest.mark.parametrize("target", ["conn", "conn_raw"])
def test_the_raw_call_answers_to_both_its_names(target):
    m = flow(f"""
        @check_output(range=(0, 9))
        def conn() -> int: return 4
        @shutdown(of=conn, target_={target!r})
        def close(acquired: Acquisition[int]) -> None: LOG.append(acquired.value)
        def used(conn: int) -> str: return str(conn)
    """)
    assert run(m, ["used"]) == {"used": "4"}
    assert m.LOG == [4]


def test_each_node_of_a_function_may_have_its_own_shutdown_or_none():
    m = flow("""
        @parameterize(a={"n": value(1)}, b={"n": value(2)}, c={"n": value(3)})
        def conn(n: int) -> int: return n
        @shutdown(of=conn, target_="a")
        def close_a(acquired: Acquisition[int]) -> None: LOG.append(("a", acquired.value))
        @shutdown(of=conn, target_="b")
        def close_b(acquired: Acquisition[int]) -> None: LOG.append(("b", acquired.value))
        def used(a: int, b: int) -> int: return a + b
    """)
    assert run(m, ["used"]) == {"used": 3}
    assert sorted(m.LOG) == [("a", 1), ("b", 2)]
    with pytest.raises(ValueError, match="'c'"):
        Driver(m).prepare(["c"])


def test_a_target_may_name_one_mount():
    inner = flow("def conn(n: int) -> int: return n")
    m = flow(
        """
        @parameterized_subdag(inner, a={"inputs": {"n": value(1)}}, b={"inputs": {"n": value(2)}})
        def used(conn: int) -> str: return str(conn)
        @shutdown(of=inner.conn, target_="a.conn")
        def close(acquired: Acquisition[int]) -> None: LOG.append(acquired.value)
        """,
        inner=inner,
    )
    assert run(m, ["a"]) == {"a": "1"}
    assert m.LOG == [1]
    with pytest.raises(ValueError, match=r"b\.conn"):
        Driver(m).prepare(["b"])


def test_a_subdags_alias_of_a_resource_borrows_from_it():
    m = flow("""
        @contextlib.contextmanager
        def pool() -> Iterator[list]: yield []
        def _size(conn: list) -> int: return len(conn)
        @subdag(_size, inputs={"conn": source("pool")})
        def mount(_size: int) -> int: return _size
    """)
    assert run(m, ["mount"]) == {"mount": 0}
    with pytest.raises(ValueError, match="open"):
        run(m, ["mount.conn"])


@pytest.mark.parametrize("postponed", [False, True])
@pytest.mark.parametrize(
    "manager, define, hint",
    [
        ("contextmanager", "def", "Iterator[int]"),
        ("contextmanager", "def", "typing.Generator[int, None, None]"),
        ("contextmanager", "def", "typing.ContextManager[int]"),
        ("contextmanager", "def", "int"),
        ("asynccontextmanager", "async def", "AsyncIterator[int]"),
    ],
)
def test_decorators_see_what_a_context_manager_yields(manager, define, hint, postponed):
    source = f"""
        def _next(number: int) -> int: return number + 1
        @pipe_output(step(_next))
        @check_output(range=(0, 9), importance="fail")
        @inject(n=value(4))
        @contextlib.{manager}
        {define} conn(n: int) -> {hint}:
            yield n
            LOG.append("left")
        def used(conn: int) -> list: return [conn, *LOG]
    """
    m = flow(source, postponed=postponed)
    assert run(m, ["used"]) == {"used": [5]}
    assert m.LOG == ["left"]


def test_a_wrapped_generator_is_no_context_manager():
    m = flow("""
        def _traced(function):
            @functools.wraps(function)
            def helper(*args, **kwargs): return function(*args, **kwargs)
            return helper
        @_traced
        def numbers() -> Iterator[int]: yield from (1, 2)
        @_traced
        @contextlib.contextmanager
        def conn() -> Iterator[int]: yield 10
        def total(numbers: Iterator[int], conn: int) -> int: return sum(numbers) + conn
    """)
    assert run(m, ["total"]) == {"total": 13}


def test_a_pipe_step_has_its_own_policy():
    m = flow("""
        @execution(timeout=0.01)
        async def _stalls(n: int) -> int: await asyncio.Event().wait()
        @pipe_output(step(_stalls))
        def f() -> int: return 1
    """)
    with pytest.raises(ExceptionGroup) as caught:
        run(m, ["f"])
    assert caught.group_contains(TimeoutError, match="f.with_stalls")


def test_a_pipe_step_may_be_a_resource():
    m = flow("""
        def _connect(url: str) -> list: return [url]
        @shutdown(of=_connect)
        def close(acquired: Acquisition[list]) -> None: LOG.append(acquired.value)
        @pipe_input(step(_connect))
        def used(url: list) -> int: return len(url)
    """)
    assert run(m, ["used"], url="here") == {"used": 1}
    assert m.LOG == [["here"]]


@pytest.mark.parametrize("target", ["f.load_data.x", "saved"])
def test_a_policy_reaches_loaders_and_savers(target, monkeypatch):
    attempts = FailsOnce()
    adapter, method = (Saver, "save_data") if target == "saved" else (Loader, "load_data")
    steady = getattr(adapter, method)
    monkeypatch.setattr(adapter, method, lambda *args: attempts.append(1) or steady(*args))
    policy = f"@execution(target_={target!r}, retries=1, initial_delay=0)"
    m = dataflow(["save_to", "load_from"], above=policy)
    assert run(m, ["saved"], y=1) == {"saved": {"label": "here", "data": {"a": 202}}}
    assert (len(attempts), len(m.CALLS)) == (2, 1)


async def test_overlapping_runs_record_their_own_resources():
    m = flow("""
        @extract_fields({"n": int, "filled": int}, fill_with=0)
        @inject(k=value(1))
        async def conn(seed: int, k: int) -> dict:
            await asyncio.sleep(0)
            return {"n": seed}
        @shutdown(of=conn)
        def close(acquired: Acquisition[dict]) -> None: LOG.append(acquired.value["n"])
        def used(n: int) -> str: return str(n)
    """)
    plan = Driver(m).prepare(["used"])
    results = await asyncio.gather(*(plan.execute(inputs={"seed": n}) for n in range(20)))
    assert results == [{"used": str(n)} for n in range(20)]
    assert sorted(m.LOG) == list(range(20))


@pytest.mark.parametrize(
    "manager", ["contextmanager\n        def", "asynccontextmanager\n        async def"]
)
def test_a_decorated_context_manager_retries(manager):
    m = flow(f"""
        @execution(retries=1, initial_delay=0)
        @inject(n=value(4))
        @contextlib.{manager} conn(n: int) -> int:
            LOG.append("tried")
            if len(LOG) == 1: raise ConnectionError
            yield n
            LOG.append("left")
        def used(conn: int) -> str: return str(conn)
    """)
    assert run(m, ["used"]) == {"used": "4"}
    assert m.LOG == ["tried", "tried", "left"]
