"""What crosses to another process: a function and its arguments, then a result or an exception.

All of it goes through cloudpickle, so that functions and classes defined in a cell can travel.
"""

import sys
import traceback
import uuid
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from functools import partial
from typing import Any

import cloudpickle

from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.executors import timed

_Reply = tuple[bytes, float, str | None]
"""The result or exception, the seconds taken, and the traceback if it is an exception."""


class WorkerTraceback(Exception):
    """The frames of an exception that was raised in another process, as text."""


def submit(executor: Executor, node: Node, call: "partial[Any]") -> Future[_Reply]:
    """Send the call. Raises `TypeError`, naming the culprit, if it cannot be pickled."""
    try:
        payload = _dump(call, call.func.__module__)
    except Exception as error:
        raise TypeError(
            f"Node {node.name!r} cannot be sent to executor {node.policy.executor!r}: "
            f"{_unpicklable_part(node, call)} cannot be pickled ({error}). "
            'Pass plain data, or use executor="thread".'
        ) from None
    # Dask takes equal arguments for the same call, and would run it only once.
    return executor.submit(_serve, payload, node.name, uuid.uuid4().hex)


def knows_what_started(executor: Executor) -> bool:
    """Whether a successful `cancel()` proves that a call is not running. Dask's does not."""
    return isinstance(executor, ProcessPoolExecutor)


def unpack(reply: _Reply) -> tuple[Any, float]:
    """The result and its seconds; raises what the call raised."""
    payload, took, frames = reply
    if frames is not None:
        raise cloudpickle.loads(payload) from WorkerTraceback(f"\n{frames}")
    return cloudpickle.loads(payload), took


def _serve(payload: bytes, name: str, _call_id: str) -> _Reply:
    try:
        value, took = timed(cloudpickle.loads(payload))
    except BaseException as error:
        return _dump_exception(error), 0.0, traceback.format_exc()
    try:
        return cloudpickle.dumps(value), took, None
    except Exception as error:
        raise TypeError(
            f"Node {name!r} returned a {type(value).__name__} that cannot be pickled ({error}). "
            'Return plain data, or use executor="thread".'
        ) from None


def _dump_exception(error: BaseException) -> bytes:
    try:
        payload: bytes = cloudpickle.dumps(error)
        cloudpickle.loads(payload)
    except Exception:
        payload = cloudpickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return payload


def _dump(value: object, module_name: str) -> bytes:
    # A module made in a cell cannot be imported by a worker, so its code has to go along.
    module = sys.modules.get(module_name)
    by_value = (
        module is not None
        and module.__spec__ is None
        and module_name not in cloudpickle.list_registry_pickle_by_value()
    )
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        payload: bytes = cloudpickle.dumps(value)
        return payload
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _unpicklable_part(node: Node, call: "partial[Any]") -> str:
    positional = zip((need.source for need in node.needs), call.args, strict=False)
    for name, value in (*positional, *call.keywords.items()):
        try:
            _dump(value, call.func.__module__)
        except Exception:
            return f"its argument {name!r}, a {type(value).__name__},"
    return "its function, or a global that it uses,"
