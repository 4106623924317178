import asyncio
import dataclasses
import pickle
import traceback

import pytest
import sdax

from sdax_hamilton import Driver, failure_tree, failures
from tests.flows import build, plan_of, until
from tests.model.clock import on_virtual_clock


def raising(in_node=None, in_shutdown=None, **options):
    module = build(
        """
        def conn() -> str: return "conn"
        @shutdown(of=conn)
        async def close(acquired: Acquisition[str]) -> None:
            LOG.append(acquired)
            await asyncio.sleep(0)
            if IN_SHUTDOWN is not None:
                raise IN_SHUTDOWN
        def early(conn: str) -> int: return 1
        async def job(early: int, conn: str) -> int:
            if IN_NODE is not None:
                raise IN_NODE
            return 2
        """,
        IN_NODE=in_node,
        IN_SHUTDOWN=in_shutdown,
    )
    return module, Driver(module).prepare(["early", "job"], **options)


def printed(exception):
    return "".join(traceback.format_exception(exception))


async def test_failures_arrive_flat_as_the_original_objects_with_node_and_phase():
    first, second, third = ValueError(), KeyError(), OSError()
    module, plan = raising(ExceptionGroup("", [first, ExceptionGroup("", [second])]), third)
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert caught.value.exceptions == (first, second, third)
    assert failures(caught.value) == failures(first) == ()
    assert module.LOG[0].error is first
    assert "node 'job' (run phase)" in printed(first)
    assert "shutdown of node 'conn' (cleanup phase)" in printed(third)
    assert "sdax_hamilton" not in printed(first)
    tree = failure_tree(caught.value)
    assert tree.results == {"early": 1}
    assert tree.failures[0].inputs == {"early": 1, "conn": "conn"}


async def test_the_first_failure_unwinds_running_nodes_before_cleanup():
    module, plan = plan_of(
        """
        def conn() -> int: return 1
        @shutdown(of=conn)
        def close(acquired: Acquisition[int]) -> None: LOG.append("released")
        async def slow(conn: int) -> int:
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                await asyncio.sleep(0.01)
                LOG.append("unwound")
                return 1
        async def broken(conn: int) -> int: raise ValueError
        def never(slow: int) -> int: LOG.append("ran")
        """,
        ["never", "broken"],
    )
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert (len(caught.value.exceptions), module.LOG) == (1, ["unwound", "released"])


@pytest.mark.parametrize("place", ["in_node", "in_shutdown"])
@pytest.mark.parametrize("errors", ["group", "first"])
async def test_its_own_cancelled_error_is_a_failure(place, errors):
    own = asyncio.CancelledError()
    with pytest.raises(BaseExceptionGroup) as caught:
        await raising(**{place: own}, errors=errors)[1].execute()
    assert caught.value.exceptions == (own,)


@pytest.mark.parametrize("place", ["in_node", "in_shutdown"])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
async def test_an_interrupt_drains_cleanup_and_is_primary(place, kind):
    interrupt, other = kind(), ValueError()
    module, plan = raising(**{"in_node": other, "in_shutdown": other, place: interrupt})
    with pytest.raises(kind) as caught:
        await plan.execute()
    assert (caught.value, failures(interrupt)) == (interrupt, (other,))
    assert module.LOG[0].state == "release failed"


@pytest.mark.parametrize("kind", [GeneratorExit, StopIteration, BaseException])
@pytest.mark.parametrize("policy", ["", "@execution(timeout=9)", "@execution(executor='thread')"])
async def test_any_exception_of_a_sync_node_is_reported(kind, policy):
    module = build(f"{policy}\ndef job() -> int: raise KIND", KIND=kind)
    with pytest.raises(BaseExceptionGroup) as caught:
        await Driver(module).prepare(["job"]).execute()
    assert [type(error) for error in caught.value.exceptions] == [kind]


async def test_cancellation_during_cleanup_wins_and_the_first_stays_primary(caplog):
    body_error, release_error = KeyError("body"), OSError("release")
    module, plan = raising(in_shutdown=release_error)
    raised = []

    async def use():
        try:
            async with plan.open():
                raise body_error
        except asyncio.CancelledError as cancellation:
            raised.append(cancellation)

    task = asyncio.create_task(use())
    while not module.LOG:
        await asyncio.sleep(0)
    for number in range(50):
        task.cancel(number)
        await asyncio.sleep(0)
    await until(task.done)
    assert raised[0].args == (0,)
    assert failures(raised[0]) == (body_error, release_error)
    assert "OSError: release" in printed(raised[0])
    assert "OSError: release" in caplog.text


