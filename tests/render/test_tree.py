import asyncio
import contextlib
import io

import pytest
from IPython.lib.pretty import pretty

from sdax_hamilton import Driver, failure_tree
from tests.flows import build
from tests.render.reading import Page

SHOP = """
def db(connect: object) -> dict:
    connect()
    return {}

@shutdown(of=db)
def close_db(acquired: Acquisition[dict]) -> None:
    acquired.value.get("close", int)()

def count(db: dict) -> int: return 7

@execution(retries=2, initial_delay=0, retryable_exceptions=(ConnectionError,))
async def revenue(db: dict, count: int, password: str, work: object) -> float:
    return await work(db)

@contextlib.contextmanager
def report(revenue: float) -> Iterator[str]: yield ""

def sent(report: str) -> bool: return True
"""


async def raised_by(awaitable):
    with pytest.raises(BaseException) as caught:
        await awaitable
    return caught.value


def run(work=None, connect=int):
    plan = Driver(build(SHOP)).prepare(["count", "sent"])
    return plan.execute(inputs={"password": "hunter2", "work": work, "connect": connect})


async def no_sales(db):
    raise ValueError("no sales")


async def test_one_error_reads_in_about_ten_lines():
    tree = failure_tree(await raised_by(run(no_sales)))
    lines = [line.strip() for line in repr(tree).splitlines()]
    assert [line for line in lines if ".py:" not in line] == [
        "✗ ValueError in `revenue`",
        "Run",
        "`revenue` raised ValueError: no sales  [root cause]",
        "return await work(db)",
        'raise ValueError("no sales")',
        "note: Not retried: node 'revenue' retries only ConnectionError. "
        "List it in retryable_exceptions to retry this error.",
        "inputs (db: dict, count: int, password: str, work: function) "
        "are in failure_tree(e).failures[0].inputs",
        "⊘ Released: db (not as a success)",
        "○ Never acquired: report",
        "✓ Finished: count, in failure_tree(e).results",
    ]
    assert [line.split()[-1] for line in lines if ".py:" in line] == ["revenue", "no_sales"]
    assert pretty(tree) == repr(tree)


async def test_values_are_there_to_ask_for_but_never_shown():
    tree = failure_tree(await raised_by(run(no_sales)))
    (failure,) = tree.failures
    assert (failure.node, failure.phase) == ("revenue", "run")
    assert (failure.inputs["password"], tree.results) == ("hunter2", {"count": 7})
    assert "hunter2" not in str(tree) + tree._repr_html_()


async def test_phases_come_in_order_and_only_the_first_failure_is_the_root():
    async def break_both(db):
        db["close"] = lambda: 1 / 0
        raise ValueError("no sales")

    tree = failure_tree(await raised_by(run(break_both)))
    for text in (str(tree), Page(tree._repr_html_()).text):
        parts = ["Run", "no sales", "root cause", "Cleanup", "ZeroDivision", "Not released: db"]
        assert sorted(parts, key=text.index) == parts
        assert text.count("root cause") == 1
    assert set(Page(tree._repr_html_()).tags) == {"a", "pre", "div", "span", "details", "summary"}


async def test_earlier_attempts_causes_and_notes_are_shown():
    errors = [ConnectionError("first"), ConnectionError("second"), ValueError("third")]
    errors[-1].add_note("try the mirror")
    errors[-1].__cause__ = KeyError("underneath")

    async def flaky(db):
        raise errors.pop(0)

    text = str(failure_tree(await raised_by(run(flaky))))
    assert "`revenue` attempt 3 raised ValueError: third" in text
    assert "attempt 1 of 3: ConnectionError: first" in text
    assert "caused by KeyError: 'underneath'" in text
    assert "note: try the mirror" in text
    assert "sdax-hamilton:" not in text


async def test_reading_the_value_of_a_failed_acquisition_is_a_consequence():
    text = str(failure_tree(await raised_by(run(connect=lambda: 1 / 0))))
    assert "division by zero  [root cause]" in text
    assert "[consequence]" in text
    assert "first check `is_valid`" in text


async def test_wrappers_are_hidden_and_libraries_are_folded():
    flow = build("""
        import json
        from hamilton.function_modifiers import parameterize, value
        @parameterize(parsed={"text": value("{")})
        def parse(text: str) -> dict: return json.loads(text)
    """)
    tree = failure_tree(await raised_by(Driver(flow).prepare(["parsed"]).execute()))
    assert [line.split()[-1] for line in str(tree).splitlines() if ".py:" in line] == ["parse"]
    assert "frames in json" in str(tree)
    assert "decoder.py" in tree._repr_html_()


