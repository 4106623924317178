"""Spares the items of a fan-out from each reading an argument that they all share.

Its digest is remembered, with a checksum that shows quickly whether it has been changed in place.
Even that takes time in proportion to its size. So while no code that could change the value has
run, as when item after item hits, it is not looked at at all.
"""

from collections.abc import Callable, Mapping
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
    calls_ended: int | None
    """How many there were when a lookup last checked it."""


class SharedArguments(Part):
    """Those that one run hands to the items of its fan-outs."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.known: dict[tuple[Reader, SharedArgument], _Known] = {}
        self.calls_ended = 0
        """Of all the cached nodes. Only the plan's own run counts them."""


def is_worth_remembering(value: object) -> bool:
    """A number or a short string is read as quickly as it is recalled."""
    if type(value) is str:
        return not may_name_file(value)
    return type(value) not in (type(None), bool, int, float)


def shared_digest(
    run: Run,
    shared: SharedArgument,
    value: object,
    reader: Reader,
    read: Callable[[], Fingerprint],
    may_trust: bool,
) -> tuple[bytes, bool]:
    """The digest of the value, and whether it was taken on trust. Raises what `read` does."""
    home = run.lineage()[len(run.item) - shared.depth].part(SharedArguments)
    known = home.known.get((reader, shared))
    may_trust = may_trust and shared.is_left_alone
    calls_ended = run.root.part(SharedArguments).calls_ended if may_trust else None
    is_trusted = known and may_trust and known.calls_ended == calls_ended
    if known and is_trusted and _are_as_before(known.fingerprint.files):
        return known.fingerprint.digest, True
    checksum = reader.checksum(value)
    if known and checksum and known.checksum == checksum and _names_same_files(known.fingerprint):
        fingerprint = known.fingerprint
    else:
        fingerprint = read()
    home.known[reader, shared] = _Known(fingerprint, checksum, calls_ended)
    return fingerprint.digest, False


def note_call_ended(run: Run) -> None:
    """A cached node has been called, and may have changed its arguments."""
    run.root.part(SharedArguments).calls_ended += 1


def _names_same_files(fingerprint: Fingerprint) -> bool:
    """Also where there was none before."""
    return _are_as_before({path: fingerprint.files.get(path) for path in fingerprint.paths})


def _are_as_before(files: Mapping[str, bytes | None]) -> bool:
    return all(stamp(path) == then for path, then in files.items())
