import asyncio

import anyio
import pytest

from sdax_hamilton import failure_tree
from tests.flows import plan_of, until
from tests.model.clock import VirtualLoop

WORKERS = """
    import anyio
    CRASH = asyncio.Event()
    async def _worker():
        await CRASH.wait()
        raise OSError("worker died")
    @execution(timeout=30)
    @contextlib.asynccontextmanager
    async def client() -> AsyncIterator[str]:
        try:
            {enter}
                yield "client"
                {stop}
        finally:
            LOG.append("client")
    def session(client: str) -> str: return "session"
    @shutdown(of=session)
    async def end_session(acquired: Acquisition[str]) -> None:
        await asyncio.sleep(0.02)
        LOG.append(("session", acquired.error is None))
    def reply(session: str) -> str: return "pong"
    async def forever(session: str) -> str:
        CRASH.set()
        await asyncio.Event().wait()
"""
GROUPS = {
    "anyio": (
        "async with anyio.create_task_group() as group:\n                group.start_soon(_worker)",
        "group.cancel_scope.cancel()",
    ),
    "asyncio": (
        "async with asyncio.TaskGroup() as group:\n"
        "                task = group.create_task(_worker())",
        "task.cancel()",
    ),
}
ROLLED_BACK_IN_ORDER = [("session", False), "client"]


@pytest.fixture(params=GROUPS)
def workers(request):
    enter, stop = GROUPS[request.param]
    return lambda output: plan_of(WORKERS.format(enter=enter, stop=stop), [output])


def assert_is_the_crash(group):
    (failure,) = failure_tree(group).failures
    assert (failure.node, failure.phase, str(failure.exception)) == ("client", "run", "worker died")
    assert group.exceptions == (failure.exception,)


async def test_a_task_group_closes_from_any_task(workers):
    module, plan = workers("reply")
    scope = await asyncio.create_task(plan.open())
    await asyncio.create_task(scope.aclose())
    assert module.LOG == [("session", True), "client"]


async def test_an_error_passed_through_a_task_group_is_not_doubled(workers):
    _, plan = workers("reply")
    with pytest.raises(KeyError) as caught:
        async with plan.open():
            raise KeyError
    assert len(failure_tree(caught.value).failures) == 1


def test_a_crash_stops_the_run_in_order_without_spinning(workers):
    module, plan = workers("forever")
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        with pytest.raises(ExceptionGroup) as caught:
            runner.run(plan.execute())
        assert runner.get_loop().steps < 100
    assert_is_the_crash(caught.value)
    assert module.LOG == ROLLED_BACK_IN_ORDER


async def test_a_crash_interrupts_the_body(workers):
    module, plan = workers("reply")
    with pytest.raises(ExceptionGroup) as caught:
        async with plan.open():
            module.CRASH.set()
            await asyncio.Event().wait()
    assert_is_the_crash(caught.value)
    assert (module.LOG, asyncio.current_task().cancelling()) == (ROLLED_BACK_IN_ORDER, 0)


async def test_a_crash_ends_an_open_scope_and_a_later_close_does_not_pass_for_success(
    workers, caplog
):
    module, plan = workers("reply")
    scope = await plan.open()
    module.CRASH.set()
    await until(lambda: scope.closed)
    assert module.LOG == ROLLED_BACK_IN_ORDER
    assert "worker died" in caplog.text
    with pytest.raises(ExceptionGroup) as caught:
        await scope.aclose()
    assert_is_the_crash(caught.value)


async def test_a_cancel_scope_that_fires_while_held_fails_the_run():
    module, plan = plan_of(
        WORKERS.format(enter="with anyio.move_on_after(0.2):", stop=""), ["forever"]
    )
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert caught.group_contains(RuntimeError, match="'client' failed while it was held")
    assert module.LOG == ROLLED_BACK_IN_ORDER


def test_a_caller_in_a_cancelled_anyio_scope_waits_for_cleanup_without_spinning():
    module, plan = plan_of(WORKERS.format(enter="if True:", stop=""), ["forever"])

    async def main():
        with anyio.move_on_after(1) as deadline:
            await plan.execute()
        return deadline.cancelled_caught, asyncio.get_running_loop().steps < 100

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        assert runner.run(main()) == (True, True)
    assert module.LOG == ROLLED_BACK_IN_ORDER
