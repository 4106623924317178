"""Decorators that users write themselves, with Hamilton's base classes or with none."""

import pickle

import pytest

from sdax_hamilton import Driver
from tests.hamilton_.stock import assert_same, flow, run

WRAPS = """
    import inspect
    class wrap(base.NodeDecorator):
        def __init__(self, make):
            super().__init__(None)
            self.make = make
        def decorate_node(self, node_): return node_.copy_with(callabl=self.make(node_.callable))
    def _logs(call):
        def wrapper(**kwargs):
            LOG.append(kwargs)
            return call(**kwargs)
        return wrapper
    def _adds_one(call): return lambda **kwargs: call(**kwargs) + 1
    def _lists(call): return lambda **kwargs: len([call(**kwargs)]) * call(**kwargs)
    def _awaits(call):
        async def wrapper(**kwargs): return await call(**kwargs) * 10
        return wrapper
    def _either(call):
        assert inspect.iscoroutinefunction(call)
        return _awaits(call)
    def _in_a_task(call): return lambda **kwargs: asyncio.ensure_future(call(**kwargs))
    def _by_position(call): return lambda **kwargs: call(*kwargs.values())
    def _falls_back(call):
        def wrapper(**kwargs):
            try: return call(**kwargs) + 0
            except ZeroDivisionError: return -1
        return wrapper
"""


def wrapped(*wrappers, define="async def", above="", after=""):
    stack = "".join(f"    @wrap({wrapper})\n" for wrapper in wrappers)
    body = f"    {define} f(x: int) -> int:\n        LOG.append('called')\n        return 6 // x\n"
    return flow(f"{WRAPS}\n    {above}\n{stack}{body}{after}")


@pytest.mark.parametrize(
    "wrappers, expected",
    [
        (["_adds_one"], 4),
        (["_either"], 30),
        (["_adds_one", "_either"], 31),
        (["_either", "_adds_one"], 40),
        (["_adds_one", "_awaits", "_adds_one"], 41),
        (["_in_a_task"], 3),
        (["_by_position"], 3),
    ],
)
def test_any_mix_of_wrappers_calls_an_async_function_once(wrappers, expected):
    m = wrapped(*wrappers)
    assert run(m, ["f"], x=2) == {"f": expected}
    assert m.LOG == ["called"]


def test_a_wrapper_that_hands_the_coroutine_on_runs_once_and_sees_only_the_inputs():
    m = wrapped("_logs")
    assert run(m, ["f"], x=2) == {"f": 3}
    assert m.LOG == [{"x": 2}, "called"]


def test_a_wrapper_that_calls_twice_does_so():
    m = wrapped("_lists")
    assert run(m, ["f"], x=2) == {"f": 3}
    assert m.LOG == ["called", "called"]


@pytest.mark.parametrize("form", [{}, {"define": "def", "above": "@execution(executor='thread')"}])
def test_a_wrapper_catches_what_a_call_that_it_could_not_wait_for_raises(form):
    m = wrapped("_falls_back", **form)
    assert run(m, ["f"], x=0) == {"f": -1}
    assert m.LOG == ["called"]


CLOSE = """
    @shutdown(of=f)
    def close(acquired: Acquisition[int]) -> None: LOG.append(acquired.raw_value)
    def used(f: int) -> str: return str(f)
"""


@pytest.mark.parametrize("define", ["def", "async def"])
def test_the_shutdown_gets_what_the_function_gave_not_what_the_wrapper_made(define):
    m = wrapped("_adds_one", "_by_position", define=define, after=CLOSE)
    assert run(m, ["used"], x=2) == {"used": "4"}
    assert m.LOG == ["called", 3]


@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_wrapper_cannot_acquire_twice(define):
    m = wrapped("_lists", define=define, after=CLOSE)
    with pytest.raises(ExceptionGroup) as caught:
        run(m, ["used"], x=2)
    assert caught.group_contains(RuntimeError, match="twice")
    assert m.LOG == ["called", 3]


