"""Events, and the log."""

import asyncio
import logging

import pytest

from sdax_hamilton import Driver, events
from tests.flows import build
from tests.services.helpers import only_failure, until

FLOW = """
from hamilton.htypes import Collect, Parallelizable

def db(password: str) -> str:
    return password

@shutdown(of=db, retries=1, initial_delay=0)
def close_db(acquired: Acquisition[str]) -> None:
    if "close" not in LOG:
        LOG.append("close")
        raise ConnectionError("busy")

@execution(retries=2, initial_delay=0, concurrency=1)
def query(db: str) -> int:
    if "query" not in LOG:
        LOG.append("query")
        raise ConnectionError("reset")
    return 1

def broken(db: str) -> int:
    raise KeyError("missing")

async def endless() -> None:
    await asyncio.Event().wait()

def item() -> Parallelizable[int]:
    yield from range(2)

def total(item: Collect[int]) -> int:
    return sum(item)
"""
INPUTS = {"password": "hunter2"}


def observed(output, *others):
    seen = []
    return Driver(build(FLOW), observers=[*others, seen.append]).prepare([output]), seen


def outline(event):
    parts = [getattr(event, field, None) for field in ("node", "attempt", "outcome")]
    return " ".join(str(part) for part in (type(event).__name__, *parts) if part)


async def test_every_attempt_acquisition_and_release_is_reported_without_values():
    plan, seen = observed("query")
    async with plan.open(inputs=INPUTS):
        pass
    assert [outline(event) for event in seen] == [
        "RunStarted",
        "AttemptStarted db 1",
        "AttemptEnded db 1 succeeded",
        "Acquired db",
        "AttemptQueued query",
        "AttemptStarted query 1",
        "AttemptEnded query 1 retrying",
        "AttemptQueued query",
        "AttemptStarted query 2",
        "AttemptEnded query 2 succeeded",
        "RunOpened",
        "RunStopping",
        "ReleaseStarted db 1",
        "ReleaseEnded db 1 retrying",
        "ReleaseStarted db 2",
        "ReleaseEnded db 2 succeeded",
        "RunEnded",
    ]
    assert (seen[3].value_type, seen[3].is_valid, seen[-1].error) == (str, True, None)
    assert [event.time for event in seen] == sorted(event.time for event in seen)
    assert "hunter2" not in repr(seen)


async def test_a_failure_reaches_the_attempt_the_release_and_the_end():
    plan, seen = observed("broken")
    failure = await only_failure(plan.execute(inputs=INPUTS))
    by_outline = {outline(event): event for event in seen}
    assert by_outline["AttemptEnded broken 1 failed"].error is failure
    assert by_outline["ReleaseStarted db 1"].reason is failure
    assert by_outline["RunEnded"].error is failure


async def test_a_cancelled_attempt_says_so():
    plan, seen = observed("endless")
    run = asyncio.create_task(plan.execute())
    await until(lambda: len(seen) == 2)
    run.cancel()
    await asyncio.wait([run])
    assert outline(seen[-2]) == "AttemptEnded endless 1 cancelled"
    assert isinstance(seen[-1].error, asyncio.CancelledError)


async def test_runs_and_items_can_be_told_apart():
    plan, seen = observed("total")
    await asyncio.gather(plan.execute(), plan.execute())
    for kind in (events.ItemStarted, events.ItemEnded):
        places = [(event.run, event.item) for event in seen if isinstance(event, kind)]
        assert len(set(places)) == len(places) == 4
        assert {item for _, item in places} == {(0,), (1,)}


@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError, GeneratorExit])
async def test_a_failing_observer_is_logged_and_changes_nothing(caplog, error):
    def broken(event):
        raise error

    plan, seen = observed("query", broken)
    assert await plan.execute(inputs=INPUTS) == {"query": 1}
    assert outline(seen[-1]) == "RunEnded"
    logged = next(record for record in caplog.records if record.levelno == logging.ERROR)
    assert "broken" in logged.message and logged.exc_info[0] is error


async def test_retries_are_logged(caplog):
    await Driver(build(FLOW)).prepare(["query"]).execute(inputs=INPUTS)
    assert {(r.name, r.levelname) for r in caplog.records} == {("sdax_hamilton.retries", "WARNING")}
    assert caplog.messages == [
        "Retrying node 'query': attempt 1 of 3 raised ConnectionError: reset",
        "Retrying the shutdown of 'db': attempt 1 of 2 raised ConnectionError: busy",
    ]


async def never_awaited(event):
    pass


@pytest.mark.parametrize("observers", [print, [never_awaited], ["print"]])
def test_what_is_no_observer_is_refused(observers):
    with pytest.raises(TypeError, match="observer"):
        Driver(build(FLOW), observers=observers)
