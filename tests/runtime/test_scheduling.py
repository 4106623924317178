import asyncio
import random
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdax_hamilton import Driver
from tests.flows import build, plan_of
from tests.model.clock import on_virtual_clock


def random_graph(source, size, async_share):
    """Each node returns when it ended. Gives the module, and when each node can end at best."""
    lines, earliest = [], {}
    for number in range(size):
        needs = source.sample(list(earliest), min(len(earliest), source.randint(0, 3)))
        seconds = source.randint(1, 9) if source.random() < async_share else 0
        earliest[f"n{number}"] = seconds + max((earliest[need] for need in needs), default=0)
        parameters = ", ".join(f"{need}: float" for need in needs)
        lines.append(f"{'async ' * bool(seconds)}def n{number}({parameters}) -> float:")
        lines.append(f"    await asyncio.sleep({seconds})" if seconds else "    pass")
        lines.append("    return asyncio.get_running_loop().time()")
    return build("\n".join(lines)), earliest


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True), st.integers(1, 40), st.sampled_from([0.1, 0.3, 0.9]))
def test_no_node_starts_later_than_it_could(source, size, async_share):
    module, earliest = random_graph(source, size, async_share)
    assert on_virtual_clock(Driver(module).prepare(list(earliest)).execute()) == earliest


def test_nor_in_a_graph_crowded_enough_to_need_gates():
    module, earliest = random_graph(random.Random(0), 3000, 0.9)
    assert on_virtual_clock(Driver(module).prepare(list(earliest)).execute()) == earliest


async def test_a_node_that_waits_starts_before_unrelated_blocking_work():
    module, plan = plan_of(
        """
        def crunch() -> int: return LOG.append("crunch") or 1
        def url() -> str: return "url"
        async def fetch(url: str) -> int: return LOG.append("fetch") or 1
        """,
        ["crunch", "fetch"],
    )
    await plan.execute()
    assert module.LOG == ["fetch", "crunch"]


async def test_a_long_sync_chain_lets_the_loop_run_and_can_be_cancelled():
    lines = [f"def n{i}(n{i + 1}: int) -> int: return _work()" for i in range(200)]
    lines.append("def _work(): time.sleep(0.002); LOG.append(1); return 1")
    module, plan = plan_of("\n".join(lines), ["n0"])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.02):
            await plan.execute(inputs={"n200": 0})
    assert len(module.LOG) < 100


async def test_no_acquisition_starts_after_a_deadline_that_passed_in_the_one_before():
    resource = "@contextlib.contextmanager\ndef n{}(n{}: int) -> Iterator[int]: yield WORK()"
    worked = []

    def work():
        worked.append(1)
        if len(worked) == 2:
            deadline.reschedule(asyncio.get_running_loop().time() + 0.001)
            time.sleep(0.005)
        return 1

    module = build("\n".join(resource.format(i, i + 1) for i in range(5)), WORK=work)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await Driver(module).prepare(["n0"]).open(inputs={"n5": 0})
    assert len(worked) == 2


@pytest.mark.skipif(sys.version_info < (3, 12), reason="eager tasks came with Python 3.12")
async def test_a_deep_plan_does_not_recurse_under_eager_tasks():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    node = "@execution(retries=1)\ndef n{}(n{}: int) -> int: return 1"
    _, plan = plan_of("\n".join(node.format(i, i + 1) for i in range(500)), ["n0"])
    assert await plan.execute(inputs={"n500": 0}) == {"n0": 1}
