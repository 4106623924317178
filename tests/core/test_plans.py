import asyncio
import subprocess
import sys

import numpy as np
import pytest
import sdax
from hamilton.function_modifiers import InvalidDecoratorException

import sdax_hamilton
from sdax_hamilton import Driver
from tests.flows import build, plan_of

PRICES = """
    def conn() -> list:
        LOG.append("acquired")
        return []
    @shutdown(of=conn)
    def close_conn(acquired: Acquisition[list]) -> None: LOG.append("released")
    def net(conn: list, price: float, count: int = 1) -> float: return price * count
    def tax(net: float, rate: float = 0.25) -> float: return net * rate
    def label(price: int | float, tax: float) -> str: return f"{price}+{tax}"
"""


def test_the_exports():
    assert set(sdax_hamilton.__all__) == {
        *("Driver", "PreparedPlan", "Scope", "Workspace", "Acquisition"),
        *("execution", "shutdown", "failures", "failure_tree"),
        *("Limit", "transient", "cached", "Cache"),
    }


def test_importing_loads_nothing_heavy():
    heavy = "{'hamilton', 'IPython', 'ipywidgets', 'graphviz', 'numpy', 'cloudpickle'}"
    code = f"import sys; from sdax_hamilton import *; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_plan_describes_its_shape():
    module, plan = plan_of(PRICES, ["label", "net"], optional_inputs=["rate"])
    assert module.LOG == []
    assert plan.outputs == ("label", "net")
    assert plan.required_inputs == {"price": (float, int | float), "rate": (float,)}
    assert plan.override_nodes == frozenset()
    with pytest.raises(AttributeError):
        plan.outputs = ()
    with pytest.raises(TypeError):
        plan.required_inputs["rate"] = ()
    assert len(repr(plan)) < 120


async def test_outputs_come_in_order_after_cleanup_and_defaults_apply():
    module, plan = plan_of(PRICES, ["tax", "price", "net"])
    result = await plan.execute(inputs={"price": 8})
    assert list(result.items()) == [("tax", 2.0), ("price", 8), ("net", 8)]
    assert module.LOG == ["acquired", "released"]


async def test_a_later_default_can_be_supplied_without_an_earlier_one():
    source = "def digits(a: int = 1, b: int = 2, *, c: int = 3) -> str: return f'{a}{b}{c}'"
    _, plan = plan_of(source, ["digits"], optional_inputs=["b"])
    assert await plan.execute(inputs={"b": 9}) == {"digits": "193"}


async def test_an_override_prunes_the_work_that_only_it_needed():
    module, plan = plan_of(PRICES, ["tax"], override_nodes=["net"])
    assert (plan.required_inputs, plan.override_nodes) == ({}, {"net"})
    assert await plan.execute(overrides={"net": 4.0}) == {"tax": 1.0}
    assert module.LOG == []


async def test_config_stands_in_for_an_input_or_a_node():
    _, plan = plan_of(PRICES, ["tax", "net"], config={"net": 4.0, "rate": 0.5})
    assert await plan.execute() == {"tax": 2.0, "net": 4.0}


async def test_names_may_come_from_numpy():
    _, plan = plan_of(PRICES, np.array(["net"]))
    assert await plan.execute(inputs={"price": np.float32(2)}) == {"net": 2}
    assert type(plan.outputs[0]) is str


@pytest.mark.parametrize(
    ("outputs", "options", "error", "message"),
    [
        ("tax", {}, TypeError, r"Write \['tax'\]"),
        ([len], {}, TypeError, "Write 'len'"),
        ([], {}, ValueError, "empty"),
        (["tax", "tax"], {}, ValueError, "duplicate.*'tax'"),
        (["taxx"], {}, ValueError, "'taxx'.*Did you mean 'tax'"),
        (["close_conn"], {}, ValueError, "'close_conn'"),
        (["tax"], {"optional_inputs": ["rat"]}, ValueError, "Did you mean 'rate'"),
        (["tax"], {"optional_inputs": ["net"]}, ValueError, "'net'.*override_nodes"),
        (["tax"], {"override_nodes": ["price"]}, ValueError, "'price'.*inputs="),
        (["tax"], {"override_nodes": ["conn"]}, ValueError, "'conn'.*resource"),
        (["tax"], {"config": {"rate": "high"}}, TypeError, "'rate'.*'tax'.*float.*str"),
        (["tax"], {"errors": "last"}, ValueError, "'last'"),
        (["tax"], {"check_outputs": "no"}, TypeError, "'no'"),
    ],
)
def test_prepare_refuses(outputs, options, error, message):
    with pytest.raises(error, match=message):
        plan_of(PRICES, outputs, **options)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({}, ValueError, "Missing input 'price'.*'net'"),
        ({"inputs": {"prize": 1}}, ValueError, "'prize'.*Did you mean 'price'"),
        ({"inputs": {"price": 1, "count": 2}}, ValueError, r"optional_inputs=\['count'\]"),
        ({"inputs": {"price": 1, "tax": 2}}, ValueError, r"override_nodes=\['tax'\]"),
        ({"inputs": {"price": 1}, "overrides": {"tax": 2}}, ValueError, "Unexpected override"),
        ({"inputs": {"price": "hunter2"}}, TypeError, "'price'.*'net'.*float.*str"),
        ({"inputs": [1]}, TypeError, "must map names"),
    ],
)
async def test_a_bad_call_is_refused_before_anything_is_acquired(given, error, message):
    module, plan = plan_of(PRICES, ["label"])
    for call in (plan.execute, plan.open):
        with pytest.raises(error, match=message) as caught:
            await call(**given)
        assert "hunter2" not in str(caught.value)
    assert module.LOG == []


