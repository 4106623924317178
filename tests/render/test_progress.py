"""The history of real runs, and the views that read it."""

import asyncio
import weakref

import pytest

from sdax_hamilton import Driver, events
from sdax_hamilton._render.graph import draw
from sdax_hamilton._render.layout import Layout
from sdax_hamilton._render.paints import Progress
from sdax_hamilton._render.table import table_html, table_text
from sdax_hamilton._render.timeline import timeline
from sdax_hamilton._render.viewpoint import Viewpoint
from sdax_hamilton._run_view import live_runs
from tests.flows import build
from tests.render.reading import Page, Seen
from tests.render.watching import watched

SHOP = """
closing, may_close = asyncio.Event(), asyncio.Event()

async def db() -> dict: return {"password": "hunter2"}
@shutdown(of=db)
async def close_db(acquired: Acquisition[dict]) -> None:
    closing.set()
    await may_close.wait()
    raise OSError("disk full")

def quick(db: dict) -> int: return 1

@execution(retries=1, initial_delay=0.02)
async def flaky(db: dict) -> int:
    LOG.append(1)
    if len(LOG) == 1: raise ConnectionError("refused")
    return 1

def total(flaky: int, quick: int) -> int: return flaky + quick
"""
FAN_OUT = """
from hamilton.htypes import Collect, Parallelizable
gate = asyncio.Event()
@execution(concurrency=5)
def urls(n: int) -> Parallelizable[int]: yield from range(n)
@contextlib.contextmanager
def lock(urls: int) -> Iterator[int]: yield urls
@execution(concurrency=2)
async def page(lock: int) -> int:
    await gate.wait()
    return 1 // (lock != 3)
def pages(page: Collect[int | ZeroDivisionError]) -> int: return len(page)
"""


def now():
    return asyncio.get_running_loop().time()


def row(history, name, at):
    (line,) = (each for each in table_text(history, at).splitlines() if each.startswith(name))
    return " ".join(line.split())


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


async def test_the_table_follows_a_resource_to_its_failed_release():
    flow = build(SHOP)
    plan, history = watched(flow, ["total"])
    assert row(history, "db", now()) == "db ○ pending close_db"
    scope = await plan.open()
    assert row(history, "db", now() + 90.2) == "db ● held yes yes dict 1 1 min 30 s close_db"
    assert table_text(history, now()).startswith("● open: 4 of 4 nodes done · 1 retry")
    assert "hunter2" not in table_html(history, now())

    closing = asyncio.ensure_future(scope.aclose())
    await flow.closing.wait()
    assert "releasing for 2 min" in Page(table_html(history, now() + 120)).text
    flow.may_close.set()
    with pytest.raises(ExceptionGroup):
        await closing
    assert history.resources["db"].state == scope.records["db"].state == "release failed"
    assert row(history, "db", now()).endswith("close_db OSError: disk full")
    assert table_text(history, now()).startswith("✗ failed")


async def test_a_backoff_is_shown_until_the_run_is_cancelled():
    flow = build(SHOP.replace("0.02", "600").replace('raise OSError("disk full")', ""))
    flow.may_close.set()
    plan, history = watched(flow, ["total"])
    running = asyncio.ensure_future(plan.execute())
    await until(lambda: history.nodes["flaky"].state == "backing off")
    assert "after 1 failed attempt: ConnectionError: refused" in table_text(history, now())
    running.cancel()
    await asyncio.wait([running])
    assert [history.nodes[name].state for name in ("flaky", "total")] == ["cancelled", "waiting"]
    assert table_text(history, now()).startswith("⊘ aborted")


async def test_a_fan_out_shows_progress_and_queueing():
    flow = build(FAN_OUT)
    plan, history = watched(flow, ["pages"])
    live = Layout.of(Viewpoint().picture(history.selection), has_states=True)
    running = asyncio.ensure_future(plan.execute(inputs={"n": 8}))
    await until(lambda: history.nodes["page"].count("queued") == 3)
    text = Page(table_html(history, now())).text
    assert "0 of 5 items ended · 5 in flight" in text
    assert "2 running · 3 queued" in text
    assert Seen(live.painted(Progress(history))).boxes["lock"][-1] == "● held · 5 of 5"

    flow.gate.set()
    await running
    assert "8 of 8 items ended · 1 failed" in table_text(history, now())
    assert history.node_states() == {"done": 4}
    boxes = Seen(live.painted(Progress(history))).boxes
    assert boxes["page"][-1] == "! partly done · 7 of 8"
    assert boxes == Seen(draw(history.selection, history=history)).boxes


async def test_items_stopped_by_the_failure_of_another_have_not_failed():
    flow = build(FAN_OUT.replace("int | ZeroDivisionError", "int").replace("!= 3", "!= 0"))
    plan, history = watched(flow, ["pages"])
    running = asyncio.ensure_future(plan.execute(inputs={"n": 8}))
    await until(lambda: history.nodes["page"].count("queued") == 3)
    flow.gate.set()
    with pytest.raises(ExceptionGroup):
        await running
    assert "cut short after 5 items · 1 failed · 4 cancelled" in table_text(history, now())


