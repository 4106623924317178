"""Tells quickly that objects are still as they were, so that they need not be read again.

A checksum covers all that a digest does, but pickle walks the objects, which is many times quicker.
The price is that it also covers addresses, and which of two equal objects is where. So an equal
checksum proves that nothing has changed, a different one proves nothing, and none is ever stored.
"""

import pickle
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

from xxhash import xxh3_128

from sdax_hamilton._fingerprint.kinds import Kinds


def checksum(objects: object, kinds: Kinds, held: Iterable[object]) -> bytes | None:
    """`held` are those that count by identity. `None` if there is no telling."""
    hasher = xxh3_128()
    pickler = _Pickler(SimpleNamespace(write=hasher.update), 5)
    pickler.kinds, pickler.held = kinds, set(map(id, held))
    try:
        pickler.dump(objects)
    except Exception:  # Something in it cannot be read, or it is nested too deep for pickle.
        return None
    return hasher.digest()


class _Pickler(pickle.Pickler):
    """Writes the built-in containers itself, and asks about the rest. It is never unpickled."""

    kinds: Kinds
    held: set[int]

    def reducer_override(self, value: Any) -> Any:
        if value is id:
            return NotImplemented
        kind = type(value)
        state: object
        if id(value) in self.held or issubclass(kind, type | ModuleType):
            state = id(value)
        elif self.kinds.is_all_attributes(kind):
            state = id(kind), object.__getstate__(value)
        else:
            contents = self.kinds.describe(value, set())
            state = id(value) if contents is None else (contents.kind, contents.items)
        # Any callable would do. Pickle notes an object before it writes the state, so cycles end.
        return id, (), state
