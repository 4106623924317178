"""`concurrency`, `rate` and `retry_if`."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdax_hamilton import Driver, execution
from tests.flows import build
from tests.model.clock import VirtualLoop, on_virtual_clock
from tests.services.helpers import only_failure


def now():
    return asyncio.get_running_loop().time()


def timed_node(seconds=0, errors=(), **policy):
    """A plan of one node that raises each of `errors` in turn, and when each call started."""
    starts, errors = [], list(errors)

    @execution(**policy)
    async def call() -> None:
        starts.append(now())
        await asyncio.sleep(seconds)
        if errors:
            raise errors.pop(0)

    return Driver(call).prepare(["call"]), starts


async def at_once(plan, count):
    await asyncio.gather(*(plan.execute() for _ in range(count)))


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"rate": 4}, [0, 0.25, 0.5, 0.75, 1]),
        ({"rate": 0.1}, [0, 10, 20, 30, 40]),
        ({"concurrency": 2}, [0, 0, 1, 1, 2]),
        ({"concurrency": 2, "rate": 4}, [0, 0.25, 1, 1.25, 2]),
    ],
)
def test_limits_cover_overlapping_runs_and_queueing_is_no_part_of_the_timeout(policy, expected):
    plan, starts = timed_node(1, timeout=1.1, **policy)
    on_virtual_clock(at_once(plan, 5))
    assert starts == pytest.approx(expected)


def test_a_rate_allows_no_burst_after_a_pause():
    plan, starts = timed_node(rate=1)

    async def pause_between():
        await plan.execute()
        await asyncio.sleep(100)
        await at_once(plan, 3)

    on_virtual_clock(pause_between())
    assert starts == pytest.approx([0, 100, 101, 102])


def test_a_retry_takes_a_start_of_its_own():
    plan, starts = timed_node(errors=[ConnectionError()] * 2, rate=0.5, retries=2, initial_delay=0)
    on_virtual_clock(plan.execute())
    assert starts == pytest.approx([0, 2, 4])


@pytest.mark.parametrize(
    ("limit", "moment"), [("rate", 0.5), ("concurrency", 0.5), ("concurrency", 1)]
)
def test_a_run_cancelled_in_the_queue_takes_nothing_with_it(limit, moment):
    plan, starts = timed_node(1, **{limit: 1})

    async def cancel_the_second():
        runs = [asyncio.create_task(plan.execute()) for _ in range(4)]
        asyncio.get_running_loop().call_later(moment, runs[1].cancel)
        await asyncio.wait(runs)

    on_virtual_clock(cancel_the_second())
    assert starts == pytest.approx([0, 1, 2])


def test_a_rate_covers_the_items_of_a_fan_out():
    flow = build(
        """
        from hamilton.htypes import Collect, Parallelizable

        def item() -> Parallelizable[int]:
            yield from range(200)

        @execution(rate=10)
        def started(item: int) -> float:
            return asyncio.get_running_loop().time()

        def starts(started: Collect[float]) -> list:
            return started
        """
    )
    result = on_virtual_clock(Driver(flow).prepare(["starts"]).execute())
    assert result["starts"] == pytest.approx([n / 10 for n in range(200)])


def test_a_rate_survives_a_loop_whose_clock_is_far_behind():
    plan, starts = timed_node(rate=1)
    asyncio.run(plan.execute())
    on_virtual_clock(at_once(plan, 2))
    assert starts[1:] == pytest.approx([1, 2], abs=0.01)


def test_concurrency_holds_over_the_loops_of_several_threads():
    alone = threading.Lock()

    @execution(concurrency=1)
    async def call() -> bool:
        if was_alone := alone.acquire(blocking=False):
            await asyncio.sleep(0.002)
            alone.release()
        return was_alone

    plan = Driver(call).prepare(["call"])
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda _: plan.execute_sync()["call"], range(40)))


def test_a_rate_holds_over_the_loops_of_several_threads():
    plan, starts = timed_node(rate=100)
    before = time.monotonic()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: plan.execute_sync(), range(16)))
    assert max(starts) - before >= 0.149


def test_a_rate_finer_than_uvloops_timers_is_not_exceeded():
    uvloop = pytest.importorskip("uvloop")
    plan, starts = timed_node(rate=4000)
    uvloop.run(at_once(plan, 801))
    assert starts[-1] - starts[0] >= 0.19


class CoarseLoop(VirtualLoop):
    """As on Windows before Python 3.13: the clock ticks slowly, and timers fire a tick early."""

    TICK = 1 / 64

    def __init__(self):
        super().__init__()
        self._clock_resolution = self.TICK

    def time(self):
        return self.now // self.TICK * self.TICK


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("rate", [10, 100, 300])
def test_a_rate_holds_on_a_clock_that_ticks_slowly(rate, is_busy):
    plan, starts = timed_node(rate=rate)

    async def keep_the_loop_awake():
        while is_busy:
            asyncio.get_running_loop().now += 0.0002
            await asyncio.sleep(0)

    with asyncio.Runner(loop_factory=CoarseLoop) as runner:
        other_work = runner.get_loop().create_task(keep_the_loop_awake())
        runner.run(at_once(plan, 2 * rate + 1))
        other_work.cancel()
    assert starts[-1] - starts[0] == pytest.approx(2, abs=2 * CoarseLoop.TICK)


class Refused(Exception):
    """Carries what `retry_if` should answer."""


def answering(*answers, **policy):
    errors = [Refused(answer) for answer in answers]
    return timed_node(errors=errors, retry_if=lambda error: error.args[0], **policy)


@pytest.mark.parametrize(("answer", "extra"), [(True, 0), (0, 0), (0.0, 0), (1, 1), (30.5, 30.5)])
def test_retry_if_adds_its_seconds_to_the_backoff(answer, extra):
    plan, starts = answering(answer, answer, retries=2, initial_delay=0.1, timeout=0.01)
    on_virtual_clock(plan.execute())
    first, second = (later - earlier - extra for earlier, later in itertools.pairwise(starts))
    assert 0.049 < first < 0.101
    assert 0.099 < second < 0.201


@pytest.mark.parametrize(("answers", "calls"), [([False], 1), ([True, False], 2), ([9, 9, 9], 3)])
def test_retries_end_when_refused_or_used_up_without_a_last_wait(answers, calls):
    plan, starts = answering(*answers, retries=2)

    async def fail():
        return await only_failure(plan.execute()), now()

    failure, ended = on_virtual_clock(fail())
    assert isinstance(failure, Refused)
    assert (len(starts), ended) == (calls, starts[-1])


async def test_retry_if_replaces_the_default_exceptions():
    plan, starts = timed_node(errors=[ConnectionError()], retries=2, retry_if=lambda _: False)
    assert isinstance(await only_failure(plan.execute()), ConnectionError)
    assert len(starts) == 1


def test_a_cancellation_cuts_the_wait_short():
    plan, starts = answering(3600, retries=1)

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(plan.execute(), 5)
        return now()

    assert (on_virtual_clock(give_up()), starts) == (5, [0])


@pytest.mark.parametrize(
    ("judge", "expected", "words"),
    [
        (lambda _: "120", TypeError, "retry_if of node 'call' returned '120'"),
        (lambda _: float("inf"), TypeError, "False, True or seconds"),
        (lambda error: error.response, AttributeError, "response"),
    ],
)
async def test_a_broken_retry_if_is_reported_beside_the_failure(judge, expected, words):
    plan, _ = timed_node(errors=[Refused()], retries=2, retry_if=judge)
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute()
    assert [type(each) for each in caught.value.exceptions] == [Refused, expected]
    assert words in str(caught.value.exceptions[1])


def test_a_shutdown_obeys_retry_if_too():
    flow = build(
        """
        def lease() -> int:
            return 1

        @shutdown(of=lease, retries=1, initial_delay=0, retry_if=lambda error: error.args[0])
        def give_back(acquired: Acquisition[int]) -> None:
            LOG.append(asyncio.get_running_loop().time())
            if len(LOG) == 1:
                raise OSError(30)

        def used(lease: int) -> int:
            return lease
        """
    )
    on_virtual_clock(Driver(flow).prepare(["used"]).execute())
    assert flow.LOG == [0, 30]
