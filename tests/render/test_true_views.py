"""Tables, timelines and lists of failures say what happened. Times are on a virtual clock."""

import asyncio
import contextlib

import pytest

from sdax_hamilton import Driver, failure_tree
from sdax_hamilton._history import History
from sdax_hamilton._history.times import Times
from sdax_hamilton._render import style
from sdax_hamilton._render.attempts import attempts_html, figures
from sdax_hamilton._render.failures import failures_html
from sdax_hamilton._render.states import state_of
from sdax_hamilton._render.table import table_html, table_text
from sdax_hamilton._render.timeline import timeline
from sdax_hamilton._run_view import live_run
from sdax_hamilton.events import RunStarted
from tests.flows import build
from tests.model.clock import on_virtual_clock
from tests.render.reading import Page
from tests.render.watching import watched

ITEMS = """
from hamilton.htypes import Collect, Parallelizable

@execution(concurrency=IN_FLIGHT)
async def url() -> Parallelizable[int]:
    for number in range(COUNT):
        await asyncio.sleep(SOURCE)
        yield number

@execution(**POLICY)
async def page(url: int) -> int:
    await asyncio.sleep(SECONDS(url))
    if FAILS(url): raise KeyError("gone")
    return url

def pages(page: Collect[int | TOLERATED]) -> int: return len(page)
"""
DEFAULTS = {
    "IN_FLIGHT": 64,
    "COUNT": 10,
    "SOURCE": 0,
    "POLICY": {},
    "SECONDS": lambda _: 0,
    "FAILS": lambda _: False,
    "TOLERATED": KeyError,
}
RESOURCES = """
@contextlib.contextmanager
def db() -> Iterator[int]: yield 1
@contextlib.contextmanager
def transaction(db: int) -> Iterator[int]: yield 1
@contextlib.contextmanager
def stuck(db: int) -> Iterator[int]:
    try: yield 1
    finally: raise OSError("stuck")
@contextlib.contextmanager
def refused(db: int) -> Iterator[int]:
    raise ConnectionError("refused")
    yield 1
"""


def timeless(test):
    return lambda: on_virtual_clock(test())


def now():
    return asyncio.get_running_loop().time()


async def fanned_out(keep_going=False, **settings):
    plan, history = watched(build(ITEMS, **DEFAULTS | settings), ["pages"], keep_going=keep_going)
    with contextlib.suppress(ExceptionGroup):
        await plan.execute()
    return history


def states(history):
    return {name: state_of(history, name, now()).words for name in history.resources}


async def test_what_was_released_by_hand_stays_a_success_after_an_abort():
    plan, history = watched(build(RESOURCES), ["transaction"])
    scope = await plan.open()
    await scope.release("transaction")
    await scope.abort()
    assert states(history) == {"db": "released on abort", "transaction": "released as a success"}
    text = Page(table_html(history, now())).text
    assert text.startswith("⊘ aborted")
    assert all(words in text for words in states(history).values())


async def test_a_resource_that_was_not_acquired_is_not_called_released():
    plan, history = watched(build(RESOURCES), ["refused"])
    with pytest.raises(ExceptionGroup):
        await plan.open()
    assert history.resources["refused"].state == "pending"
    rows = {line.split()[0]: line for line in table_text(history, now()).splitlines()}
    assert "never acquired" in rows["refused"]
    assert "released on failure" in rows["db"]


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize(
    ("output", "ending", "status"),
    [
        ("db", "aclose", "closed"),
        ("db", "abort", "aborted"),
        ("stuck", "aclose", "failed"),
        ("stuck", "abort", "failed"),
    ],
)
async def test_closed_aborted_and_failed_differ(output, ending, status, is_recorded):
    plan, history = watched(build(RESOURCES), [output])
    scope = await plan.open()
    if not is_recorded:
        history = History(history.selection, joined_in=history.phase)
        scope._run.listeners.append(history.record)
    with contextlib.suppress(ExceptionGroup):
        await getattr(scope, ending)()
    assert table_text(history, now()).startswith(style.marked(status))


@pytest.mark.parametrize(("ending", "status"), [("aclose", "closed"), ("abort", "aborted")])
async def test_reprs_tell_how_it_ended(ending, status):
    driver = Driver(build(RESOURCES))
    scope, workspace = await driver.prepare(["db"]).open(), driver.workspace()
    await workspace.execute(["db"])
    assert "not live" in table_text(workspace._status().history, now())
    for each in scope, workspace:
        await getattr(each, ending)()
        assert f": {status}, " in repr(each)


async def test_a_view_that_will_not_change_says_as_of_when():
    plan, history = watched(build(RESOURCES), ["db"])
    scope = await plan.open()
    for view in table_html(history, now()), table_text(history, now()), str(scope.timeline()):
        assert "not live" in view
    assert "as of" not in table_html(history, now(), live=True)
    await scope.aclose()
    assert "as of" not in table_html(history, now()) + str(scope.timeline())


@timeless
async def test_tolerated_failures_are_listed():
    history = await fanned_out(COUNT=500, FAILS=lambda number: number % 25 == 0)
    listed = Page(failures_html(history, None)).text
    assert "20 items of url failed, tolerated by a collector" in listed
    assert f"items {', '.join(map(str, range(0, 500, 25)))} in page: KeyError: 'gone'" in listed
    assert "20 failed items tolerated" in table_text(history, now())
    assert {state_of(history, name, now()).state for name in ("url", "page")} == {"partly done"}


@timeless
async def test_a_run_that_was_cut_short_names_no_total_and_tolerates_nothing():
    history = await fanned_out(
        COUNT=500, SECONDS=lambda _: 1, FAILS=lambda number: number == 150, TOLERATED=OSError
    )
    assert "url cut short after 192 items · 1 failed" in table_text(history, now())
    assert (history.tolerated_count, history.fan_outs["url"].total) == (0, None)