async def test_the_callers_timeout_has_the_tree_of_the_run_it_cancelled():
    deadline = asyncio.timeout(None)

    async def hang(db):
        db["close"] = lambda: 1 / 0
        deadline.reschedule(0)
        await asyncio.Event().wait()

    async def call():
        async with deadline:
            await run(hang)

    error = await raised_by(call())
    tree = failure_tree(error)
    assert [type(f.exception) for f in tree.failures] == [TimeoutError, ZeroDivisionError]
    assert "Not released: db" in str(tree)
    assert "sdax-hamilton:" not in str(tree)


async def test_an_error_raised_from_a_failed_run_keeps_its_tree():
    error = RuntimeError("no report today")
    error.__cause__ = await raised_by(run(no_sales))
    places = [(f.node, f.phase) for f in failure_tree(error).failures]
    assert places == [("revenue", "run"), (None, "body")]


async def test_the_part_of_a_group_that_except_star_takes_still_names_the_node():
    try:
        await run(no_sales)
    except* ValueError as part:
        text = str(failure_tree(part))
    assert "revenue`" in text or "node 'revenue'" in text
    assert "ValueError: no sales" in text


def test_any_exception_has_a_tree_even_with_a_loop_of_causes():
    one, other = KeyError("one"), OSError("other")
    one.__cause__, other.__cause__ = other, one
    tree = failure_tree(one)
    assert ([f.exception for f in tree.failures], tree.results) == ([one], {})
    assert str(tree).count("caused by") == 1
    with pytest.raises(TypeError, match="takes an exception, not a str"):
        failure_tree("oops")


async def test_like_failures_fold_and_each_item_is_reachable():
    flow = build("""
        from hamilton.htypes import Collect, Parallelizable
        everyone = asyncio.Barrier(1000)
        @execution(concurrency=1000)
        def numbers() -> Parallelizable[int]: yield from range(1000)
        @contextlib.contextmanager
        def lock(numbers: int) -> Iterator[int]:
            try: yield numbers
            finally: raise OSError(f"stuck <{numbers}>")
        async def work(lock: int) -> int: return await everyone.wait()
        def total(work: Collect[int]) -> int: return sum(work)
    """)
    tree = failure_tree(await raised_by(Driver(flow).prepare(["total"]).execute()))
    assert "OSError in `lock`, 1,000 items" in str(tree)
    assert len(str(tree).splitlines()) < 15
    page = Page(tree._repr_html_()).text
    assert all(f"item {n} raised OSError: stuck <{n}>" in page for n in range(1000))


def test_many_unlike_failures_and_deep_recursion_stay_short():
    def recurse():
        recurse()

    with pytest.raises(RecursionError) as caught:
        recurse()
    group = ExceptionGroup("many", [caught.value, *(KeyError(n) for n in range(999))])
    text = str(failure_tree(group))
    assert "992 more failures" in text
    assert len(text.splitlines()) < 45


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
async def test_it_prints_on_a_stream_that_is_not_utf_8(encoding):
    async def foreign(db):
        raise ValueError("no 売上")

    plain, other = [failure_tree(await raised_by(run(work))) for work in (no_sales, foreign)]
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)

    print(plain, file=stream)
    with contextlib.redirect_stdout(stream):
        print(other)

    assert b"no sales" in stream.buffer.getvalue()
    assert rb"no \u58f2\u4e0a" in stream.buffer.getvalue()


async def test_text_for_a_log_sends_nobody_to_an_exception_that_has_gone():
    flow = build("""
        from hamilton.htypes import Collect, Parallelizable
        def count() -> int: return 7
        def number(count: int) -> Parallelizable[int]: yield from range(count)
        def page(number: int) -> int: raise KeyError(f"page {number}")
        def pages(page: Collect[int]) -> int: return 0
    """)
    plan = Driver(flow).prepare(["count", "pages"], keep_going=True)
    tree = failure_tree(await raised_by(plan.execute()))
    lines = [line.strip() for line in str(tree).splitlines()]

    assert repr(tree).count("failure_tree(e)") == 3
    assert "failure_tree" not in str(tree)
    assert {"inputs (number: int)", "and 2 more"} <= set(lines)
    assert lines[-1].endswith("Finished: count")
    assert "`page` item 4 raised KeyError: 'page 4'  [4]" in lines
