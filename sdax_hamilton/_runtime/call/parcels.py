"""A pickled value that keeps the memory of its arrays apart, so that it need not be copied."""

import mmap
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pickle import PickleBuffer, loads
from typing import IO, Any, SupportsIndex

import xxhash

from sdax_hamilton._runtime.call.spares import Spares

LARGE = 256 * 1024
"""Bytes. Below this, to send a value along with each call is as quick as anything else."""

_ALIGNMENT = 64

Spans = Sequence[tuple[int, int]]
"""Where each part of a parcel starts and ends in a file."""


class Parcel:
    """Until it is sealed, it shares memory with the value that it was made from."""

    is_taken = False
    """Whether a call has had its memory, and so may have changed it."""

    _spares: Sequence[Callable[[], Any]] = ()

    def __init__(self, parts: list[Any], digest: bytes | None = None) -> None:
        self._parts = parts
        """The pickle, and then each of its buffers."""
        self.digest = digest

    def __sizeof__(self) -> int:
        # Dask goes by this to place calls, and to spill to disk.
        return sum(view.nbytes for view in self._views())

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        form = PickleBuffer if int(protocol) >= 5 else bytes
        parts = [form(view) for view in self._views()]
        return type(self), (parts, self.digest), {"is_taken": self.is_taken}

    def is_large(self) -> bool:
        """Whether it is worth sending only once, or not at all."""
        return self.__sizeof__() >= LARGE

    def stamp(self) -> None:
        """Set `digest`, by which an equal parcel is known."""
        digests = b"".join(map(xxhash.xxh3_128_digest, self._views()))
        self.digest = xxhash.xxh3_128_digest(digests)

    def seal(self) -> None:
        """Copy the memory that anything else could still change, or see a change to."""
        self._parts[1:] = [p if _is_unshared(p) else _copy(p) for p in self._parts[1:]]

    def copy_out(self) -> Any:
        """A copy of the value."""
        return loads(self._parts[0], buffers=map(_copy, self._parts[1:]))

    def lend_out(self) -> Any:
        """As `copy_out`, for one of many calls. The memory of its arrays is used again."""
        self._spares = self._spares or [
            Spares(partial(_copy, part)).take if _size(part) >= LARGE else partial(_copy, part)
            for part in self._parts[1:]
        ]
        return loads(self._parts[0], buffers=[take() for take in self._spares])

    def take_out(self) -> Any:
        """The value, in the parcel's own memory. That is for its last reader."""
        self.is_taken = True
        pickled, *buffers = self._views()
        return loads(pickled, buffers=[_copy(each) if each.readonly else each for each in buffers])

    def empty(self) -> None:
        """Let go of the memory that was taken."""
        self._parts = []

    def write(self, file: IO[bytes]) -> Spans:
        """Write it for `read`."""
        spans = []
        for view in self._views():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            spans.append((file.tell(), file.tell() + view.nbytes))
            file.write(view)
        return spans

    def _views(self) -> list[memoryview]:
        return [PickleBuffer(part).raw() for part in self._parts]


class Staying(Parcel):
    """A result that stays on its worker. Dask tells the caller a result's class, and no more."""


def read(path: str, spans: Spans) -> Any:
    """A copy of the value in the file. The system copies only the pages that get changed."""
    with open(path, "rb") as file:
        pages = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return Parcel([pages[start:end] for start, end in spans]).take_out()


def _size(buffer: Any) -> int:
    return PickleBuffer(buffer).raw().nbytes


def _copy(buffer: Any) -> Any:
    view = PickleBuffer(buffer).raw()
    # NumPy asks the system for large pages, which are several times quicker to fill.
    numpy = sys.modules.get("numpy")
    return numpy.array(view) if numpy and view.nbytes >= LARGE else bytearray(view)


def _is_unshared(buffer: PickleBuffer) -> bool:
    """Whether this buffer is the only way to its memory.

    A node may return a global array, or a view of one. So each object between the buffer and the
    memory must have no reference but that from the one before it.
    """
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    chain: list[Any] = [memoryview(buffer).obj]
    while type(chain[-1]) is memoryview or (
        type(chain[-1]) is array and chain[-1].base is not None
    ):
        chain.append(chain[-1].obj if type(chain[-1]) is memoryview else chain[-1].base)
    if not (type(chain[-1]) is bytearray or (type(chain[-1]) is array and chain[-1].flags.owndata)):
        return False
    # A new object shows how many references the counting itself takes in this Python.
    chain.append(object())
    *counts, unreferenced = map(sys.getrefcount, chain)
    return all(count == unreferenced + 1 for count in counts)
