"""Spans, as OpenTelemetry's SDK records them."""

import asyncio
import gc
import logging
import sqlite3
import weakref

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from sdax_hamilton import Driver
from sdax_hamilton.otel import Tracing
from tests.flows import build
from tests.services.helpers import only_failure, until

FLOW = """
from hamilton.htypes import Collect, Parallelizable

def _span(name):
    tracer.start_span(name).end()

@execution(executor=EXECUTOR)
def db() -> str:
    _span("connect")
    return "hunter2"

@shutdown(of=db, retries=1, initial_delay=0)
def close_db(acquired: Acquisition[str]) -> None:
    _span("disconnect")
    if LOG:
        raise LOG.pop()

@execution(retries=1, initial_delay=0, executor=EXECUTOR)
def query(db: str, errors: list) -> int:
    _span("select")
    if errors:
        raise errors.pop(0)
    return 1

async def endless(db: str) -> None:
    _span("waiting")
    await asyncio.Event().wait()

@contextlib.asynccontextmanager
async def session() -> AsyncIterator[None]:
    with tracer.start_as_current_span("session"):
        yield

def item() -> Parallelizable[int]:
    yield from range(3)

@contextlib.contextmanager
def lease(item: int) -> Iterator[int]:
    yield item

async def used(lease: int) -> int:
    await asyncio.sleep(0)
    _span(f"use {lease}")
    return lease

def total(used: Collect[int]) -> int:
    return sum(used)
"""


class Recorder(SpanProcessor):
    def __init__(self):
        self.started, self.ended = [], []
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self)
        self.tracer, self.tracing = provider.get_tracer("test"), Tracing(provider)

    def on_start(self, span, parent_context=None):
        self.started.append(weakref.ref(span))

    def on_end(self, span):
        self.ended.append(span)

    def plan(self, output, executor=None):
        self.flow = build(FLOW, tracer=self.tracer, EXECUTOR=executor)
        return Driver(self.flow, observers=[self.tracing]).prepare([output])

    def named(self, name):
        return [span for span in self.ended if span.name == name]

    def parent(self, span):
        return next(each for each in self.ended if each.context == span.parent)

    def path(self, span):
        return f"{self.path(self.parent(span))} > {span.name}" if span.parent else span.name


@pytest.fixture
def spans(caplog):
    recorder = Recorder()
    yield recorder
    assert len(recorder.ended) == len(recorder.started)
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


def ours(span, name):
    return span.attributes.get(f"sdax_hamilton.{name}")


@pytest.mark.parametrize("executor", [None, "thread"])
async def test_spans_nest_under_the_callers_with_a_nodes_own_beneath(spans, executor):
    with spans.tracer.start_as_current_span("request") as request:
        async with spans.plan("query", executor).open(inputs={"errors": []}):
            assert trace.get_current_span() is request
    assert [spans.path(span) for span in spans.ended] == [
        "request > run > attempt db > connect",
        "request > run > attempt db",
        "request > run > attempt query > select",
        "request > run > attempt query",
        "request > run > hold db",
        "request > run > release db > disconnect",
        "request > run > release db",
        "request > run",
        "request",
    ]
    assert {span.status.status_code for span in spans.ended} == {trace.StatusCode.UNSET}
    assert not any("hunter2" in span.to_json() for span in spans.ended)


async def test_each_attempt_has_its_outcome_and_error(spans):
    plan = spans.plan("query")
    spans.flow.LOG.append(ConnectionError())
    await only_failure(plan.execute(inputs={"errors": [ConnectionError(), KeyError("gone")]}))

    def summary(name):
        return [
            (ours(span, "attempt"), ours(span, "outcome"), span.attributes.get("error.type"))
            for span in spans.named(name)
        ]

    assert summary("attempt query") == [
        (1, "retrying", "ConnectionError"),
        (2, "failed", "KeyError"),
    ]
    assert summary("release db") == [(1, "retrying", "ConnectionError"), (2, "succeeded", None)]
    assert summary("run") == [(None, "failed", "KeyError")]
    assert ours(spans.named("release db")[0], "reason") == "KeyError"
    (run,) = spans.named("run")
    assert not run.status.is_ok
    assert "gone" in run.events[0].attributes["exception.message"]


async def test_a_cancellation_is_no_error(spans):
    run = asyncio.create_task(spans.plan("endless").execute())
    await until(lambda: spans.named("waiting"))
    run.cancel()
    await asyncio.wait([run])
    for span in spans.named("attempt endless") + spans.named("run"):
        assert ours(span, "outcome") == "cancelled"
    assert all(span.status.is_ok for span in spans.ended)


async def test_a_span_may_stay_open_across_a_yield_and_a_scope_across_tasks(spans):
    scope = await spans.plan("session").open()
    assert [span.name for span in spans.ended] == ["attempt session"]
    await asyncio.create_task(scope.aclose())
    assert spans.path(spans.named("session")[0]) == "run > attempt session > session"
    assert len(spans.named("run")) == 1


async def test_overlapping_runs_and_items_keep_their_own_spans(spans):
    plan = spans.plan("total")
    await asyncio.gather(*(plan.execute() for _ in range(4)))
    for number in range(3):
        parents = [spans.parent(span) for span in spans.named(f"use {number}")]
        assert [(span.name, ours(span, "item")) for span in parents] == [
            ("attempt used", (number,))
        ] * 4
        assert len({span.context.trace_id for span in parents}) == 4
    assert len(spans.named("hold lease")) == 12


async def test_nothing_is_kept_after_a_run(spans):
    plan = spans.plan("query")
    await plan.execute(inputs={"errors": []})
    await only_failure(plan.execute(inputs={"errors": [KeyError()]}))
    await asyncio.sleep(0)
    gc.collect()
    assert spans.started
    assert [span() for span in spans.started if span()] == []


async def test_an_error_has_its_qualified_type_and_its_message(spans):
    def query() -> int:
        raise sqlite3.OperationalError("locked")

    with pytest.raises(ExceptionGroup):
        await Driver(query, observers=[spans.tracing]).execute(["query"])

    (span,) = spans.named("attempt query")
    assert span.attributes["error.type"] == "sqlite3.OperationalError"
    assert span.status.description == "locked"
