"""An iterator is read once, and a generator is closed before what it took is released."""

import asyncio

import pytest

from sdax_hamilton import Driver
from tests.flows import build
from tests.model.clock import on_virtual_clock

HEAD = """
from collections.abc import Iterable
from typing import Any
from hamilton.htypes import Collect, Parallelizable
@contextlib.contextmanager
def link() -> Iterator[list]:
    try:
        yield [1, 2, 3]
    finally:
        LOG.append("link")
def _traced(name, elements):
    try:
        yield from elements
    finally:
        LOG.append(name)
"""
READERS = """
def total(numbers: Iterable[int]) -> int: return sum(numbers)
def count(numbers: Iterable[int]) -> int: return len(list(numbers))
@execution(retries=1)
def sent(numbers: Iterable[int]) -> int: return sum(numbers)
def n() -> Parallelizable[int]: yield from range(2)
def scaled(numbers: Iterable[int], n: int) -> int: return n * sum(numbers)
def every(scaled: Collect[int]) -> list: return scaled
"""
TWICE = pytest.mark.parametrize(
    ("outputs", "how"),
    [
        (["total", "count"], "both 'total' and 'count'"),
        (["total", "numbers"], "both 'total' and the caller"),
        (["sent"], "'sent' has retries"),
        (["every"], "for each item of 'n'"),
    ],
)


def flow_of(source):
    flow = build(HEAD + source)
    return flow, Driver(flow)


@TWICE
@pytest.mark.parametrize("numbers", ["Iterable[int]: yield 1", "Iterator[int]: return iter([1])"])
def test_prepare_refuses_a_declared_iterator_that_would_be_read_twice(numbers, outputs, how):
    with pytest.raises(ValueError, match=f"'numbers' is an iterator.*{how}.*list"):
        flow_of(f"def numbers() -> {numbers}" + READERS)[1].prepare(outputs)


@TWICE
@pytest.mark.parametrize(
    "numbers", ["Any: return (n for n in [1])", "object: return map(int, '1')"]
)
def test_an_undeclared_one_is_refused_when_it_is_made(numbers, outputs, how):
    plan = flow_of(f"def numbers() -> {numbers}" + READERS)[1].prepare(outputs)
    with pytest.RaisesGroup(pytest.RaisesExc(ValueError, match=how)):
        plan.execute_sync()


@TWICE
def test_and_an_input_when_it_is_given(outputs, how):
    plan = flow_of(READERS)[1].prepare(outputs)
    assert plan.execute_sync(inputs={"numbers": [1]})
    with pytest.raises(ValueError, match=how):
        plan.execute_sync(inputs={"numbers": iter([1])})


@pytest.mark.parametrize(
    "numbers",
    [
        "import io\ndef numbers() -> Iterable: return io.StringIO()",
        "@contextlib.contextmanager\ndef numbers() -> Iterator[Iterator[int]]: yield iter([])",
    ],
)
def test_files_and_resources_may_be_shared(numbers):
    assert flow_of(numbers + READERS)[1].execute_sync(["total", "count"]) == {
        "total": 0,
        "count": 0,
    }


PIPELINE = """
def rows(link: list) -> Iterator[int]: yield from _traced("rows", link)
def doubled(rows: Iterator[int]) -> Iterable[int]: return _traced("doubled", (2 * n for n in rows))
def head(doubled: Iterable[int]) -> int: return next(iter(doubled))
"""


def test_half_read_streams_are_closed_in_order_before_their_resource():
    flow, driver = flow_of(PIPELINE)
    assert driver.execute_sync(["head"]) == {"head": 2}
    assert flow.LOG == ["doubled", "rows", "link"]


async def test_also_when_the_resource_is_released_by_hand():
    flow, driver = flow_of(PIPELINE)
    scope = await driver.open(["rows"])
    assert next(scope["rows"]) == 1
    await scope.release("link")
    assert flow.LOG == ["rows", "link"]
    with pytest.raises(RuntimeError, match="'rows' borrows from 'link'"):
        scope["rows"]
    await scope.aclose()


def test_a_stream_that_fails_as_it_closes_keeps_its_resource_from_committing():
    flow, driver = flow_of("""
@contextlib.contextmanager
def txn() -> Iterator[int]:
    yield 1
    LOG.append("commit")
def rows(txn: int) -> Iterator[int]:
    try: yield 1
    finally: raise OSError
def head(rows: Iterator[int]) -> int: return next(rows)
""")
    with pytest.RaisesGroup(OSError):
        driver.execute_sync(["head"])
    assert flow.LOG == []


def test_execute_refuses_a_declared_stream_of_a_resource_before_acquiring():
    flow, driver = flow_of(PIPELINE)
    with pytest.raises(ValueError, match=r"'rows'.*plan\.open"):
        driver.execute_sync(["rows"])
    assert flow.LOG == []