def test_the_node_that_has_run_longest_is_listed_first():
    names = [f"n{n}" for n in range(9)]
    _, history = watched(build("".join(f"def {n}() -> int: return 1\n" for n in names)), names)
    for time, name in enumerate(reversed(names)):
        history.record(events.AttemptStarted(1, time, (), name, 1))
    assert table_text(history, 60).splitlines()[1] == "  ▸ n8 running for 1 min 0 s"


async def test_among_many_resources_the_failed_one_comes_first():
    source = "".join(
        f"@contextlib.contextmanager\ndef r{n}() -> Iterator[int]:\n yield 1\n 1 / {n - 250}\n"
        for n in range(300)
    )
    plan, history = watched(build(source), [f"r{n}" for n in range(300)])
    with pytest.raises(ExceptionGroup):
        await (await plan.open()).aclose()
    lines = table_text(history, now()).splitlines()
    assert lines[2].startswith("r250")
    assert lines[-1] == "285 more resources: ↩ 236 released on failure · ✓ 49 released as a success"
    assert Page(table_html(history, now())).tags.count("tr") == 202
    assert "showing 200" in str(timeline(history, now()))
    assert "r250" in str(timeline(history, now()))


async def test_the_timeline_has_attempts_waits_holds_and_the_critical_path():
    flow = build(SHOP.replace('raise OSError("disk full")', ""))
    flow.may_close.set()
    scope = await Driver(flow).prepare(["total"]).open()
    await scope.aclose()
    lines = repr(scope.timeline()).splitlines()[1:5]
    lanes = {line[2:].split()[0]: line for line in lines}
    assert {name for name, line in lanes.items() if line[0] == "◆"} == {"db", "flaky", "total"}
    assert "~" in lanes["flaky"]
    assert lanes["flaky"].endswith("2 calls")
    tips = [tip for key, tip in Page(scope.timeline()._repr_html_()).attributes if key == "title"]
    assert {"attempt", "failed", "backoff", "held", "release"} <= {t.split(":")[0] for t in tips}


def one_node():
    _, history = watched(build("def f() -> int: return 1"), ["f"])
    history.record(events.RunStarted(1, 0.0, (), ("f",)))
    return history


def test_a_long_idle_time_does_not_hide_the_run():
    history = one_node()
    history.record(events.AttemptStarted(1, 0.0, (), "f", 1))
    history.record(events.AttemptEnded(1, 0.05, (), "f", 1, "succeeded", None))
    text = repr(timeline(history, 3700.0))
    assert "█" * 50 in text
    assert "Idle time cut short: 1 h 1 min" in text


def test_a_run_that_took_no_time_has_a_timeline():
    history = one_node()
    assert "No node has started" in timeline(history, 0.0)._repr_html_()
    history.record(events.AttemptStarted(1, 0.0, (), "f", 1))
    assert "f" in Page(timeline(history, 0.0)._repr_html_()).text


def test_many_calls_take_few_spans_and_keep_their_total():
    history = one_node()
    for item in range(100_000):
        history.record(events.AttemptStarted(1, item / 1e3, (item,), "f", 1))
        history.record(
            events.AttemptEnded(1, item / 1e3 + 2e-4, (item,), "f", 1, "succeeded", None)
        )
    assert len(history.nodes["f"].spans) < 100
    assert "20 s, 100,000 calls" in str(timeline(history, 100.0))


def test_no_exception_is_kept():
    class Trouble(Exception):
        pass

    history, error = one_node(), Trouble("gone")
    history.record(events.AttemptStarted(1, 0.0, (), "f", 1))
    history.record(events.AttemptEnded(1, 1.0, (), "f", 1, "failed", error))
    history.record(events.RunEnded(1, 1.0, (), error))
    reference = weakref.ref(error)
    del error
    assert reference() is None
    assert history.error == history.nodes["f"].error == "Trouble: gone"


async def test_the_boxes_of_a_cancelled_fan_out_say_how_many_items_were_done():
    flow = build("""
        from hamilton.htypes import Collect, Parallelizable
        def number() -> Parallelizable[int]: yield from range(5)
        async def page(number: int) -> int: return await asyncio.sleep(600 * (number > 2), 1)
        def pages(page: Collect[int]) -> int: return 0
    """)
    plan, history = watched(flow, ["pages"])
    running = asyncio.ensure_future(plan.execute())
    await until(lambda: history.fan_outs["number"].ended == 3)
    running.cancel()
    await asyncio.wait([running])

    layout = Layout.of(Viewpoint().picture(history.selection), has_states=True)
    boxes = Seen(layout.painted(Progress(history))).boxes

    assert boxes["number"][-1] == boxes["page"][-1] == "⊘ cancelled · 3 done"


async def test_a_retry_that_finds_a_stored_result_is_done(tmp_path):
    flow = build("""
        from sdax_hamilton import cached
        @cached(ignore=["is_flaky"])
        @execution(retries=1_000, initial_delay=0.01, backoff_factor=1)
        async def fetched(is_flaky: bool) -> int:
            if is_flaky: raise ConnectionError
            return 1
    """)
    plan = Driver(flow, cache=tmp_path).prepare(["fetched"])
    other = asyncio.ensure_future(plan.open(inputs={"is_flaky": True}))
    await asyncio.sleep(0)
    history = live_runs()[-1].history()
    await until(lambda: history.retries)

    await plan.execute(inputs={"is_flaky": False})
    await (await other).aclose()

    assert table_text(history, now()).startswith("✓ closed: 1 of 1 node done")
