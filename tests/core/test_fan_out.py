import asyncio

import pytest

from sdax_hamilton import failure_tree, failures
from tests.flows import plan_of, until
from tests.model.clock import on_virtual_clock

HEAD = """
    from hamilton.htypes import Collect, Parallelizable
"""
TRANSACTIONS = """
    @execution(concurrency=3)
    def n(count: int) -> Parallelizable[int]:
        try:
            yield from range(count)
        finally:
            LOG.append("source closed")
    @contextlib.contextmanager
    def pool() -> Iterator[dict]:
        ledger = {}
        try:
            yield ledger
        finally:
            LOG.append(dict(ledger))
    def txn(pool: dict, n: int) -> tuple: return pool, n
    @shutdown(of=txn)
    def settle(acquired: Acquisition[tuple]) -> None:
        pool, n = acquired.value
        pool[n] = acquired.error and type(acquired.error).__name__
    async def inverse(txn: tuple, n: int) -> float:
        await asyncio.sleep([1, 9, 2][n % 3])
        return 1 / (n - 2)
    def doubled(inverse: float) -> float: return inverse * 2
    def strict(doubled: Collect[float]) -> list: return doubled
    def lenient(doubled: Collect[float | ArithmeticError]) -> list: return doubled
    def numbers(n: Collect[int]) -> list: return n
"""


def fan(source, outputs, **options):
    return plan_of(HEAD + source, outputs, **options)


@pytest.mark.parametrize(
    "source",
    [
        "def n(count: int) -> Parallelizable[int]: yield from range(count)",
        "def n(count: int) -> Parallelizable[int]: return list(range(count))",
        "async def n(count: int) -> Parallelizable[int]: return range(count)",
        "async def n(count: int) -> Parallelizable[int]:\n        for i in range(count): yield i",
        "@execution(executor='thread')\n    def n(count: int) -> Parallelizable[int]:\n"
        "        yield from range(count)",
    ],
)
@pytest.mark.parametrize("count", [0, 1, 100])
async def test_results_come_in_source_order_to_every_collector(source, count):
    body = """
    async def late(n: int, offset: int, step: int = 1) -> int:
        for _ in range(-n % 7):
            await asyncio.sleep(0)
        return n * step + offset
    def both(late: Collect[int], n: Collect[int]) -> list: return list(zip(n, late))
    def total(late: Collect[int]) -> int: return sum(late)
    """
    _, plan = fan(f"    {source}{body}", ["both", "total"])
    assert await plan.execute(inputs={"count": count, "offset": 5}) == {
        "both": [(n, n + 5) for n in range(count)],
        "total": sum(range(5, count + 5)),
    }


NESTED = """
    def line(text: str) -> Parallelizable[str]: yield from text.split("/")
    def word(line: str) -> Parallelizable[str]: yield from line.split()
    def number(word: str, line: str) -> int: return int(word)
    def line_sum(number: Collect[int]) -> int: return sum(number)
    def sums(line_sum: Collect[int]) -> list: return line_sum
    def tolerant_sums(line_sum: Collect[int | ValueError]) -> list: return line_sum
"""


async def test_fan_outs_nest_and_a_failure_names_its_item():
    _, plan = fan(NESTED, ["sums"])
    assert await plan.execute(inputs={"text": "1 2//3"}) == {"sums": [3, 0, 3]}
    with pytest.raises(ExceptionGroup) as caught:
        await plan.execute(inputs={"text": "1/2 3 x"})
    (failure,) = failure_tree(caught.value).failures
    assert (failure.node, failure.item, failure.inputs["word"]) == ("number", (1, 2), "x")


async def test_an_outer_collector_can_take_an_inner_items_failure():
    _, plan = fan(NESTED, ["tolerant_sums"])
    one, error, four = (await plan.execute(inputs={"text": "1/x 2 y/4"}))["tolerant_sums"]
    assert (one, type(error), four) == (1, ValueError, 4)


def test_an_untolerated_failure_cancels_the_rest_but_finished_items_stay_committed():
    module, plan = fan(TRANSACTIONS, ["strict", "lenient"])
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(plan.execute(inputs={"count": 1000}))
    assert [type(error) for error in caught.value.exceptions] == [ZeroDivisionError]
    failed = "ZeroDivisionError"
    assert module.LOG[0] == "source closed"
    assert {n: module.LOG[1][n] for n in range(3)} == {0: None, 1: failed, 2: failed}
    assert len(module.LOG[1]) <= 5


