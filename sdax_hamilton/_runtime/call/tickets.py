"""What takes the place of a large value that is already within the workers' reach."""

import contextlib
import os
import tempfile
import weakref
from typing import Any, Literal

from sdax_hamilton._runtime.call.parcels import Parcel, read
from sdax_hamilton._runtime.libraries import dask_

Readers = Literal["one", "several", "items"]
"""The calls that take a value: one attempt of one node, more than that, or a fan-out's items."""


class DaskTicket:
    """For a parcel on a Dask cluster, which drops it when this is released or collected."""

    def __init__(self, future: Any, label: str, digest: bytes | None, readers: Readers) -> None:
        self.future = future
        self.label = label
        self.digest = digest
        """That of the parcel, if Dask might make a different one in its place."""
        self.readers = readers
        self.fetched: list[Any] | None = None
        """Holds the value, once a failure has needed it."""
        self.release = weakref.finalize(self, dask_.release_soon, future)

    def __repr__(self) -> str:
        return f"<the value of {self.label!r}, which was left on a Dask worker>"


class FileTicket:
    """For a parcel in a private temporary file. It unpickles as a copy of the value."""

    def __init__(self, parcel: Parcel) -> None:
        descriptor, self._path = tempfile.mkstemp(prefix="sdax-hamilton-")
        self.release = weakref.finalize(self, _remove, self._path, os.getpid())
        try:
            with open(descriptor, "wb") as file:
                self._spans = parcel.write(file)
        except BaseException:
            self.release()
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        return read, (self._path, self._spans)


Ticket = DaskTicket | FileTicket


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker has a copy of the ticket.
        with contextlib.suppress(OSError):
            os.remove(path)
