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
from concurrent.futures import (
    Executor,
    Future,
    InvalidStateError,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from sdax_hamilton._frames import Frame, WorkerTraceback, frames_of
from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.call.executors import Submitted, timed
from sdax_hamilton._runtime.libraries import dask_

_Reply = tuple[bytes, float, tuple[str, list[Frame]] | None]
"""The result or exception, the seconds taken, and the traceback if it is an exception."""

_registry_lock = threading.RLock()


def submit(executor: Executor, node: Node, call: "partial[Any]") -> Submitted:
    """Send the call. Raises `TypeError`, naming the culprit, if it cannot be pickled."""
    try:
        payload = _dump(call)
    except Exception as error:
        raise TypeError(
            f"Node {node.name!r} cannot be sent to executor {node.policy.executor!r}: "
            f"{_unpicklable_part(node, call)} cannot be pickled ({error}). "
            'Pass plain data, or use executor="thread".'
        ) from None
    # Dask takes equal arguments for the same call, and would run it only once.
    call_id = uuid.uuid4().hex
    if dask_.is_dasks(executor):
        return dask_.submit(executor, f"{node.name}-{call_id}", _serve, payload, node.name, call_id)
    future = executor.submit(_serve, payload, node.name, call_id)
    if not isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor):
        return future, None  # Its `cancel()` may succeed although the call is running.
    if sys.version_info < (3, 12):
        # When a worker dies, Python 3.11's pool fails each pending call in turn. It crashes on
        # one that was cancelled, and the calls after that one would then wait for ever.
        vars(future)["set_exception"] = partial(_fail_unless_withdrawn, weakref.proxy(future))
    return future, future.cancel


def unpack(reply: _Reply) -> tuple[Any, float]:
    """The result and its seconds; raises what the call raised."""
    payload, took, trace = reply
    if trace is not None:
        raise cloudpickle.loads(payload) from WorkerTraceback(*trace)
    return cloudpickle.loads(payload), took


def _fail_unless_withdrawn(future: Future[_Reply], error: BaseException) -> None:
    with contextlib.suppress(InvalidStateError):
        Future.set_exception(future, error)


def _serve(payload: bytes, name: str, _call_id: str) -> _Reply:
    try:
        value, took = timed(cloudpickle.loads(payload))
    except BaseException as error:
        trace = f"\n{traceback.format_exc()}", frames_of(error)
        return _dump_exception(error), 0.0, trace
    try:
        return cloudpickle.dumps(value), took, None
    except Exception as error:
        raise TypeError(
            f"Node {name!r} returned a {type(value).__name__} that cannot be pickled ({error}). "
            'Return plain data, or use executor="thread".'
        ) from None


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


def _dump(value: object) -> bytes:
    payload = io.BytesIO()
    with _registry_lock, contextlib.ExitStack() as undo:
        _Pickler(payload, undo).dump(value)
    return payload.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends along the code of any module that was made in a cell, as no worker can import it."""

    def __init__(self, file: io.BytesIO, undo: contextlib.ExitStack) -> None:
        super().__init__(file)
        self._undo = undo

    def reducer_override(self, value: object) -> object:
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
