"""A workspace builds its graph again only if that could differ, and then always."""

import types
import weakref

import pytest
from hamilton.function_modifiers import tag

from sdax_hamilton import Driver, execution
from tests.workspace.editing import Flow

MODIFIERS = "from hamilton.function_modifiers import *\n"


def autoreload(old, new):
    old.__code__, old.__annotations__ = new.__code__, new.__annotations__


async def total(ws):
    return (await ws.execute(["total"]))["total"]


async def test_decorators_are_not_applied_again_for_a_change_that_they_cannot_see(monkeypatch):
    flow = Flow(f"{MODIFIERS}RATE = 2\n@tag(owner='me')\ndef total() -> int: return RATE")
    applied, apply = [], tag.decorate_node
    monkeypatch.setattr(tag, "decorate_node", lambda *given: applied.append(1) or apply(*given))
    async with flow.workspace() as ws:
        assert await total(ws) == 2
        assert applied
        applied.clear()

        flow.module.RATE = 3

        assert await total(ws) == 3
        assert not applied


async def test_a_function_that_is_given_new_code_in_place_may_take_other_nodes():
    flow = Flow("""
        def a() -> int: return 1
        def b() -> int: return 2
        def total(a: int) -> int: return a
        def _new(b: int) -> int: return b
    """)
    async with flow.workspace() as ws:
        assert await total(ws) == 1
        autoreload(flow.module.total, flow.module._new)
        assert await total(ws) == 2


async def test_a_node_that_is_added_to_a_module_takes_the_place_of_a_default():
    flow = Flow("def total(a: int = 1) -> int: return a")
    async with flow.workspace() as ws:
        assert await total(ws) == 1
        exec("def a() -> int: return 2", vars(flow.module))
        assert await total(ws) == 2


async def test_a_policy_that_is_applied_later_counts():
    flow = Flow("""
        def total() -> int:
            if outside().failures: raise outside().failures.pop()
            return 1
    """)
    flow.outside.failures = [ConnectionError(), ConnectionError()]
    async with flow.workspace() as ws:
        with pytest.raises(ExceptionGroup):
            await total(ws)
        execution(retries=1, initial_delay=0)(flow.module.total)
        assert await total(ws) == 1


async def test_a_shutdown_that_is_found_beside_its_function_may_be_defined_again():
    shutdown = "@shutdown(of=total)\ndef close(acquired: Acquisition[int]) -> None: note({})"
    flow = Flow("def total() -> int: return 1\n" + shutdown.format(1))
    async with Driver(flow.module.total).workspace() as ws:
        await total(ws)
        exec(shutdown.format(2), vars(flow.module))
        await total(ws)
    assert flow.noted() == [1, 2]


async def test_a_postponed_annotation_is_read_as_it_now_stands():
    kinds = types.SimpleNamespace(Total=int)
    flow = Flow("def total(a: 'kinds.Total') -> object: return a", kinds=kinds)
    async with flow.workspace({"a": 1}) as ws:
        assert await total(ws) == 1
        kinds.Total = str
        assert await ws.execute(["total"], inputs={"a": "one"}) == {"total": "one"}


async def test_what_a_decorator_holds_may_be_changed_in_place():
    flow = Flow(f"""{MODIFIERS}
BOUND = {{"n": value(1)}}
@parameterize(total=BOUND)
def same(n: int) -> int: return n""")
    async with flow.workspace() as ws:
        assert await total(ws) == 1
        flow.module.BOUND["n"] = flow.module.value(2)
        assert await total(ws) == 2


async def test_a_config_value_that_a_decorator_reads_may_be_changed_in_place():
    flow = Flow(f"""{MODIFIERS}
@config.when(tiers=["free"])
def total__free() -> int: return 0
@config.when_not(tiers=["free"])
def total__paid() -> int: return 9""")
    tiers = ["free"]
    async with flow.workspace(config={"tiers": tiers}) as ws:
        assert await total(ws) == 0
        tiers.append("paid")
        assert await total(ws) == 9


async def test_a_function_in_a_subdag_is_read_as_it_now_stands():
    inner = Flow("def out(a: int = 1) -> int: return a\ndef _new(b: int = 1) -> int: return -b")
    flow = Flow(
        f"{MODIFIERS}@subdag(inner)\ndef total(out: int) -> int: return out", inner=inner.module
    )
    async with flow.workspace() as ws:
        assert await total(ws) == 1
        autoreload(inner.module.out, inner.module._new)
        assert await total(ws) == -1


async def test_a_variable_of_the_module_is_not_kept_alive():
    flow = Flow("def total() -> int: return 1\nclass Model:\n def __call__(self): ...\nm = Model()")
    model = weakref.ref(flow.module.m)
    async with flow.workspace() as ws:
        await total(ws)
        del flow.module.m
        assert model() is None


@pytest.mark.parametrize(
    "decorator",
    ["resolve(when=ResolveAt.CONFIG_AVAILABLE, decorate_with=lambda: _binding())", "_Own()"],
)
async def test_the_users_own_code_in_a_decorator_is_asked_each_time(decorator):
    flow = Flow(f"""{MODIFIERS}
from hamilton.function_modifiers.base import NodeExpander
def _binding(): return parameterize(total={{"n": value(outside().n)}})
class _Own(NodeExpander):
    def validate(self, function): pass
    def expand_node(self, *given): return _binding().expand_node(*given)
@{decorator}
def same(n: int) -> int: return n""")
    flow.outside.n = 1
    async with flow.workspace(config={"hamilton.enable_power_user_mode": True}) as ws:
        assert await total(ws) == 1
        flow.outside.n = 2
        assert await total(ws) == 2


async def test_a_function_may_be_replaced_by_another_with_the_same_code():
    flow = Flow("""
        def _giving(n):
            def total() -> int: return n
            return total
        total = _giving(1)
    """)
    async with flow.workspace() as ws:
        assert await total(ws) == 1
        flow.module.total = flow.module._giving(2)
        assert await total(ws) == 2


async def test_a_function_that_is_deleted_is_no_node_any_more():
    flow = Flow("def rate() -> int: return 5\ndef total(rate: int = 1) -> int: return rate")
    async with flow.workspace() as ws:
        assert await total(ws) == 5
        del flow.module.rate
        assert await total(ws) == 1
