import asyncio
import gc
import pickle

import pytest

from sdax_hamilton import Scope, failures
from tests.flows import plan_of, until

STACK = """
    BREAK, HOOKS = set(), {}
    async def _release(name, acquired):
        await HOOKS.get(name, lambda: asyncio.sleep(0))()
        LOG.append((name, acquired.error and type(acquired.error).__name__))
        if name in BREAK:
            raise OSError(name)
    def pool() -> str: return "pool"
    def txn(pool: str) -> str: return "txn"
    def cache() -> str: return "cache"
    def total(txn: str, cache: str) -> int: return 42
    @shutdown(of=pool)
    async def close_pool(acquired: Acquisition[str]) -> None: await _release("pool", acquired)
    @shutdown(of=txn)
    async def close_txn(acquired: Acquisition[str]) -> None: await _release("txn", acquired)
    @shutdown(of=cache)
    async def close_cache(acquired: Acquisition[str]) -> None: await _release("cache", acquired)
"""
COMMITTED = {"pool": None, "txn": None, "cache": None}
ABORTED = dict.fromkeys(COMMITTED, "CancelledError")


@pytest.fixture
def stack():
    return plan_of(STACK, ["txn", "total"])


async def test_a_block_gets_a_dict_while_the_resources_are_held(stack):
    module, plan = stack
    async with plan.open() as values:
        assert isinstance(values, dict)
        assert pickle.loads(pickle.dumps(values)) == values == {"txn": "txn", "total": 42}
        assert module.LOG == []
    assert dict(module.LOG) == COMMITTED


async def test_a_scope_outlives_the_task_that_opened_it(stack):
    module, plan = stack
    scope = await asyncio.create_task(plan.open())
    assert isinstance(scope, Scope)
    assert (dict(scope), scope.closed) == ({"txn": "txn", "total": 42}, False)
    assert {name: record.state for name, record in scope.records.items()} == dict.fromkeys(
        COMMITTED, "held"
    )
    assert repr(scope) == "<Scope of 'txn', 'total': open, 3 resources held>"
    with pytest.raises(TypeError):
        scope["total"] = 1
    with pytest.raises(KeyError, match="Did you mean 'total'"):
        scope["totl"]

    await asyncio.gather(scope.aclose(), scope.aclose())
    await scope.abort()
    assert (len(module.LOG), dict(module.LOG), scope.closed) == (3, COMMITTED, True)
    assert (scope["total"], "txn" in scope, scope.records["txn"].state) == (42, True, "released")
    with pytest.raises(RuntimeError, match=r"'txn'.*released"):
        scope["txn"]
    with pytest.raises(RuntimeError, match="ended"):
        await scope.__aenter__()
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_abort_ends_as_a_cancellation_and_does_not_raise_it(stack):
    module, plan = stack
    scope = await plan.open()
    await scope.abort()
    await scope.aclose()
    assert dict(module.LOG) == ABORTED


async def test_a_scope_can_be_closed_from_another_threads_loop(stack):
    module, plan = stack
    scope = await plan.open()
    await asyncio.to_thread(asyncio.run, scope.aclose())
    assert dict(module.LOG) == COMMITTED


@pytest.mark.parametrize("ending", ["aclose", "abort"])
async def test_an_ending_raises_a_failed_release_once(stack, ending):
    module, plan = stack
    module.BREAK.add("txn")
    scope = await plan.open()
    with pytest.raises(ExceptionGroup, match="'txn'"):
        await getattr(scope, ending)()
    await getattr(scope, ending)()
    assert [record.state for record in scope.records.values()].count("released") == 2
    assert scope.records["txn"].state == "release failed"


async def test_a_failed_release_changes_the_error_only_beneath_it(stack):
    module, plan = stack
    module.BREAK.add("txn")
    with pytest.raises(ExceptionGroup):
        async with plan.open():
            pass
    assert dict(module.LOG) == {"txn": None, "pool": "OSError", "cache": None}


async def test_a_cancellation_during_cleanup_arrives_but_does_not_split_the_commit(stack):
    module, plan = stack
    scope = await plan.open()
    closing = asyncio.create_task(scope.aclose())

    async def cancel_the_closer():
        for _ in range(5):
            closing.cancel()
            await asyncio.sleep(0)

    module.HOOKS["txn"] = cancel_the_closer
    with pytest.raises(asyncio.CancelledError):
        await closing
    assert dict(module.LOG) == COMMITTED


async def test_a_shutdown_that_closes_its_own_scope_raises_instead_of_deadlocking(stack):
    module, plan = stack
    scope = await plan.open()
    module.HOOKS["txn"] = lambda: asyncio.gather(scope.aclose())
    with pytest.raises(ExceptionGroup) as caught:
        await scope.aclose()
    assert caught.group_contains(RuntimeError, match="its own")