def test_a_tolerated_failure_takes_its_place_and_rolls_back_only_its_item():
    module, plan = fan(TRANSACTIONS, ["lenient", "numbers"])
    result = on_virtual_clock(plan.execute(inputs={"count": 4}))
    assert isinstance(result["lenient"].pop(2), ZeroDivisionError)
    assert result == {"lenient": [-1, -2, 2], "numbers": [0, 1, 2, 3]}
    assert module.LOG[1] == {0: None, 1: None, 2: "ZeroDivisionError", 3: None}


async def test_a_failed_commit_is_its_items_error():
    source = """
    def n() -> Parallelizable[int]: yield from range(2)
    @contextlib.contextmanager
    def txn(n: int) -> Iterator[int]:
        yield n
        1 / n
    def saved(txn: int) -> int: return txn
    def rows(saved: Collect[int | ZeroDivisionError]) -> list: return saved
    """
    error, one = (await fan(source, ["rows"])[1].execute())["rows"]
    assert (type(error), one) == (ZeroDivisionError, 1)


@pytest.mark.parametrize(("policy", "most"), [("", 64), ("@execution(concurrency=5)", 5)])
async def test_the_source_is_read_lazily(policy, most):
    source = f"""
    import itertools
    {policy}
    def n() -> Parallelizable[int]:
        for i in itertools.count():
            LOG.append(i)
            yield i
    async def stuck(n: int) -> int: await asyncio.Event().wait()
    def total(stuck: Collect[int]) -> int: return 0
    """
    module, plan = fan(source, ["total"])
    run = asyncio.create_task(plan.execute())
    await until(lambda: len(module.LOG) >= most)
    await asyncio.sleep(0.02)
    run.cancel()
    await asyncio.wait([run])
    assert (len(module.LOG), run.cancelled()) == (most, True)


def test_concurrency_spans_items_and_runs_and_queueing_is_no_timeout():
    source = """
    def n() -> Parallelizable[int]: yield from range(10)
    @execution(concurrency=4, timeout=1.5)
    async def call(n: int) -> float:
        await asyncio.sleep(1)
        return asyncio.get_running_loop().time()
    def ends(call: Collect[float]) -> list: return call
    """
    _, plan = fan(source, ["ends"])

    async def two_runs():
        return await asyncio.gather(plan.execute(), plan.execute())

    ends = sorted(end for result in on_virtual_clock(two_runs()) for end in result["ends"])
    assert ends == [second for second in range(1, 6) for _ in range(4)]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("yield 1; yield 'two'", TypeError, "'n' yielded the wrong type"),
        ("return 3", TypeError, "'n' is Parallelizable but gave a int"),
        ("yield 1; raise KeyError('dry')", KeyError, "dry"),
    ],
)
async def test_a_failing_source_is_named(body, error, message):
    source = f"""
    def n() -> Parallelizable[int]: {body}
    def total(n: Collect[int | Exception]) -> int: return 0
    """
    with pytest.raises(ExceptionGroup, match="1 failure in 'n'") as caught:
        await fan(source, ["total"])[1].execute()
    assert caught.group_contains(error, match=message)


@pytest.mark.parametrize(
    ("extra", "output", "message"),
    [
        ("", "doubled", "'doubled'.*'n'.*never collected"),
        ("def bad(pool: Collect[dict]) -> int: ...", "bad", "'bad'.*'pool'.*no Parallelizable"),
        ("def bad(txn: Collect[tuple]) -> int: ...", "bad", "'bad'.*'txn'.*released"),
        (
            "def share(n: int, numbers: list) -> int: ...\n"
            "    def bad(share: Collect[int]) -> int: ...",
            "bad",
            "need what is collected.*numbers",
        ),
        (
            "def m() -> Parallelizable[int]: ...\n    def pair(m: int, n: int) -> int: ...\n"
            "    def bad(pair: Collect[int]) -> int: ...",
            "bad",
            "'pair'.*two separate fan-outs",
        ),
        (
            "@execution(retries=1)\n    def m() -> Parallelizable[int]: ...\n"
            "    def bad(m: Collect[int]) -> int: ...",
            "bad",
            "'m' cannot have a shutdown or retries",
        ),
    ],
)
def test_prepare_refuses(extra, output, message):
    with pytest.raises(ValueError, match=message):
        fan(f"{TRANSACTIONS}    {extra}", [output])


