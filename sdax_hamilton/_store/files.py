"""Values that are too large for the index, each in a file of its own."""

import mmap
import os
import struct
import time
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_128

from sdax_hamilton._store.records import Damaged

Bytes = bytes | bytearray | memoryview
Part = Sequence[Bytes]
"""Pieces that are written one after another, and are read back as one buffer."""

_NAME_SIZE = 16
_ALIGNMENT = 64
"""Arrays are used where they were read, and vector instructions want them aligned."""
_CHUNK = 1 << 19
"""Little enough to be still in the processor's cache when it is checksummed."""
_ABANDONED_AFTER = 3600
"""Seconds after which a file that no entry names cannot be one that is still being stored."""


class Files:
    """A file is found and checked by its *ticket*: its random name, then its checksum."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "values"
        self._unfinished = self.folder / "unfinished"

    def write(self, parts: Sequence[Part]) -> tuple[bytes, int]:
        """Write a new file, and return its ticket and its size."""
        name, checksum = os.urandom(_NAME_SIZE), xxh3_128()
        path, draft = self._path(name), self._unfinished / name.hex()
        for folder in (self.folder, self._unfinished, path.parent):
            folder.mkdir(0o700, exist_ok=True)
        try:
            with open(draft, "xb", opener=_open_private) as file:
                for piece in _laid_out(parts):
                    view = memoryview(piece)
                    for start in range(0, len(view), _CHUNK):
                        checksum.update(view[start : start + _CHUNK])
                        file.write(view[start : start + _CHUNK])
                size = file.tell()
            draft.rename(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        return name + checksum.digest(), size

    def read(self, ticket: bytes, size: int) -> list[memoryview]:
        """The parts, in writable memory that is the caller's alone. Raises `Damaged`, `OSError`."""
        checksum = xxh3_128()
        with open(self._path(ticket), "rb") as file:
            data = _new_memory(size)
            for start in range(0, size, _CHUNK):
                chunk = data[start : start + _CHUNK]
                if file.readinto(chunk) != len(chunk):
                    raise Damaged("its file is cut short")
                checksum.update(chunk)
        if checksum.digest() != ticket[_NAME_SIZE:]:
            raise Damaged("its file fails its checksum")
        (count,) = struct.unpack_from("<Q", data)
        parts, end = [], 8 + 8 * count
        for length in struct.unpack_from(f"<{count}Q", data, 8):
            start = end + -end % _ALIGNMENT
            end = start + length
            parts.append(data[start:end])
        return parts

    def remove(self, ticket: bytes) -> None:
        """Remove a file, if it is there."""
        with suppress(OSError):
            self._path(ticket).unlink()

    def sweep(self, tickets: Iterable[bytes]) -> None:
        """Remove the files that killed processes left, which are those without a ticket."""
        _remove_abandoned(self.folder.glob("*/*"), {self._path(each).name for each in tickets})

    def sweep_unfinished(self) -> None:
        """Remove the files that killed processes left half written."""
        _remove_abandoned(self._unfinished.glob("*"), ())

    def _path(self, ticket: bytes) -> Path:
        name = ticket[:_NAME_SIZE].hex()
        return self.folder / name[:2] / name


def _laid_out(parts: Sequence[Part]) -> Iterable[Bytes]:
    lengths = [sum(map(len, part)) for part in parts]
    yield struct.pack(f"<{len(parts) + 1}Q", len(parts), *lengths)
    end = 8 + 8 * len(parts)
    for part, length in zip(parts, lengths, strict=True):
        yield bytes(-end % _ALIGNMENT)
        yield from part
        end += -end % _ALIGNMENT + length


def _new_memory(size: int) -> memoryview:
    """A large read spends most of its time on page faults, so ask for large pages like NumPy."""
    if size < 1 << 22 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return memoryview(bytearray(size))
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _remove_abandoned(paths: Iterable[Path], kept: Container[str]) -> None:
    for path in paths:
        with suppress(OSError):
            if path.name not in kept and path.stat().st_mtime < time.time() - _ABANDONED_AFTER:
                path.unlink()