async def test_from_outside_a_body_can_only_be_aborted(stack):
    module, plan = stack
    scope = await plan.open()

    async def use():
        async with scope:
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.01)
                module.LOG.append(("body", "unwound"))

    body = asyncio.create_task(use())
    await asyncio.sleep(0)
    for refused in (scope.aclose(), scope.step(), scope.release("txn")):
        with pytest.raises(RuntimeError, match="abort"):
            await refused
    await scope.abort()
    assert (module.LOG[0], dict(module.LOG[1:])) == (("body", "unwound"), ABORTED)
    with pytest.raises(asyncio.CancelledError):
        await body


async def test_a_body_that_awaits_its_own_abort_is_cancelled(stack):
    module, plan = stack
    with pytest.raises(asyncio.CancelledError):
        async with await plan.open() as scope:
            await asyncio.create_task(scope.abort())
    assert dict(module.LOG) == ABORTED
    assert asyncio.current_task().cancelling() == 0


@pytest.mark.parametrize(("ending", "errors"), [("aclose", COMMITTED), ("abort", ABORTED)])
async def test_a_body_may_end_its_own_scope(stack, ending, errors):
    module, plan = stack
    async with await plan.open() as scope:
        await getattr(scope, ending)()
        assert dict(module.LOG) == errors
    assert len(module.LOG) == 3


async def test_steps_commit_and_a_later_abort_cannot_undo_them(stack):
    module, plan = stack
    scope = await plan.open()
    order = scope.release_order
    assert sorted(order) == sorted(COMMITTED)
    assert order.index("txn") < order.index("pool")
    assert await scope.step() == order[0]
    assert scope.release_order == order[1:]
    await scope.abort()
    assert dict(module.LOG) == {**ABORTED, order[0]: None}
    assert (scope.release_order, await scope.step()) == ([], None)


async def test_simultaneous_steps_take_one_resource_each(stack):
    _, plan = stack
    scope = await plan.open()
    order = scope.release_order
    assert await asyncio.gather(*(scope.step() for _ in range(4))) == [*order, None]
    await scope.aclose()


async def test_release_takes_dependents_first_and_nothing_else(stack):
    module, plan = stack
    module.BREAK.add("txn")
    scope = await plan.open()
    with pytest.raises(ValueError, match="Did you mean 'pool'"):
        await scope.release("pol")
    with pytest.raises(ExceptionGroup):
        await scope.release("pool")
    await scope.release("pool")
    assert module.LOG == [("txn", None), ("pool", "OSError")]
    assert scope.release_order == ["cache"]
    await scope.aclose()
    assert module.LOG[2:] == [("cache", "OSError")]


async def test_a_body_exception_propagates_as_itself_with_the_rest_attached(stack):
    module, plan = stack
    module.BREAK.add("cache")
    mine = KeyError("mine")
    with pytest.raises(KeyError) as caught:
        async with plan.open():
            raise mine
    assert caught.value is mine
    assert [str(error) for error in failures(mine)] == ["cache"]
    assert dict(module.LOG) == dict.fromkeys(COMMITTED, "KeyError")


def test_a_forgotten_scope_is_not_collected_but_is_aborted_with_its_loop(stack, caplog):
    module, plan = stack
    module.BREAK.add("cache")

    async def main():
        await plan.open()
        gc.collect()
        await asyncio.sleep(0.01)
        assert module.LOG == []

    asyncio.run(main())
    assert dict(module.LOG) == ABORTED
    (record,) = caplog.records
    assert [str(error) for error in record.exc_info[1].exceptions] == ["cache"]


def test_the_end_of_the_loop_does_not_break_off_a_release_under_way(stack):
    module, plan = stack
    module.HOOKS["txn"] = lambda: asyncio.sleep(0.05)

    async def main():
        scope = await plan.open()
        closing = asyncio.create_task(scope.aclose())
        await until(lambda: scope.records["txn"].state == "releasing")
        return closing

    assert asyncio.run(main()).cancelled()
    assert dict(module.LOG) == COMMITTED


async def test_cancelling_every_task_aborts_a_scope_in_order(stack, caplog):
    module, plan = stack
    scope = await plan.open()
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others)
    assert (scope.closed, dict(module.LOG), caplog.records) == (True, ABORTED, [])


async def test_a_block_in_an_abandoned_generator_is_rolled_back(stack):
    module, plan = stack

    async def stream():
        async with plan.open():
            yield

    rows = stream()
    await asyncio.create_task(anext(rows))
    await rows.aclose()
    assert dict(module.LOG) == dict.fromkeys(COMMITTED, "GeneratorExit")


async def test_one_opening_is_one_run(stack):
    opening = stack[1].open()
    assert "await" in repr(opening)
    async with opening:
        with pytest.raises(RuntimeError, match="one run"):
            await opening


async def test_cancelling_every_task_does_not_break_off_a_commit(stack):
    module, plan = stack
    module.HOOKS["txn"] = lambda: asyncio.sleep(0.05)
    scope = await plan.open()
    closing = asyncio.create_task(scope.aclose())
    while scope.records["txn"].state != "releasing":
        await asyncio.sleep(0)
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel("shutting down")
    await asyncio.gather(*others, return_exceptions=True)
    assert (closing.cancelled(), dict(module.LOG)) == (True, COMMITTED)
