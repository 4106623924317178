import asyncio
import logging
import math
import traceback

import numpy as np
import pytest
import sdax

from sdax_hamilton import Driver, execution, failure_tree, shutdown
from tests.flows import build, plan_of
from tests.model.clock import on_virtual_clock


def flaky(policy, *errors):
    module = build(
        f"""
        @execution({policy})
        async def quote() -> int:
            LOG.append(asyncio.get_running_loop().time())
            if len(LOG) <= len(ERRORS):
                raise ERRORS[len(LOG) - 1]
            return len(LOG)
        """,
        ERRORS=errors,
    )
    return module, Driver(module).prepare(["quote"])


@pytest.mark.parametrize(
    "arguments",
    [
        *({"timeout": bad} for bad in (0, -1, math.inf, math.nan, "1", True)),
        *({"retries": bad} for bad in (-1, 1.0, True, None)),
        *({"initial_delay": bad} for bad in (-1, math.inf, None)),
        *({"backoff_factor": bad} for bad in (0, math.nan)),
        *({"target_": bad} for bad in ("", [], ["a", "a"], [1], ...)),
        *(
            {"retryable_exceptions": bad}
            for bad in ((), [OSError], OSError, (int,), (BaseException,), (asyncio.CancelledError,))
        ),
        {"retry_if": OSError},
        {"retry_if": lambda error: True, "retryable_exceptions": (OSError,)},
    ],
)
def test_a_bad_argument_is_refused_at_decoration(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        execution(**arguments)
    with pytest.raises(ValueError, match=next(iter(arguments))):
        shutdown(of=flaky, **arguments)


def test_the_decorators_return_the_same_function_and_do_not_mix():
    def opener(): ...
    def closer(): ...

    assert execution(timeout=np.float32(1), retries=np.int64(2))(opener) is opener
    assert shutdown(of=opener)(closer) is closer
    with pytest.raises(ValueError, match="cannot have @execution"):
        execution()(closer)
    with pytest.raises(ValueError, match="cannot have @execution"):
        shutdown(of=flaky)(opener)


def test_backoff_grows_and_falls_outside_the_timeout():
    errors = TimeoutError(), ConnectionResetError(), sdax.RetryableException()
    module, plan = flaky("retries=3, timeout=0.1, initial_delay=1, backoff_factor=3", *errors)
    assert on_virtual_clock(plan.execute()) == {"quote": 4}
    for k in range(3):
        assert 0.5 * 3**k <= module.LOG[k + 1] - module.LOG[k] <= 3**k


@pytest.mark.parametrize(
    ("policy", "error", "calls"),
    [
        ("", ValueError(), 1),
        ("", ExceptionGroup("tasks", [ConnectionError()]), 3),
        ("retryable_exceptions=(ValueError,)", ValueError(), 3),
        ("retryable_exceptions=(ValueError,)", ConnectionError(), 1),
    ],
)
def test_only_retryable_errors_are_retried(policy, error, calls):
    module, plan = flaky(f"retries=2, {policy}", error, error, error)
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(plan.execute())
    (failure,) = failure_tree(caught.value).failures
    assert (len(module.LOG), len(failure.earlier)) == (calls, calls - 1)


def test_thousands_of_retries_do_not_overflow_the_backoff():
    _, plan = flaky("retries=1100, initial_delay=0", *[ConnectionError()] * 1100)
    assert plan.execute_sync() == {"quote": 1101}


def test_a_timed_out_attempt_unwinds_before_the_next_and_says_where_it_waited():
    module, plan = plan_of(
        """
        @execution(timeout=2, retries=1, initial_delay=0)
        async def slow() -> int:
            LOG.append("start")
            try:
                await asyncio.sleep(60)
            finally:
                await asyncio.sleep(1)
                LOG.append("unwound")
        """,
        ["slow"],
    )
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(plan.execute())
    (error,) = caught.value.exceptions
    assert (type(error), str(error)) == (TimeoutError, "Node 'slow' timed out after 2 s.")
    assert "asyncio.sleep(60)" in "".join(traceback.format_exception(error))
    assert module.LOG == ["start", "unwound"] * 2


async def test_an_inline_overrun_keeps_its_result_and_is_logged(caplog):
    source = """
        import threading
        @execution(timeout=0.001, retries=2)
        def crunch() -> bool:
            time.sleep(0.01)
            return threading.current_thread() is threading.main_thread()
    """
    assert await plan_of(source, ["crunch"])[1].execute() == {"crunch": True}
    ((_, level, message),) = caplog.record_tuples
    assert level == logging.WARNING
    assert "'crunch'" in message


async def test_a_wrong_result_is_never_retried_in_a_node_or_a_shutdown():
    module, plan = plan_of(
        """
        def conn() -> int: return 1
        @shutdown(of=conn, retries=2, initial_delay=0, retryable_exceptions=(Exception,))
        def close(acquired: Acquisition[int]) -> None:
            LOG.append("close")
            return True
        @execution(retries=2, initial_delay=0, retryable_exceptions=(Exception,))
        def count(conn: int) -> int: LOG.append("count")
        """,
        ["count"],
    )
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert [type(error) for error in caught.value.exceptions] == [TypeError, TypeError]
    assert module.LOG == ["count", "close"]


async def test_a_stopping_run_starts_no_further_attempt():
    module, plan = plan_of(
        """
        @execution(retries=5, initial_delay=0)
        async def stubborn() -> int:
            LOG.append("attempt")
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                raise ConnectionError from None
        """,
        ["stubborn"],
    )
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.05):
            await plan.execute()
    assert module.LOG == ["attempt"]


def test_a_shutdown_times_out_and_retries_with_backoff_in_its_own_task():
    module, plan = plan_of(
        """
        async def conn() -> asyncio.Task: return asyncio.current_task()
        @shutdown(of=conn, timeout=1, retries=2, initial_delay=10)
        async def close(acquired: Acquisition[asyncio.Task]) -> None:
            assert asyncio.current_task() is acquired.value
            LOG.append(asyncio.get_running_loop().time())
            await asyncio.sleep(60)
        def used(conn: asyncio.Task) -> int: return 1
        """,
        ["used"],
    )
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(plan.execute())
    assert caught.group_contains(TimeoutError, match="shutdown of 'conn' timed out after 1 s")
    first, second, third = module.LOG
    assert 6 <= second - first <= 11 <= third - second <= 21