@timeless
async def test_with_keep_going_a_node_that_failed_an_item_is_not_done():
    for taken, progress, state in (
        (OSError, "1 of 3 nodes done · 1 failed", "failed"),
        (KeyError, "3 of 3 nodes done", "partly done"),
    ):
        history = await fanned_out(keep_going=True, FAILS=lambda n: n == 3, TOLERATED=taken)
        assert progress in table_text(history, now())
        assert state_of(history, "page", now()).state == state


async def test_a_resource_that_a_workspace_kept_has_been_held_for_longer_than_the_call():
    flow = build(RESOURCES)
    histories = []

    def record(event):
        if isinstance(event, RunStarted):
            histories.append(History(live_run(event.run).selection))
        histories[-1].record(event)

    async with Driver(flow, observers=[record]).workspace() as ws:
        await ws.execute(["db"])
        await ws.execute(["transaction"])
        lines = table_text(histories[-1], now()).splitlines()
    assert [line.split()[0] for line in lines if " over " in line] == ["db"]


@timeless
async def test_a_source_is_charged_only_its_own_time():
    slow_source = await fanned_out(SOURCE=1, SECONDS=lambda _: 0.01)
    slow_node = await fanned_out(SOURCE=0.01, SECONDS=lambda _: 1, IN_FLIGHT=1)
    for history, own_times in (slow_source, ["10 s", "100 ms"]), (slow_node, ["100 ms", "10 s"]):
        assert [figures(history, name, now()).own_time for name in ("url", "page")] == own_times
    first_rows = [
        str(timeline(history, now())).partition("slowest nodes")[2].splitlines()[1].split()[0]
        for history in (slow_source, slow_node)
    ]
    assert first_rows == ["url", "page"]


@timeless
async def test_the_timeline_tells_which_item_was_retried_and_why():
    policy = {"timeout": 1, "retries": 2, "initial_delay": 2}
    history = await fanned_out(
        POLICY=policy, SECONDS=lambda number: 9 if number == 7 else 0.02, TOLERATED=TimeoutError
    )
    page = figures(history, "page", now())
    assert (page.calls, page.typical, page.longest) == ("12", "20 ms", "1 s (item 7)")
    assert page.waited.endswith(" s between attempts")
    chart = timeline(history, now())
    for text in (
        str(chart),
        Page(chart._repr_html_()).text,
        Page(attempts_html(history, "page", now())).text,
    ):
        for number in 1, 2, 3:
            assert f"item 7, attempt {number}, after 1 s: TimeoutError: Node 'page' timed" in text
    assert "the slowest were 7 (" in str(chart)
    assert "`url`: 1 item failed\n  item 7 in `page`\n" in str(chart)
    assert str(chart).count("TimeoutError") == 3
    assert "item 7 in page: TimeoutError" in Page(attempts_html(history, "url", now())).text


@timeless
async def test_the_error_that_cost_an_item_is_not_folded_behind_those_that_were_made_good():
    tried = set()

    def fails(number):
        if number not in tried:
            tried.add(number)
            raise ConnectionError
        return number == 29

    history = await fanned_out(COUNT=30, POLICY={"retries": 1}, FAILS=fails)

    assert str(timeline(history, now())).count("KeyError: 'gone'") == 1


@timeless
async def test_the_timeline_tells_what_a_node_queued_for():
    history = await fanned_out(POLICY={"concurrency": 2}, SECONDS=lambda _: 1)
    assert figures(history, "page", now()).waited == "4 s queued for its limit, concurrency=2"


@timeless
async def test_idle_time_is_no_part_of_the_length():
    flow = build("""
        @contextlib.asynccontextmanager
        async def db() -> AsyncIterator[int]:
            await asyncio.sleep(2)
            yield 1
            await asyncio.sleep(1)
    """)
    scope = await Driver(flow).prepare(["db"]).open()
    await asyncio.sleep(3600)
    assert str(scope.timeline()).startswith("1 node in 2 s · as of")
    await scope.aclose()
    assert str(scope.timeline()).startswith("1 node in 3 s\n")


async def test_long_names_stay_apart_and_each_lane_and_row_carries_its_node():
    names = [f"{'a' * 40}_{middle}_{'z' * 30}_{days}" for middle in "bc" for days in (7, 30)]
    source = "".join(
        f"@contextlib.contextmanager\ndef {n}() -> Iterator[int]: yield 1\n" for n in names
    )
    plan, history = watched(build(source), names)
    await (await plan.open()).aclose()
    chart = timeline(history, now())
    assert len({line[2:].split()[0] for line in str(chart).splitlines()[1:5]}) == 4
    for markup in chart.html(), table_html(history, now()):
        keys = {value for key, value in Page(markup).attributes if key == "data-node"}
        assert keys == set(map(style.node_key, names))


async def test_a_fold_of_a_tree_holds_no_source():
    flow = build("""
        @execution(retries=1, initial_delay=0)
        def db() -> int:
            LOG.append(1)
            if len(LOG) == 1: raise ConnectionError(len("hunter2"))
            raise KeyError
    """)
    with pytest.raises(ExceptionGroup) as caught:
        await Driver(flow).prepare(["db"]).execute()
    html = failure_tree(caught.value)._repr_html_()
    assert "attempt 1 of 2" in html
    assert "hunter2" not in html


def test_the_typical_time_of_very_many_calls_takes_little_room():
    times = Times()
    for number in range(100_000):
        times.add(number * 7919 % 1000, (number,))
    assert times.typical == pytest.approx(500, abs=50)
    assert [each.seconds for each in times.slowest] == [999] * 5
    assert len(times._sample) <= 512