THREADED_ROWS = """
    import sqlite3, threading
    GO_ON = threading.Event()
    @execution(executor="thread")
    def row() -> Parallelizable[int]:
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            for (n,) in db.execute("select 1 union select 2 union select 3"):
                yield n
                GO_ON.wait(20)
    @contextlib.contextmanager
    def txn(row: int) -> Iterator[int]:
        try:
            yield row
            LOG.append("commit")
        finally:
            GO_ON.set()
    async def saved(txn: int, pause: float) -> int:
        LOG.append("saving")
        await asyncio.sleep(pause)
        return txn
    def total(saved: Collect[int]) -> int: return sum(saved)
"""


async def test_a_threaded_source_stays_on_one_thread():
    _, plan = fan(THREADED_ROWS, ["total"])
    assert await plan.execute(inputs={"pause": 0}) == {"total": 6}


async def test_items_stop_with_the_run_though_the_source_is_blocked():
    module, plan = fan(THREADED_ROWS, ["total"])
    run = asyncio.create_task(plan.execute(inputs={"pause": 5}))
    await until(lambda: module.LOG)
    run.cancel()
    with pytest.raises(asyncio.CancelledError) as caught:
        await run
    assert (module.LOG, failures(caught.value)) == (["saving"], ())


@pytest.mark.parametrize(
    ("around", "item", "error"),
    [
        ("asyncio.TaskGroup()", "raise ValueError", ValueError),
        ("_crashing_group()", "await asyncio.sleep(9)", KeyError),
        ("asyncio.timeout(1)", "await asyncio.sleep(9)", TimeoutError),
    ],
)
def test_a_task_group_or_timeout_around_a_sources_yield_gives_one_failure(around, item, error):
    source = f"""
    async def _crash():
        await asyncio.sleep(1)
        raise KeyError
    @contextlib.asynccontextmanager
    async def _crashing_group():
        async with asyncio.TaskGroup() as group:
            yield group.create_task(_crash())
    @execution(concurrency=1)
    async def n() -> Parallelizable[int]:
        async with {around}:
            for i in range(5):
                yield i
    async def each(n: int) -> int: {item}
    def total(each: Collect[int]) -> int: return 0
    """
    with pytest.raises(ExceptionGroup) as caught:
        on_virtual_clock(fan(source, ["total"])[1].execute())
    assert [type(each) for each in caught.value.exceptions] == [error]


@pytest.mark.parametrize("output", ["saved", "total"])
async def test_nothing_commits_after_a_deadline_that_passed_in_a_blocking_node(output):
    source = f"""
    def n() -> {"Parallelizable[int]: yield" if output == "total" else "int: return"} 1
    @contextlib.contextmanager
    def txn(n: int) -> Iterator[int]:
        yield n
        LOG.append("commit")
    def saved(txn: int) -> int: return time.sleep(0.1) or 1
    def total(saved: Collect[int]) -> int: return 0
    """
    module, plan = fan(source, [output])
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(plan.execute(), 0.05)
    assert module.LOG == []


def test_nesting_past_the_limit_is_refused():
    lines = [f"    def n{i}(n{i - 1}: int) -> Parallelizable[int]: ..." for i in range(1, 52)]
    with pytest.raises(ValueError, match=r"'n51'.*limit of 50"):
        fan("\n".join(lines), ["n51"])


async def test_the_tree_accounts_for_the_resources_of_every_item():
    source = """
    @execution(concurrency=1)
    def page() -> Parallelizable[int]: yield from range(9)
    def line(page: int) -> Parallelizable[int]: yield from range(2)
    @contextlib.contextmanager
    def file(page: int) -> Iterator[int]: yield page
    @contextlib.contextmanager
    def spool(line: int) -> Iterator[int]: yield line
    def word(spool: int) -> int: return spool
    def text(word: Collect[int], file: int) -> float: return 1 / (file - 3)
    def book(text: Collect[float]) -> int: return 0
    """
    with pytest.raises(ExceptionGroup) as caught:
        await fan(source, ["book"])[1].execute()
    assert repr(failure_tree(caught.value)).splitlines()[-2:] == [
        "✓ Released as a success: file of 3 other items, spool of 8 other items",
        "⊘ Released: file[3] (not as a success)",
    ]
