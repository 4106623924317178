"""What crosses to another process: a function and its arguments, then a result or an exception.

All of it goes through cloudpickle, so that functions and classes defined in a cell can travel.
"""

import contextlib
import io
import marshal
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pickle import PickleBuffer
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from sdax_hamilton._runtime.call.parcels import Parcel
from sdax_hamilton._runtime.call.tickets import DaskTicket, Readers

_registry_lock = threading.RLock()
_senders: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
"""The process that has sent each class to a worker. A forked worker inherits this."""
_delivered: ContextVar[Sequence[Parcel]] = ContextVar("sdax_hamilton.delivered")
"""On a worker, the parcels for the tickets of the call that is being unpickled."""


def pack(value: object) -> Parcel:
    """An argument as a parcel, not yet sealed."""
    buffers: list[PickleBuffer] = []
    return Parcel([dump(value, buffers=buffers), *buffers])


def load_call(payload: bytes, parcels: Sequence[Parcel]) -> Any:
    token = _delivered.set(parcels)
    try:
        return cloudpickle.loads(payload)
    finally:
        _delivered.reset(token)


def _redeem(position: int, label: str, digest: bytes | None, readers: Readers) -> Any:
    """A ticket unpickles as this call. When a worker is lost, Dask makes its values again."""
    parcel = _delivered.get()[position]
    if not isinstance(parcel, Parcel) or parcel.is_taken or digest not in (None, parcel.digest):
        raise RuntimeError(
            f"The value of {label!r} was lost with a Dask worker, and could not be made again as "
            "it was. Run again; or list it among the outputs, which keeps it in this process."
        )
    if readers == "one":
        return parcel.take_out()
    return parcel.lend_out() if readers == "items" else parcel.copy_out()


def dump_exception(error: BaseException) -> bytes:
    # Pickling calls the class with `args`, which many constructors do not take.
    for form in (error, _Rebuilt(error)):
        with contextlib.suppress(Exception):
            payload = dump_reply(form)
            if str(cloudpickle.loads(payload)) == str(error):
                return payload
    return dump_reply(RuntimeError(f"{type(error).__name__}: {error}"))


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


def dump(
    value: object,
    tickets: list[DaskTicket] | None = None,
    buffers: list[PickleBuffer] | None = None,
) -> bytes:
    """The tickets that it meets are added to `tickets`; and memory to `buffers`, if given."""
    payload = io.BytesIO()
    with _registry_lock, contextlib.ExitStack() as undo:
        _Pickler(payload, undo, [] if tickets is None else tickets, buffers).dump(value)
    return payload.getvalue()


def dump_reply(value: object, buffers: list[PickleBuffer] | None = None) -> bytes:
    """As `dump`, for what a worker sends."""
    payload = io.BytesIO()
    _ReplyPickler(payload, 5, None if buffers is None else buffers.append).dump(value)
    return payload.getvalue()


class _ReplyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves a class as it is when that comes back to the process that sent it.

    cloudpickle would replace its methods with copies, whose globals no longer follow the user's.
    """

    def reducer_override(self, value: object) -> object:
        match reduced := super().reducer_override(value):
            case (make, arguments, state, None, None, fill_in) if isinstance(value, type):
                return make, arguments, (fill_in, state), None, None, _fill_in_unless_sent
        return reduced


def _fill_in_unless_sent(cls: type, how: tuple[Callable[[type, Any], object], Any]) -> None:
    fill_in, state = how
    if _senders.get(cls) != os.getpid():
        fill_in(cls, state)


class _Pickler(_ReplyPickler):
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
            return _redeem, (len(self._tickets) - 1, value.label, value.digest, value.readers)
        if isinstance(value, CodeType):
            # cloudpickle would drop the file name, by which a failure's lines are found.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, type):
            _senders[value] = os.getpid()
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
