"""Items that end with nothing to release share runs and tasks. Nothing may show that they do."""

import asyncio
import contextvars
import time
import weakref

import pytest

from sdax_hamilton import Driver, failure_tree
from sdax_hamilton.events import ItemEnded, ItemStarted
from tests.flows import build

COUNT = 300
SOURCES = ["def", "async def"]
BODIES = {"sync": ("def", "pass"), "async": ("async def", "await asyncio.sleep(0)")}

any_source = pytest.mark.parametrize("source", SOURCES)
any_body = pytest.mark.parametrize("body", BODIES)


def fan_out(source, body, *, before="pass", work="return item", policy="", **names):
    kind, wait = BODIES[body]
    text = f"""
        from hamilton.htypes import Collect, Parallelizable
        {policy}
        {source} item() -> Parallelizable[int]:
            for i in range({COUNT}):
                {before}
                yield i
        {kind} result(item: int) -> object:
            {wait}
            {work}
        def results(result: Collect[object]) -> list: return result
    """
    return build(text, **names)


async def results_of(module, **options):
    return (await Driver(module).execute(["results"], **options))["results"]


@any_source
@any_body
async def test_what_an_item_sets_reaches_no_later_item(source, body):
    work = "seen = VAR.get(None); item % 7 or VAR.set(item); return seen"
    module = fan_out(source, body, work=work, VAR=contextvars.ContextVar("var"))
    assert await results_of(module) == [None] * COUNT


@any_source
@any_body
async def test_each_item_sees_what_the_source_had_set_when_it_gave_it(source, body):
    before, variable = "i % 100 or VAR.set(i)", contextvars.ContextVar("var")
    module = fan_out(source, body, before=before, work="return VAR.get()", VAR=variable)
    assert await results_of(module) == [i // 100 * 100 for i in range(COUNT)]
    assert variable.get(None) is None


@any_source
@any_body
async def test_every_item_has_its_own_events_and_no_task_is_left(source, body):
    events, before = [], asyncio.all_tasks()
    driver = Driver(fan_out(source, body), observers=[events.append])
    assert await driver.execute(["results"]) == {"results": list(range(COUNT))}
    assert asyncio.all_tasks() == before
    for kind in ItemStarted, ItemEnded:
        assert sorted(e.item for e in events if type(e) is kind) == [(i,) for i in range(COUNT)]


@any_source
@any_body
async def test_a_late_failure_names_its_own_item(source, body):
    with pytest.raises(ExceptionGroup) as caught:
        await results_of(fan_out(source, body, work="return 1 // (item - 200)"))
    (failure,) = failure_tree(caught.value).failures
    assert (failure.node, failure.item, failure.inputs) == ("result", (200,), {"item": 200})


@any_body
@pytest.mark.parametrize("bad", ["'x'", "None"], ids=["raises", "misfits"])
async def test_a_source_that_has_failed_is_not_read_again(body, bad):
    kind, wait = BODIES[body]
    module = build(
        f"""
        from hamilton.htypes import Collect, Parallelizable
        def _parse(i):
            READ.append(i)
            return ({bad} and int({bad})) if i == 200 else i
        def item() -> Parallelizable[int]: return map(_parse, range({COUNT}))
        {kind} result(item: int) -> int:
            {wait}
            return item
        def results(result: Collect[int]) -> list: return result
        """,
        READ=[],
    )
    with pytest.raises(ExceptionGroup) as caught:
        await results_of(module, keep_going=True)
    assert [failure.node for failure in failure_tree(caught.value).failures] == ["item"]
    assert list(range(201)) == module.READ


async def test_a_source_that_fails_just_before_an_item_does_is_reported_too():
    before, work = "i < 64 or [][0]", "return 1 // (item - 1)"
    with pytest.raises(ExceptionGroup) as caught:
        await results_of(fan_out("def", "async", before=before, work=work))
    assert {type(error) for error in caught.value.exceptions} == {IndexError, ZeroDivisionError}


@any_source
async def test_the_values_of_an_item_are_freed_before_the_source_goes_on(source):
    module = build(
        f"""
        from hamilton.htypes import Collect, Parallelizable
        class Page: pass
        def _new_page():
            MOST.append(len(ALIVE))
            ALIVE.add(page := Page())
            return page
        @execution(concurrency=1)
        {source} page() -> Parallelizable[Page]:
            for _ in range(20): yield _new_page()
        def size(page: Page) -> int: return 1
        def results(size: Collect[int]) -> int: return sum(size)
        """,
        ALIVE=weakref.WeakSet(),
        MOST=[],
    )
    assert await results_of(module) == 20
    assert max(module.MOST) == 0


async def test_runs_that_share_a_sources_concurrency_take_turns():
    work, policy = "ORDER.append(item); return item", "@execution(concurrency=2)"
    module = fan_out("def", "async", work=work, policy=policy, ORDER=[])
    plan = Driver(module).prepare(["results"])
    await asyncio.gather(plan.execute(), plan.execute())
    assert module.ORDER[:20].count(0) == 2


@any_source
@pytest.mark.parametrize("body", SOURCES)
async def test_endless_light_items_let_a_deadline_through(source, body):
    module = build(f"""
        from hamilton.htypes import Collect, Parallelizable
        {source} item() -> Parallelizable[int]:
            while True: yield 1
        {body} result(item: int) -> int: return item
        def results(result: Collect[int]) -> list: return result
    """)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.02):
            await results_of(module)


@any_source
async def test_an_item_that_cancels_its_task_as_it_returns_harms_no_other(source):
    work = "item == 100 and asyncio.current_task().cancel(); return item"
    assert await results_of(fan_out(source, "async", work=work)) == list(range(COUNT))


def test_the_end_of_the_loop_cancels_the_items_in_flight():
    module = fan_out("def", "async", work="STARTED.set(); await asyncio.sleep(60)")

    async def leave_it_running():
        module.STARTED = asyncio.Event()
        task = asyncio.ensure_future(results_of(module))
        await module.STARTED.wait()
        return task

    began = time.monotonic()
    assert asyncio.run(leave_it_running()).cancelled()
    assert time.monotonic() - began < 30


async def test_a_task_that_is_cancelled_before_it_begins_fails_the_run():
    plan = Driver(build("def job() -> int: return 1")).prepare(["job"])
    call = asyncio.ensure_future(plan.execute())
    before = asyncio.all_tasks()
    await asyncio.sleep(0)
    (job,) = [each for each in asyncio.all_tasks() - before if "sdax" not in each.get_name()]
    job.cancel()
    with pytest.raises(BaseExceptionGroup) as caught:
        await call
    assert [type(error) for error in caught.value.exceptions] == [asyncio.CancelledError]
