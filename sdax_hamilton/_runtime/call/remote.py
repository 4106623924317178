"""A call in another process: how it is submitted, served there, and answered."""

import contextlib
import sys
import traceback
import uuid
import weakref
from concurrent.futures import (
    Executor,
    Future,
    InvalidStateError,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial
from typing import Any, cast

import cloudpickle

from sdax_hamilton._frames import Frame, WorkerTraceback, frames_of
from sdax_hamilton._graph.iterators import is_iterator_class
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.call.executors import Stay, Submitted, timed
from sdax_hamilton._runtime.call.parcels import Parcel, Staying
from sdax_hamilton._runtime.call.pickling import dump, dump_exception, dump_reply, load_call
from sdax_hamilton._runtime.call.tickets import DaskTicket
from sdax_hamilton._runtime.libraries import dask_
from sdax_hamilton._types import compile_check

_Reply = tuple[Parcel | bytes, float, tuple[str, list[Frame]] | None]
"""The result or exception, the seconds taken, and the traceback if it is an exception."""


def submit(executor: Executor, node: Node, call: "partial[Any]", stay: Stay | None) -> Submitted:
    """Send the call. Raises `TypeError`, naming the culprit, if it cannot be pickled."""
    tickets: list[DaskTicket] = []
    try:
        payload = dump(call, tickets)
    except Exception as error:
        raise TypeError(
            f"Node {node.name!r} cannot be sent to executor {node.policy.executor!r}: "
            f"{_unpicklable_part(node, call)} cannot be pickled ({error}). "
            'Pass plain data, or use executor="thread".'
        ) from None
    if dask_.is_dasks(executor):
        return _submit_to_dask(executor, node, payload, tickets, stay)
    future = executor.submit(_serve, payload, node.name, uuid.uuid4().hex)
    if not isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor):
        return future, None  # Its `cancel()` may succeed although the call is running.
    if sys.version_info < (3, 12):
        # When a worker dies, Python 3.11's pool fails each pending call in turn. It crashes on
        # one that was cancelled, and the calls after that one would then wait for ever.
        vars(future)["set_exception"] = partial(_fail_unless_withdrawn, weakref.proxy(future))
    return future, future.cancel


def unpack(reply: _Reply | DaskTicket) -> tuple[Any, float]:
    """The result and its seconds; raises what the call raised."""
    if isinstance(reply, DaskTicket):
        return reply, 0.0  # Its worker has seen that it was in time.
    payload, took, trace = reply
    if trace is not None:
        raise cloudpickle.loads(payload) from WorkerTraceback(*trace)
    return cast(Parcel, payload).take_out(), took


def _submit_to_dask(
    executor: Executor, node: Node, payload: bytes, tickets: list[DaskTicket], stay: Stay | None
) -> Submitted:
    terms = None
    with contextlib.suppress(Exception):  # If its annotations cannot travel, the result does.
        terms = dump(stay) if stay else None
    has_one_reader = stay is not None and stay.has_one_reader

    async def reply_of(future: Any) -> _Reply | DaskTicket:
        if future.type is not Staying:
            return cast(_Reply, await dask_.result(future))
        digest = None if has_one_reader else await dask_.attribute(future, "digest")
        return DaskTicket(
            dask_.another(future), node.label, digest, "one" if has_one_reader else "several"
        )

    arguments = payload, node.name, "", terms, *(ticket.future for ticket in tickets)
    return dask_.submit(executor, node.name, _serve, arguments, reply_of)


def _fail_unless_withdrawn(future: Future[_Reply], error: BaseException) -> None:
    with contextlib.suppress(InvalidStateError):
        Future.set_exception(future, error)


def _serve(
    payload: bytes, name: str, _call_id: str, terms: bytes | None = None, *parcels: Parcel
) -> _Reply | Staying:
    """`_call_id` is for an executor that takes equal arguments for the same call."""
    try:
        value, took = timed(load_call(payload, parcels))
    except BaseException as error:
        trace = f"\n{traceback.format_exc()}", frames_of(error)
        return dump_exception(error), 0.0, trace
    parts: list[Any] = []
    try:
        parts.insert(0, dump_reply(value, parts))
    except Exception as error:
        raise TypeError(
            f"Node {name!r} returned a {type(value).__name__} that cannot be pickled ({error}). "
            'Return plain data, or use executor="thread".'
        ) from None
    result = Parcel(parts)
    stay = _terms_met(terms, value, took) if terms and result.is_large() else None
    del value  # Sealing copies whatever is still referred to.
    if stay is None:
        result.seal()
        return result, took, None
    # The call cannot fail any more, so nobody will ask what its inputs were.
    for parcel in parcels:
        if parcel.is_taken:
            parcel.empty()
    result = Staying(parts)
    result.seal()
    if not stay.has_one_reader:
        result.stamp()
    return result


def _terms_met(terms: bytes, value: object, took: float) -> Stay | None:
    """A result that misses them goes to the caller, whose own checks then say what is wrong."""
    with contextlib.suppress(Exception):
        stay: Stay = cloudpickle.loads(terms)
        is_in_time = stay.timeout is None or took <= stay.timeout
        fits = all(compile_check(hint).fits(value) for hint in stay.hints)
        if is_in_time and fits and not is_iterator_class(type(value)):
            return stay
    return None


def _unpicklable_part(node: Node, call: "partial[Any]") -> str:
    positional = zip((need.source for need in node.needs), call.args, strict=False)
    for name, value in (*positional, *call.keywords.items()):
        try:
            dump(value)
        except Exception:
            return f"its argument {name!r}, a {type(value).__name__},"
    return "its function, or a global that it uses,"
