"""A result as bytes, and back. Large arrays are written and read without a copy.

Pickle finds a class by the name of its module. But a function is the same to the cache whether it
is in a cell, a script or a module, so its classes must be found wherever it now lives. The user's
classes and functions are therefore pickled as numbers, which the entry's conditions resolve.
"""

import pickle
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

from sdax_hamilton._store.files import Bytes, Part

_LEAST_OUT_OF_BAND = 1 << 15

_definitions = ContextVar[Sequence[object]]("sdax_hamilton.definitions")


class Pickled(pickle.Pickler):
    """One pickled value, and what was met in it. Making one raises whatever pickling does."""

    def __init__(self, value: object, can_be_found: Callable[[Any], bool]) -> None:
        stream: list[Bytes] = []
        self.parts: list[Part] = [stream]
        self.definitions: list[Any] = []
        self.paths: list[Path] = []
        self._can_be_found = can_be_found
        parts = self.parts

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_OUT_OF_BAND:
                return True
            parts.append([buffer.raw()])
            return False

        super().__init__(SimpleNamespace(write=stream.append), 5, buffer_callback=is_in_band)
        self.dump(value)
        self.size = sum(map(len, chain.from_iterable(parts)))
        """In bytes."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is object:
            raise pickle.PicklingError("a copy of a bare object() would be another sentinel")
        if isinstance(value, Path):
            self.paths.append(value)
        elif isinstance(value, type | FunctionType) and self._can_be_found(value):
            self.definitions.append(value)
            return definition, (len(self.definitions) - 1,)
        return NotImplemented


def unpickle(parts: Sequence[Bytes], definitions: Sequence[object]) -> Any:
    """The value. Raises whatever unpickling does."""
    token = _definitions.set(definitions)
    try:
        return pickle.loads(parts[0], buffers=parts[1:])
    finally:
        _definitions.reset(token)


def definition(number: int) -> object:
    """Stored pickles call this by its name and its module's, so it can never be moved."""
    return _definitions.get()[number]
