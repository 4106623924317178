"""Limits that span plans, nodes and Drivers."""

import asyncio
import itertools
import urllib.error

import cloudpickle
import pytest

from sdax_hamilton import Driver, Limit, execution, transient
from tests.flows import build
from tests.model.clock import on_virtual_clock


def recording(name, starts, seconds=0, errors=(), **policy):
    """A node that notes when each call starts, and raises each of `errors` in turn."""
    errors = list(errors)

    async def call(size: int = 0) -> None:
        starts.append(asyncio.get_running_loop().time())
        await asyncio.sleep(seconds)
        if errors:
            raise errors.pop(0)

    call.__name__ = name
    return execution(**policy)(call)


def together(*calls):
    async def run():
        return await asyncio.gather(*calls, return_exceptions=True)

    return on_virtual_clock(run())


async def after(seconds, call):
    await asyncio.sleep(seconds)
    return await call


def too_many_requests(seconds):
    return urllib.error.HTTPError("", 429, "", {"Retry-After": str(seconds)}, None)


@pytest.mark.parametrize("limit", ["rate", "concurrency"])
def test_a_nodes_own_limit_spans_the_plans_of_its_driver_and_no_other(limit):
    starts = []
    node = recording("a", starts, 1, **{limit: 1})
    driver = Driver(node)
    together(
        driver.execute(["a"]),
        driver.execute(["a"], inputs={"size": 1}),
        driver.prepare(["a"]).execute(),
        Driver(node).execute(["a"]),
    )
    assert starts == pytest.approx([0, 0, 1, 2])


@pytest.mark.parametrize(
    ("quota", "expected"),
    [
        ({"rate": 4}, [0, 0.25, 0.5, 0.75]),
        ({"concurrency": 2}, [0, 0, 1, 1]),
        ({"rate": 4, "concurrency": 2}, [0, 0.25, 1, 1.25]),
    ],
)
def test_a_limit_spans_nodes_and_drivers(quota, expected):
    starts, limit = [], Limit(**quota)
    nodes = [recording(name, starts, 1, limit=limit) for name in "ab"]
    together(*(Driver(*nodes).execute(["a", "b"]) for _ in range(2)))
    assert starts == pytest.approx(expected)


def test_a_slow_node_waits_for_its_own_rate_without_taking_shared_places():
    slow, quick, limit = [], [], Limit(concurrency=1)
    driver = Driver(
        recording("slow", slow, limit=limit, rate=0.1), recording("quick", quick, limit=limit)
    )
    together(*(driver.execute(["slow"]) for _ in range(3)), after(1, driver.execute(["quick"])))
    assert (slow, quick) == (pytest.approx([0, 10, 20]), [1])


def test_calls_that_a_limit_held_up_still_keep_their_own_rate():
    starts, limit = [], Limit(concurrency=1)
    driver = Driver(
        recording("long", [], 10, limit=limit), recording("a", starts, limit=limit, rate=1)
    )
    together(driver.execute(["long"]), *(after(1, driver.execute(["a"])) for _ in range(3)))
    assert starts == pytest.approx([10, 11, 12], abs=0.02)


def test_a_call_cancelled_in_the_shared_queue_gives_back_its_own_place():
    starts, limit = [], Limit(concurrency=1)
    driver = Driver(
        recording("long", [], 10, limit=limit), recording("a", starts, limit=limit, concurrency=1)
    )
    gives_up = asyncio.wait_for(driver.execute(["a"]), 1)
    together(driver.execute(["long"]), after(1, gives_up), after(3, driver.execute(["a"])))
    assert starts == [10]


@pytest.mark.parametrize(
    ("error", "policy"),
    [
        (too_many_requests(30), {"retries": 1, "retry_if": transient}),
        (too_many_requests(30), {"retries": 1, "retryable_exceptions": (OSError,)}),
        (too_many_requests(30), {}),
        (KeyError(), {"retries": 1, "retry_if": lambda _: 30}),
    ],
)
@pytest.mark.parametrize("quota", [{"rate": 1}, {"concurrency": 1}, {}])
def test_a_retry_after_pauses_all_who_share_the_limit(error, policy, quota):
    starts, limit = [], Limit(**quota)
    told = Driver(recording("told", starts, 0.5, [error], limit=limit, **policy))
    other = Driver(recording("other", starts, limit=limit))
    arrival = 0.25 if quota else 0.75  # With a quota, they are in the queue when the pause begins.
    together(told.execute(["told"]), *(after(arrival, other.execute(["other"])) for _ in range(3)))
    assert len(starts) == 4 + bool(policy)
    assert starts[:2] == pytest.approx([0, 30.5])
    if "rate" in quota:
        assert min(b - a for a, b in itertools.pairwise(starts)) == pytest.approx(1)


SHARING = """
    from hamilton.htypes import Collect, Parallelizable
    @execution(limit=LIMIT)
    def item() -> Parallelizable[int]: yield from range(3)
    def began(item: int) -> float: return asyncio.get_running_loop().time()
    def times(began: Collect[float]) -> list: return began
    @execution(limit=LIMIT)
    @contextlib.contextmanager
    def session() -> Iterator[int]: yield 1
    @execution(limit=LIMIT)
    async def stream() -> AsyncIterator[int]: yield 1
    @execution(limit=LIMIT)
    def reader(stream: AsyncIterator[int]) -> int: return 1
    @execution(limit=LIMIT)
    def call() -> int: return 1
"""


def test_a_limit_paces_the_items_of_a_source():
    driver = Driver(build(SHARING, LIMIT=Limit(rate=1)))
    (result,) = together(driver.execute(["times"]))
    assert result["times"] == pytest.approx([0, 1, 2])


@pytest.mark.parametrize(
    ("outputs", "keeper"),
    [(["times", "call"], "item"), (["session", "call"], "session"), (["reader"], "stream")],
)
def test_a_limit_that_could_never_be_entered_is_refused(outputs, keeper):
    with pytest.raises(ValueError, match=f"'{keeper}' keeps its place.*wait for ever"):
        Driver(build(SHARING, LIMIT=Limit(concurrency=1))).prepare(outputs)
    Driver(build(SHARING, LIMIT=Limit(rate=1))).prepare(outputs)


def test_a_function_with_a_limit_that_is_in_use_can_be_pickled():
    driver = Driver(recording("a", [], limit=Limit(rate=5, concurrency=1), concurrency=1))
    driver.execute_sync(["a"])
    assert cloudpickle.loads(cloudpickle.dumps(driver)).execute_sync(["a"]) == {"a": None}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Limit(rate=0), "rate must be"),
        (lambda: Limit(concurrency=1.5), "concurrency must be"),
        (lambda: execution(limit=5), r"limit must be a Limit\(rate="),
    ],
)
def test_bad_arguments(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_the_retry_after_of_a_stream_pauses_the_others():
    starts, limit = [], Limit()
    flow = build(
        """
        @execution(limit=LIMIT)
        async def stream() -> AsyncIterator[int]:
            raise ERROR
            yield
        async def read(stream: AsyncIterator[int]) -> int: return await anext(stream)
        """,
        LIMIT=limit,
        ERROR=too_many_requests(30),
    )
    other = Driver(recording("other", starts, limit=limit))
    together(Driver(flow).execute(["read"]), after(1, other.execute(["other"])))
    assert starts == [30]