@pytest.mark.parametrize("body", ["list: return link", "Any: return map(str, link)"])
async def test_and_an_undeclared_borrower_when_it_is_made(body):
    _, driver = flow_of(
        f"def first(link: list) -> {body}\ndef out(first: Any) -> Any: return first"
    )
    with pytest.RaisesGroup(pytest.RaisesExc(ValueError, match=r"'out' returned.*'link'.*open")):
        await driver.execute(["out"])
    async with driver.open(["out"]) as values:
        assert len(list(values["out"])) == 3


def test_an_iterator_over_plain_data_from_a_resource_is_handed_on():
    _, driver = flow_of("""
def copied(link: list) -> list: return list(link)
def out(copied: list) -> Iterator[int]: yield from copied
""")
    assert list(driver.execute_sync(["out"])["out"]) == [1, 2, 3]


def test_a_stream_that_took_no_resource_is_handed_on_open_even_inside_another_iterator():
    _, driver = flow_of("""
import itertools
def rows() -> Iterator[int]: yield from range(3)
def peeked(rows: Iterator[int]) -> Iterable[int]: return itertools.chain([next(rows)], rows)
""")
    assert list(driver.execute_sync(["peeked"])["peeked"]) == [0, 1, 2]


COLLECTED = """
def n() -> Parallelizable[int]: yield from range(2)
@contextlib.contextmanager
def own(n: int) -> Iterator[list]: yield [n]
def heads(rows: Collect[Any]) -> list: return [next(each) for each in rows]
"""


def test_collected_streams_of_a_shared_resource_outlive_their_items():
    rows = "def rows(link: list, n: int) -> Iterator[int]: yield from _traced(n, link[n:])"
    flow, driver = flow_of(COLLECTED + rows)
    assert driver.execute_sync(["heads"]) == {"heads": [1, 2]}
    assert flow.LOG == [1, 0, "link"]


def test_those_of_an_items_own_resource_cannot_be_collected():
    with pytest.raises(ValueError, match="'own' is released as each item ends"):
        flow_of(COLLECTED + "def rows(own: list) -> Iterator[int]: yield 1")[1].prepare(["heads"])
    _, driver = flow_of(COLLECTED + "def rows(own: list) -> Any: return iter(own)")
    with pytest.RaisesGroup(pytest.RaisesExc(ValueError, match="released as each item ends")):
        driver.execute_sync(["heads"])


def tokens(policy):
    """Each of `script` is a pause before an element, or an exception to raise."""
    return flow_of(f"""
@execution({policy})
async def tokens(link: list, script: list) -> AsyncIterator[float]:
    try:
        while script:
            if isinstance(step := script.pop(0), Exception): raise step
            yield await asyncio.sleep(step, asyncio.get_running_loop().time() + step)
    finally:
        LOG.append("tokens")
async def times(tokens: AsyncIterator[float]) -> list: return [each async for each in tokens]
""")


def read(driver, *script):
    return driver.execute(["times"], inputs={"script": list(script)})


def test_an_async_streams_timeout_is_for_each_element():
    flow, driver = tokens("timeout=2")
    assert on_virtual_clock(read(driver, 1, 1, 1)) == {"times": [1, 2, 3]}
    with pytest.RaisesGroup(pytest.RaisesExc(TimeoutError, match="'tokens' timed out after 2 s")):
        on_virtual_clock(read(driver, 1, 3))
    assert flow.LOG == ["tokens", "link"] * 2


def test_it_is_retried_only_until_its_first_element():
    flow, driver = tokens("retries=2, initial_delay=0")
    assert on_virtual_clock(read(driver, ConnectionError(), ConnectionError(), 1)) == {"times": [1]}
    assert flow.LOG == ["tokens"] * 3 + ["link"]
    with pytest.RaisesGroup(ConnectionError):
        on_virtual_clock(read(driver, 1, ConnectionError(), 1))


def test_a_cancellation_in_its_backoff_ends_the_run():
    _, driver = tokens("retries=1, initial_delay=100")

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(read(driver, ConnectionError(), 1), 5)
        return asyncio.get_running_loop().time(), len(asyncio.all_tasks())

    assert on_virtual_clock(give_up()) == (5, 1)


def test_its_concurrency_is_held_to_its_end():
    _, driver = tokens("concurrency=1")

    async def two():
        return await asyncio.gather(read(driver, 1, 1), read(driver, 1, 1))

    assert on_virtual_clock(two()) == [{"times": [1, 2]}, {"times": [3, 4]}]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("@execution(timeout=1)\ndef rows(n: int) -> Iterator[int]: yield 1", "sync generator"),
        (
            "@execution(concurrency=1)\nasync def rows(n: int) -> AsyncIterator[int]: yield 1",
            "collects the stream 'rows'",
        ),
    ],
)
def test_a_policy_that_cannot_work_is_refused(rows, complaint):
    with pytest.raises(ValueError, match=complaint):
        flow_of(COLLECTED + rows)[1].prepare(["heads"])