async def test_overrides_are_required_and_checked():
    _, plan = plan_of(PRICES, ["tax"], override_nodes=["net"])
    with pytest.raises(ValueError, match="Missing override 'net'"):
        await plan.execute()
    with pytest.raises(TypeError, match=r"Override 'net'.*'tax'"):
        await plan.execute(overrides={"net": None})


def test_a_cycle_is_named_whole_and_an_override_breaks_it():
    source = """
        def entry(a: int) -> int: return a
        def a(b: int) -> int: return b
        def b(c: int) -> int: return c
        def c(a: int) -> int: return a
    """
    with pytest.raises(ValueError, match=r"cycle: a -> b -> c -> a\."):
        plan_of(source, ["entry"])
    _, plan = plan_of(source, ["entry"], override_nodes=["c"])
    assert plan.execute_sync(overrides={"c": 5}) == {"entry": 5}


MISFITS = """
    def rows() -> list[int]: return [1, "2"]
    def anything() -> object: return "text"
    def number(anything: int) -> object: return anything
"""


@pytest.mark.parametrize(
    ("output", "message"),
    [("rows", r"'rows'.*list\[int\].*str.*\[1\]"), ("number", "'number'.*'anything'.*int.*str")],
)
async def test_computed_values_are_checked_unless_that_is_turned_off(output, message):
    with pytest.raises(ExceptionGroup) as caught:
        await plan_of(MISFITS, [output])[1].execute()
    assert caught.group_contains(TypeError, match=message + ".*check_outputs=False", depth=1)
    assert await plan_of(MISFITS, [output], check_outputs=False)[1].execute()


async def test_execute_points_to_open_for_a_resource():
    module, plan = plan_of(PRICES, ["conn"])
    with pytest.raises(ValueError, match=r"'conn'.*plan\.open"):
        await plan.execute()
    assert module.LOG == []


def test_a_plan_overlaps_itself_on_one_loop_after_another_with_one_processor(monkeypatch):
    _, plan = plan_of(
        """
        def box() -> list: return []
        @execution(concurrency=3)
        async def filled(box: list, n: int) -> list:
            await asyncio.sleep(0)
            box.append(n)
            return box
        """,
        ["filled"],
    )
    used = set()
    scheduler = sdax.sdax_core.PhaseContext._WavePhaseRunner
    original = scheduler.run_wrapper
    monkeypatch.setattr(sdax.AsyncDagTaskProcessorBuilder, "build", None)
    monkeypatch.setattr(
        scheduler, "run_wrapper", lambda it, job: used.add(id(it.wave_lookup)) or original(it, job)
    )

    async def overlap():
        return await asyncio.gather(*(plan.execute(inputs={"n": n}) for n in range(200)))

    for _ in range(2):
        assert asyncio.run(overlap()) == [{"filled": [n]} for n in range(200)]
    assert len(used) == 1


async def test_only_a_coroutine_is_awaited_and_only_once():
    _, plan = plan_of(
        """
        async def _seven(): return 7
        def future() -> asyncio.Future: return asyncio.Future()
        async def task() -> asyncio.Task: return asyncio.create_task(_seven())
        def wrapped() -> int: return _seven()
        async def nested() -> object: return _seven()
        """,
        ["future", "task", "wrapped", "nested"],
    )
    result = await plan.execute()
    assert not result["future"].done()
    assert (await result["task"], result["wrapped"], await result["nested"]) == (7, 7, 7)


def test_execute_sync_patches_nothing_in_a_script_and_nests_in_a_running_loop():
    code = """
import asyncio
from sdax_hamilton import Driver, execution
@execution(timeout=5)
async def twice(n: int) -> int:
    await asyncio.sleep(0.001)
    return n * 2
plan = Driver(twice).prepare(["twice"])
print(plan.execute_sync(inputs={"n": 1}), hasattr(asyncio.SelectorEventLoop, "_nest_patched"))
async def main():
    print(plan.execute_sync(inputs={"n": 2}), await plan.execute(inputs={"n": 3}))
stock_run = asyncio.run
asyncio.run(main())
assert asyncio.run is stock_run
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == ["{'twice': 2} False", "{'twice': 4} {'twice': 6}"]


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_plan_may_be_of_any_depth(prefix):
    lines = (f"{prefix}def n{i}(n{i + 1}: int) -> int: return n{i + 1} + 1" for i in range(3000))
    plan = Driver(build("\n".join(lines))).prepare(["n0"])
    assert plan.execute_sync(inputs={"n3000": 0}) == {"n0": 3000}


async def test_a_recursive_alias_is_checked_to_any_depth():
    source = """
        import typing
        Tree = typing.Union[int, list["Tree"]]
        def grown() -> Tree: return [[[[[1, "leaf"]]]]]
    """
    with pytest.raises(ExceptionGroup) as caught:
        await plan_of(source, ["grown"])[1].execute()
    assert caught.group_contains(TypeError, match=r"\[0\]\[0\]\[0\]\[0\]\[1\]")


def test_a_saver_works_once_its_module_stops_postponing_annotations():
    source = """
        from hamilton.function_modifiers import datasaver

        @datasaver()
        def receipt(letters: "int") -> dict: return {"saved": letters}
    """
    with pytest.raises(InvalidDecoratorException, match="must return a dict"):
        build(source, postponed=True)

    plan = Driver(build(source)).prepare(["receipt"])

    assert plan.execute_sync(inputs={"letters": 5}) == {"receipt": {"saved": 5}}
