"""Spares the items of a fan-out from each reading an argument that they all share.

Its digest is remembered, with a checksum that shows quickly whether it has been changed in place.
That is taken for every item, since any code may reach the value, through a global for instance.
"""

from collections.abc import Callable
from typing import NamedTuple

from sdax_hamilton._fingerprint import Fingerprint, Reader
from sdax_hamilton._fingerprint.files import may_name_file, stamp
from sdax_hamilton._graph.caching import SharedArgument
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run


class _Known(NamedTuple):
    """It does not hold the value, which is dropped after its last use as usual."""

    fingerprint: Fingerprint
    checksum: bytes | None


class SharedArguments(Part):
    """Those that one run hands to the items of its fan-outs."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.known: dict[tuple[Reader, SharedArgument], _Known] = {}


def is_worth_remembering(value: object) -> bool:
    """A number or a short string is read as quickly as it is recalled."""
    if type(value) is str:
        return not may_name_file(value)
    return type(value) not in (type(None), bool, int, float)


def shared_digest(
    run: Run, shared: SharedArgument, value: object, reader: Reader, read: Callable[[], Fingerprint]
) -> bytes:
    """Raises what `read` does."""
    home = run.lineage()[len(run.item) - shared.depth].part(SharedArguments)
    known, checksum = home.known.get((reader, shared)), reader.checksum(value)
    if not (known and checksum and known.checksum == checksum and _same_files(known.fingerprint)):
        known = home.known[reader, shared] = _Known(read(), checksum)
    return known.fingerprint.digest


def _same_files(fingerprint: Fingerprint) -> bool:
    """Also where there was none before."""
    return all(stamp(path) == fingerprint.files.get(path) for path in fingerprint.paths)
