"""Defaults, literals and shared sources, which Hamilton loses track of."""

import pytest

from sdax_hamilton import Driver, failure_tree
from tests.hamilton_.stock import assert_same, flow, run

BOUND = {
    "inject": "@inject({binding})\ndef f({parameters}) -> tuple: return a, b",
    "step": (
        "def _step(x: int, {parameters}) -> tuple: return a, b\n"
        "def x() -> int: return 0\n"
        "@pipe_input(step(_step, {binding}))\ndef f(x: tuple) -> tuple: return x"
    ),
}


@pytest.fixture(params=BOUND)
def bound(request):
    return lambda binding, parameters: flow(
        BOUND[request.param].format(binding=binding, parameters=parameters)
    )


SHARED = "a=source('s'), b=source('s')"


def test_two_parameters_may_share_a_source_and_each_keeps_its_type(bound):
    m = bound(SHARED, "a: int, b: float")
    assert run(m, ["f"], s=1) == {"f": (1, 1)}
    assert Driver(m).prepare(["f"]).required_inputs == {"s": (int, float)}
    with pytest.raises(TypeError, match="'s'"):
        run(m, ["f"], s=1.5)


def test_an_absent_source_leaves_the_default(bound):
    m = bound("a=source('s')", "a: int = 1, b: int = 2")
    assert run(m, ["f"]) == {"f": (1, 2)}
    assert run(m, ["f"], s=5) == {"f": (5, 2)}


def test_a_shared_source_is_required_if_one_parameter_requires_it(bound):
    assert "s" in Driver(bound(SHARED, "a: int, b: int = 2")).prepare(["f"]).required_inputs


def test_defaults_of_a_shared_source_must_agree(bound):
    assert run(bound(SHARED, "a: int = 1, b: int = 1"), ["f"]) == {"f": (1, 1)}
    with pytest.raises(ValueError, match=r"'a' and 'b'.*'s'.*different defaults"):
        Driver(bound(SHARED, "a: int = 1, b: int = 2"))


def test_a_literal_must_fit(bound):
    assert run(bound("a=value(1), b=value(None)", "a: float, b: str = None"), ["f"])
    with pytest.raises(TypeError, match="'a' of node") as caught:
        Driver(bound("a=value([1, 'hunter2'])", "a: list[int], b: int = 0"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        "@inject(a=group(value(1), value('x')))\ndef f(a: list[int]) -> int: ...",
        "@inject(a=group(k=source('text')))\ndef f(a: dict[str, int]) -> int: ...",
        "@inject(a=group(source('text')), b=source('text'))\n"
        "def f(a: list[int], b: str) -> int: ...",
        "def _do(n: int): ...\n@does(_do, n='text')\ndef f(text: Any) -> int: pass",
        "def _do(**all: int): ...\n@does(_do)\ndef f(text: Any) -> int: pass",
        "def _do(n: int): ...\n@does(_do)\ndef f(n: Any = 'x') -> int: pass",
        "def _s(n: int, k: int) -> int: ...\n@pipe_output(step(_s, 'x'))\ndef f() -> int: ...",
        "def _s(n: int) -> int: ...\n@pipe_input(step(_s))\ndef f(text: int) -> int: ...",
        "def _g(n: list[int]) -> int: ...\n"
        "@subdag(_g, inputs={'n': value(['x'])})\ndef f(_g: int) -> int: ...",
        "def _g(n: int) -> int: ...\ndef _h(n: Any) -> int: ...\n"
        "@subdag(_g, _h, inputs={'n': source('text')})\ndef f(_g: int) -> int: ...",
        "@load_from.json(path=value(3))\ndef f(data: dict) -> int: ...",
    ],
)
def test_each_binding_is_held_to_its_own_annotation(source):
    with pytest.raises(TypeError, match="str"):
        Driver(flow(f"def text() -> str: return ''\n{source}"))


def test_groups_and_loosely_typed_replacements_run_as_in_hamilton():
    results = assert_same(
        """
        def _total(**parts: dict) -> int: return sum(parts.values())
        @does(_total)
        def total(a: int, b: int = 5) -> int: pass
        @does(lambda a: -a)
        def negated(a: int) -> int: pass
        @inject(listed=group(source("a"), value(2)), named=group(k=source("total")))
        def grouped(listed: list[int], named: dict[str, int]) -> tuple: return listed, named
        """,
        a=1,
    )
    assert results == {"total": 6, "negated": -1, "grouped": ([1, 2], {"k": 6})}


def test_two_functions_may_have_different_defaults_for_one_input():
    source = "def a(n: int = 1) -> int: return n\ndef b(n: int = 2) -> int: return n"
    assert assert_same(source) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    "decorator", ["", "@check_output(data_type=str)", "@inject(n=source('m'))"]
)
def test_a_default_of_none_admits_none(decorator):
    m = flow(f"{decorator}\ndef f(n: int = None) -> str: return str(n)")
    assert run(m, ["f"]) == run(m, ["f"], n=None, m=None) == {"f": "None"}


async def test_a_source_takes_the_default_of_the_functions_own_parameter_of_that_name():
    source = "@inject(left=source('shared'))\ndef f(left: int, shared: {}) -> float: return {}"
    driver = Driver(flow(source.format("int = 2", "left + shared")))
    assert await driver.execute(["f"]) == {"f": 4}
    assert await driver.execute(["f"], inputs={"shared": 5}) == {"f": 10}

    with pytest.raises(ExceptionGroup) as caught:
        await Driver(flow(source.format("int = 0", "1 / left"))).execute(["f"])
    assert failure_tree(caught.value).failures[0].inputs == {"left": 0, "shared": 0}

    unfit = Driver(flow(source.format("int | None = None", "left")))
    assert "shared" in unfit.prepare(["f"]).required_inputs


async def test_a_failures_inputs_go_by_parameter_through_subdags_and_pipes():
    driver = Driver(
        flow("""
        def _divide(x: int, by: int, also: dict[str, int]) -> int: return x // by
        @inject(by=value(0), also=group(k=source("x")))
        def _inner(x: int, by: int, also: dict[str, int]) -> int: return x // by
        _inner.__name__ = "inner"
        @subdag(_inner, inputs={"x": source("n")})
        def mounted(inner: int) -> int: return inner
        @pipe_input(step(_divide, by=value(0), also=value({"k": 7})))
        def piped(n: int) -> int: return n
        """)
    )
    for output in ("mounted", "piped"):
        with pytest.raises(ExceptionGroup) as caught:
            await driver.execute([output], inputs={"n": 7})
        assert failure_tree(caught.value).failures[0].inputs == {"x": 7, "by": 0, "also": {"k": 7}}
