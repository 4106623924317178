"""OpenTelemetry spans for runs. Needs the `otel` extra."""

import asyncio
from collections.abc import Mapping
from contextvars import Token
from dataclasses import dataclass, field

from opentelemetry import context, trace

from sdax_hamilton import events
from sdax_hamilton._plain_text import message_of

__all__ = ["Tracing"]

_Attributes = Mapping[str, str | int | tuple[str, ...] | tuple[int, ...]]


class Tracing:
    """An observer that makes a span of each run, attempt, hold and release.

    Pass it as `Driver(..., observers=[Tracing()])`. A run's span goes under the caller's, and the
    spans that a node or shutdown starts go under its attempt or release.

    Args:
        tracer_provider: Where the spans go. The default is OpenTelemetry's global provider.
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("sdax_hamilton", tracer_provider=tracer_provider)
        self._runs: dict[int, _RunSpans] = {}

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RunStarted(outputs=outputs):
                span = self._tracer.start_span("run", attributes=_prefixed({"outputs": outputs}))
                self._runs[event.run] = _RunSpans(self._tracer, span)
            case events.RunEnded(error=error):
                spans = self._runs.pop(event.run)
                for hold in spans.holds.values():  # A workspace's own run holds these from now on.
                    hold.end()
                _end(spans.root, _outcome_of(error), error)
            case events.AttemptStarted():
                self._runs[event.run].enter("attempt", event, {"attempt": event.attempt})
            case events.AttemptEnded() | events.ReleaseEnded():
                self._runs[event.run].leave(event)
            case events.Acquired():
                self._runs[event.run].hold(event)
            case events.ReleaseStarted():
                details = {} if event.reason is None else {"reason": type(event.reason).__name__}
                self._runs[event.run].end_hold(event)
                self._runs[event.run].enter("release", event, {"attempt": event.attempt, **details})


_Place = tuple[str, tuple[int, ...]]
"""A node, and the item that it works on."""


@dataclass(slots=True)
class _RunSpans:
    """The spans of one run that have not ended."""

    tracer: trace.Tracer
    root: trace.Span
    calls: dict[_Place, tuple[trace.Span, Token[context.Context]]] = field(default_factory=dict)
    holds: dict[_Place, trace.Span] = field(default_factory=dict)

    def enter(self, kind: str, event: events.NodeEvent, attributes: _Attributes) -> None:
        """Start a span, and make it the current one for the call that follows."""
        span = self._start(kind, event, attributes)
        self.calls[event.node, event.item] = span, context.attach(trace.set_span_in_context(span))

    def leave(self, event: events.AttemptEnded | events.ReleaseEnded) -> None:
        span, token = self.calls.pop((event.node, event.item))
        context.detach(token)
        _end(span, event.outcome, event.error)

    def hold(self, event: events.Acquired) -> None:
        self.holds[event.node, event.item] = self._start("hold", event, {"valid": event.is_valid})

    def end_hold(self, event: events.ReleaseStarted) -> None:
        if event.attempt == 1:
            self.holds.pop((event.node, event.item)).end()

    def _start(self, kind: str, event: events.NodeEvent, attributes: _Attributes) -> trace.Span:
        item = {"item": event.item} if event.item else {}
        return self.tracer.start_span(
            f"{kind} {event.node}",
            trace.set_span_in_context(self.root),
            attributes=_prefixed({"node": event.node, **item, **attributes}),
        )


def _prefixed(attributes: _Attributes) -> _Attributes:
    return {f"sdax_hamilton.{name}": value for name, value in attributes.items()}


def _outcome_of(error: BaseException | None) -> events.Outcome:
    if error is None:
        return "succeeded"
    return "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"


def _qualified_name(kind: type) -> str:
    """As OpenTelemetry's own `exception.type` has it."""
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _end(span: trace.Span, outcome: events.Outcome, error: BaseException | None) -> None:
    span.set_attributes(_prefixed({"outcome": outcome}))
    try:
        if error is not None and outcome != "cancelled":
            span.set_attribute("error.type", _qualified_name(type(error)))
            span.set_status(trace.StatusCode.ERROR, message_of(error))
            span.record_exception(error)
    finally:
        span.end()