def test_a_plain_sync_wrapper_over_an_async_function_is_async():
    m = flow("""
        def _traced(function):
            @functools.wraps(function)
            def wrapper(**kwargs): return function(**kwargs)
            return wrapper
        MET = asyncio.Barrier(2)
        @_traced
        async def left(x: int) -> int: return await MET.wait() * 0 + x
        @extract_fields({"right": int})
        @_traced
        async def both(x: int) -> dict: return {"right": await MET.wait() * 0 + x}
    """)
    assert run(m, ["left", "right"], x=1) == {"left": 1, "right": 1}


def test_a_creator_needs_no_annotations():
    assert_same(
        """
        class sums(base.NodeCreator):
            def validate(self, fn): pass
            def generate_nodes(self, fn, config):
                return [node.Node(fn.__name__, int, "", fn, input_types={"a": int, "b": int})]
        @sums()
        def total(**parts): return sum(parts.values())
        """,
        a=1,
        b=2,
    )


def test_a_resolver_may_choose_another_function():
    results = assert_same(
        """
        class instead(base.NodeResolver):
            def validate(self, fn): pass
            def resolve(self, fn, config): return _other
        def _other(x: int) -> int: return -x
        @instead()
        def f(x: int) -> int: return x
        """,
        x=1,
    )
    assert results == {"_other": -1}


def test_a_decorator_that_reads_every_input_meets_no_other():
    results = assert_same(
        """
        class echoes(base.NodeTransformer):
            def __init__(self): super().__init__(None)
            def validate(self, fn): pass
            def transform_node(self, node_, config, fn):
                def wrapper(**kwargs):
                    return [node_.callable(**kwargs), *(kwargs[k] for k in node_.input_types)]
                return [node_.copy_with(name="echo", typ=list, callabl=wrapper)]
        @echoes()
        def f(x: int) -> int: return -x
        """,
        x=1,
    )
    assert results == {"echo": [-1, 1]}


def test_a_resource_that_a_decorator_builds_out_of_sight_is_refused():
    m = flow("""
        @contextlib.contextmanager
        def _conn() -> Iterator[int]: yield 1
        class mounts(base.NodeCreator):
            def validate(self, fn): pass
            def generate_nodes(self, fn, config): return subdag(_conn).generate_nodes(fn, config)
        @mounts()
        def f(x: int) -> int: return x
    """)
    with pytest.raises(ValueError, match=r"'_conn'.*never be released"):
        Driver(m)


def test_a_transformer_does_not_compare_every_pair_of_its_nodes(monkeypatch):
    module = flow("""
        @tag(team="sales")
        @parameterize(**{f"n{i}": {"k": value(i)} for i in range(200)})
        def number(k: int) -> int: return k
    """)
    compared, equal = [], module.node.Node.__eq__
    monkeypatch.setattr(module.node.Node, "__eq__", lambda a, b: compared.append(a) or equal(a, b))
    assert len(Driver(module).nodes) == 200
    assert len(compared) <= 200


SHIPS = """
    import copy, threading, cloudpickle
    _UNPICKLABLE = threading.Lock()
    class ships(base.NodeDecorator):
        def __init__(self): super().__init__(None)
        def decorate_node(self, node_):
            call = copy.deepcopy(node_.callable)
            return node_.copy_with(callabl=lambda **_: cloudpickle.dumps(call), typ=bytes)
    @ships()
"""


@pytest.mark.parametrize("below", ["", "@inject(k=value(3))", "@config.when_not(mode='off')"])
def test_a_call_is_pickled_alone_as_for_a_spark_udf(below):
    m = flow(f"{SHIPS}    {below}\n    def f(x: int, k: int = 3) -> int: return x * k")
    shipped = run(m, ["f"], x=0)["f"]
    assert b"sdax_hamilton" not in shipped
    assert pickle.loads(shipped)(x=2) == 6


def test_an_acquisition_is_not_pickled():
    m = flow(f"{SHIPS}    @contextlib.contextmanager\n    def f() -> Iterator[int]: yield 1")
    with pytest.RaisesGroup(pytest.RaisesExc(RuntimeError, match="'f' in another process")):
        Driver(m, flow("def g(f: bytes) -> int: ...")).prepare(["g"]).execute_sync()
