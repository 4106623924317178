"""What crosses to another process: a function and its arguments, then a result or an exception.

All of it goes through cloudpickle, so that functions and classes defined in a cell can travel.
"""

import contextlib
import io
import marshal
import sys
import threading
import traceback
import uuid
import weakref
from collections.abc import Sequence
from concurrent.futures import (
    Executor,
    Future,
    InvalidStateError,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextvars import ContextVar
from functools import partial
from pickle import PickleBuffer
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import cloudpickle

from sdax_hamilton._frames import Frame, WorkerTraceback, frames_of
from sdax_hamilton._graph.iterators import is_iterator_class
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.call.executors import Stay, Submitted, timed
from sdax_hamilton._runtime.call.parcels import Parcel, Staying
from sdax_hamilton._runtime.call.tickets import DaskTicket
from sdax_hamilton._runtime.libraries import dask_
from sdax_hamilton._types import compile_check

_Reply = tuple[Parcel | bytes, float, tuple[str, list[Frame]] | None]
"""The result or exception, the seconds taken, and the traceback if it is an exception."""

_registry_lock = threading.RLock()
_delivered: ContextVar[Sequence[Parcel]] = ContextVar("sdax_hamilton.delivered")
"""On a worker, the parcels for the tickets of the call that is being unpickled."""


def submit(executor: Executor, node: Node, call: "partial[Any]", stay: Stay | None) -> Submitted:
    """Send the call. Raises `TypeError`, naming the culprit, if it cannot be pickled."""
    tickets: list[DaskTicket] = []
    try:
        payload = _dump(call, tickets)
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


def pack(value: object) -> Parcel:
    """An argument as a parcel, not yet sealed."""
    buffers: list[PickleBuffer] = []
    return Parcel([_dump(value, buffers=buffers), *buffers])


def _submit_to_dask(
    executor: Executor, node: Node, payload: bytes, tickets: list[DaskTicket], stay: Stay | None
) -> Submitted:
    terms = None
    with contextlib.suppress(Exception):  # If its annotations cannot travel, the result does.
        terms = _dump(stay) if stay else None
    has_one_reader = stay is not None and stay.has_one_reader

    async def reply_of(future: Any) -> _Reply | DaskTicket:
        if future.type is not Staying:
            return cast(_Reply, await dask_.result(future))
        digest = None if has_one_reader else await dask_.attribute(future, "digest")
        return DaskTicket(dask_.another(future), node.label, digest, has_one_reader)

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
        value, took = timed(_load_call(payload, parcels))
    except BaseException as error:
        trace = f"\n{traceback.format_exc()}", frames_of(error)
        return _dump_exception(error), 0.0, trace
    parts: list[Any] = []
    try:
        parts.insert(0, cloudpickle.dumps(value, 5, parts.append))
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


def _load_call(payload: bytes, parcels: Sequence[Parcel]) -> Any:
    token = _delivered.set(parcels)
    try:
        return cloudpickle.loads(payload)
    finally:
        _delivered.reset(token)


def _redeem(position: int, label: str, digest: bytes | None, has_one_reader: bool) -> Any:
    """A ticket unpickles as this call. When a worker is lost, Dask makes its values again."""
    parcel = _delivered.get()[position]
    if not isinstance(parcel, Parcel) or parcel.is_taken or digest not in (None, parcel.digest):
        raise RuntimeError(
            f"The value of {label!r} was lost with a Dask worker, and could not be made again as "
            "it was. Run again; or list it among the outputs, which keeps it in this process."
        )
    return parcel.take_out() if has_one_reader else parcel.copy_out()


def _terms_met(terms: bytes, value: object, took: float) -> Stay | None:
    """A result that misses them goes to the caller, whose own checks then say what is wrong."""
    with contextlib.suppress(Exception):
        stay: Stay = cloudpickle.loads(terms)
        is_in_time = stay.timeout is None or took <= stay.timeout
        fits = all(compile_check(hint).fits(value) for hint in stay.hints)
        if is_in_time and fits and not is_iterator_class(type(value)):
            return stay
    return None


def _dump_exception(error: BaseException) -> bytes:
    # Pickling calls the class with `args`, which many constructors do not take.
    for form in (error, _Rebuilt(error)):
        with contextlib.suppress(Exception):
            payload: bytes = cloudpickle.dumps(form)
            if str(cloudpickle.loads(payload)) == str(error):
                return payload
    return _dump(RuntimeError(f"{type(error).__name__}: {error}"))


class _Rebuilt:
    """Unpickles as a copy of the exception, made without its constructor."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self._error)
        return _uninitialised, (kind, self._error.args), vars(self._error)


def _uninitialised(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error


def _dump(
    value: object,
    tickets: list[DaskTicket] | None = None,
    buffers: list[PickleBuffer] | None = None,
) -> bytes:
    """The tickets that it meets are added to `tickets`; and memory to `buffers`, if given."""
    payload = io.BytesIO()
    with _registry_lock, contextlib.ExitStack() as undo:
        _Pickler(payload, undo, [] if tickets is None else tickets, buffers).dump(value)
    return payload.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends along the code of any module that was made in a cell, as no worker can import it."""

    def __init__(
        self,
        file: io.BytesIO,
        undo: contextlib.ExitStack,
        tickets: list[DaskTicket],
        buffers: list[PickleBuffer] | None,
    ) -> None:
        super().__init__(file, 5, None if buffers is None else buffers.append)
        self._tickets = tickets
        self._undo = undo

    def reducer_override(self, value: object) -> object:
        if type(value) is DaskTicket:
            self._tickets.append(value)
            return _redeem, (
                len(self._tickets) - 1,
                value.label,
                value.digest,
                value.has_one_reader,
            )
        if isinstance(value, CodeType):
            # cloudpickle would drop the file name, by which a failure's lines are found.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType | type):
            self._send_along(sys.modules.get(value.__module__))
        elif isinstance(value, ModuleType):
            self._send_along(sys.modules.get(value.__name__))
        return super().reducer_override(value)

    def _send_along(self, module: ModuleType | None) -> None:
        # A module made in a cell has no spec. Nor has a C extension's submodule, hence the dot.
        if module is None or module.__spec__ is not None or "." in module.__name__:
            return
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._undo.callback(cloudpickle.unregister_pickle_by_value, module)


def _unpicklable_part(node: Node, call: "partial[Any]") -> str:
    positional = zip((need.source for need in node.needs), call.args, strict=False)
    for name, value in (*positional, *call.keywords.items()):
        try:
            _dump(value)
        except Exception:
            return f"its argument {name!r}, a {type(value).__name__},"
    return "its function, or a global that it uses,"
