"""Items that end with nothing to release share runs and tasks. Nothing may show that they do."""

import asyncio
import contextvars
import dataclasses
import time
import weakref

import pytest

from sdax_hamilton import Driver, failure_tree
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.events import ItemEnded, ItemStarted
from tests.flows import build, until

COUNT = 300
SOURCES = ["def", "async def"]
BODIES = {
    "sync": ("def", "pass"),
    "async": ("async def", "await asyncio.sleep(0)"),
    "never waiting": ("async def", "pass"),
}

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


@any_source
async def test_items_that_never_wait_begin_in_the_sources_order(source):
    module = fan_out(source, "never waiting", work="ORDER.append(item)", ORDER=[])
    await results_of(module)
    assert list(range(COUNT)) == module.ORDER


@any_source
async def test_an_interrupt_in_an_observer_between_two_items_reaches_the_caller(source):
    def observer(event):
        if type(event) is ItemEnded and event.item == (3,):
            raise SystemExit

    with pytest.raises(SystemExit):
        await Driver(fan_out(source, "sync"), observers=[observer]).execute(["results"])


@any_source
async def test_what_an_observer_sets_between_two_items_reaches_neither(source):
    variable = contextvars.ContextVar("var")
    module = fan_out(source, "sync", work="return VAR.get(None)", VAR=variable)
    observer = lambda event: type(event) in (ItemStarted, ItemEnded) and variable.set(1)  # noqa: E731
    assert await Driver(module, observers=[observer]).execute(["results"]) == {
        "results": [None] * COUNT
    }


@pytest.mark.parametrize(
    "source",
    [
        "with anyio.CancelScope():\n                yield from range(3)",
        "rows = _setting(); next(rows); return rows",
    ],
    ids=["cancel scope", "token"],
)
async def test_a_source_that_is_tied_to_its_task_or_context_stays_there(source):
    text = f"""
        import anyio
        from hamilton.htypes import Collect, Parallelizable
        def _setting():
            token = VAR.set(1)
            yield from range(-1, 3)
            VAR.reset(token)
        def item() -> Parallelizable[int]:
            {source}
        def results(item: Collect[int]) -> list: return item
    """
    assert await results_of(build(text, VAR=contextvars.ContextVar("var"))) == [0, 1, 2]


@pytest.mark.parametrize("source", ["def row(page: int)", "async def row(page: int)"])
async def test_an_outer_collector_takes_a_source_and_an_item_that_fail_together(source):
    wait = "await asyncio.sleep(0)" if "async" in source else "pass"
    module = build(f"""
        from hamilton.htypes import Collect, Parallelizable
        def page() -> Parallelizable[int]: yield 0
        @execution(concurrency={3 if "async" in source else 2})
        {source} -> Parallelizable[int]:
            yield 0
            yield 1
            {wait}; {wait}
            raise OSError
        async def got(row: int) -> int:
            await asyncio.sleep(0)
            if row: raise OSError
            return row
        def rows(got: Collect[int]) -> int: return sum(got)
        def results(rows: Collect[int | OSError]) -> list: return rows
    """)
    assert [type(each) for each in await results_of(module)] == [OSError]


async def test_many_inner_fan_outs_share_one_slice_of_time():
    module = build("""
        from hamilton.htypes import Collect, Parallelizable
        def page() -> Parallelizable[int]: yield from range(40)
        async def fetched(page: int) -> int: return page
        def row(fetched: int) -> Parallelizable[int]: yield from range(20)
        def parsed(row: int) -> None: LOG.append(time.sleep(0.0002))
        def rows(parsed: Collect[None]) -> int: return len(parsed)
        def results(rows: Collect[int]) -> int: return sum(rows)
    """)
    call, most_in_a_turn = asyncio.ensure_future(results_of(module)), 0
    while not call.done():
        before = len(module.LOG)
        await asyncio.sleep(0)
        most_in_a_turn = max(most_in_a_turn, len(module.LOG) - before)
    # With a slice each, they would do over 400 rows in a turn. A slow machine only does fewer.
    assert (call.result(), most_in_a_turn < 200) == (800, True)


@pytest.mark.parametrize("fans_out", [True, False])
async def test_to_cancel_all_tasks_cancels_a_node_only_once(fans_out):
    kind = "Parallelizable[int]: yield from range(20)" if fans_out else "int: return 0"
    module = build(f"""
        from hamilton.htypes import Collect, Parallelizable
        def item() -> {kind}
        async def result(item: int) -> int:
            try:
                LOG.append(1)
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.001)
                LOG.pop()
        def results(result: {"Collect[int]" if fans_out else "int"}) -> None: ...
    """)
    before, call = asyncio.all_tasks(), asyncio.ensure_future(results_of(module))
    await until(lambda: len(module.LOG) == (20 if fans_out else 1))
    for task in asyncio.all_tasks() - before:
        task.cancel()
    await asyncio.wait([call])
    assert (call.cancelled(), module.LOG) == (True, [])


@pytest.mark.parametrize("policy", ["", "@execution(timeout=60)"])
@any_source
async def test_a_coroutine_that_a_source_yields_is_left_to_its_item(source, policy):
    module = build(f"""
        from hamilton.htypes import Collect, Parallelizable
        {policy}
        {source} call() -> Parallelizable[object]: yield asyncio.sleep(0, 7)
        async def answer(call: object) -> int: return await call
        def results(answer: Collect[int]) -> list: return answer
    """)
    assert await results_of(module) == [7]


def test_a_new_field_of_a_run_is_weighed_for_reuse():
    """Whoever adds one must say here why it cannot carry over from one item to the next."""
    reasons = {
        "the same for each": "program number listeners outer loop context context_contents heir "
        "slow_waits stays_open must_call phase computing _starts_after _jobs",
        "loaded afresh": "values item _segments_left _readers_left",
        "ends its reuse": "stopping doomed_by settings remarks _parts _retried _item_holdings",
        "set only with one of those": "settled error cancellation is_drill failures _is_hurried "
        "_is_at_last_work",
        "needs resources": "records releases",
        "only the plan's own run has it": "_finishing _are_all_cancelled",
        "empty between nodes": "_on_failure",
    }
    weighed = " ".join(reasons.values()).split()
    assert sorted(field.name for field in dataclasses.fields(Run)) == sorted(weighed)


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
    (job,) = [each for each in asyncio.all_tasks() - before if "job" in each.get_name()]
    job.cancel()
    with pytest.raises(BaseExceptionGroup) as caught:
        await call
    assert [type(error) for error in caught.value.exceptions] == [asyncio.CancelledError]