async def test_nested_blocks_lose_no_secondary_failure():
    inner, outer = OSError("inner"), OSError("outer")
    with pytest.raises(KeyError) as caught:
        async with raising(in_shutdown=outer)[1].open(), raising(in_shutdown=inner)[1].open():
            raise KeyError
    assert set(failures(caught.value)) == {inner, outer}


async def test_a_shutdown_that_passes_the_error_on_is_no_second_failure():
    error = ValueError()
    with pytest.raises(ExceptionGroup) as caught:
        await raising(error, error)[1].execute()
    assert len(failure_tree(caught.value).failures) == 1


async def test_odd_exceptions_are_reported_and_do_not_grow_over_runs():
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        def __bool__(self):
            return False

    error = Frozen()
    module, plan = raising(error)
    for _ in range(3):
        with pytest.raises(ExceptionGroup):
            await plan.execute()
    assert module.LOG[0].error is error
    assert len(error.__notes__) == 1


async def test_a_failure_can_be_pickled_whatever_the_inputs_were():
    _, plan = plan_of("def job(callback: object) -> int: raise ValueError", ["job"])
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute(inputs={"callback": lambda: None})
    assert "'job'" in printed(pickle.loads(pickle.dumps(caught.value)))


async def test_a_node_that_cancels_its_own_task_never_passes_for_success():
    source = """
        def meddle() -> int:
            asyncio.current_task().cancel()
            time.sleep(0.01)
            return 1
        def after(meddle: int) -> int: return 2
    """
    with pytest.raises(BaseExceptionGroup) as caught:
        await plan_of(source, ["after"])[1].execute()
    assert caught.group_contains(asyncio.CancelledError, match="cancelled its own task")


async def test_the_tree_survives_except_star():
    try:
        await raising(ValueError(), OSError())[1].execute()
    except* ValueError as part:
        tree = failure_tree(part)
    except* OSError as part:
        assert failures(part) == ()
    assert (tree.results, [each.node for each in tree.failures]) == ({"early": 1}, ["job", "conn"])


@pytest.mark.parametrize("policy", ["", "timeout=0.01"])
def test_a_nested_plans_failed_release_is_not_lost_when_its_node_is_cancelled(policy):
    module, _ = raising(in_shutdown=OSError("inner release"))
    source = f"""
        @execution({policy})
        async def nested() -> int:
            async with INNER.open():
                await asyncio.Event().wait()
        async def broken() -> int:
            await asyncio.sleep(0.05)
            raise ValueError
    """
    outer = Driver(build(source, INNER=Driver(module).prepare(["job"])))
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(outer.prepare(["nested", "broken"]).execute())
    assert "inner release" in printed(caught.value)
    assert "inner release" in str(failure_tree(caught.value))


async def test_overlapping_runs_that_raise_one_exception_keep_their_own_failures():
    shared = ValueError()

    async def secondary(own):
        try:
            await raising(shared, own, errors="first")[1].execute()
        except ValueError as error:
            return failures(error)

    one, other = OSError(), OSError()
    assert await asyncio.gather(secondary(one), secondary(other)) == [(one,), (other,)]


async def test_an_interrupt_in_an_observer_stops_the_run():
    def interrupt(event):
        if getattr(event, "node", None) == "early":
            raise KeyboardInterrupt

    module, _ = raising()
    with pytest.raises(KeyboardInterrupt) as caught:
        await Driver(module, observers=[interrupt]).prepare(["job"]).execute()
    assert (module.LOG[0].error, failures(caught.value)) == (caught.value, ())


async def test_a_falsy_exception_comes_back_from_a_thread():
    source = """
        class Errors(Exception):
            def __len__(self): return 0
        @execution(executor="thread")
        def job() -> int: raise Errors
    """
    module, plan = plan_of(source, ["job"])
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert [type(error) for error in caught.value.exceptions] == [module.Errors]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("where", ["schedule_wave", "on_task_complete"])
async def test_an_interrupt_that_lands_in_the_scheduler_reaches_the_caller(
    kind, where, monkeypatch
):
    async def interrupted(*arguments):
        raise kind

    _, plan = plan_of("def job() -> int: return 1", ["job"])
    monkeypatch.setattr(sdax.sdax_core.PhaseContext._WavePhaseRunner, where, interrupted)
    with pytest.raises(kind):
        await plan.execute()
