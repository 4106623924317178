"""What a fingerprint is, and how two of them differ."""

import marshal
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
"""The types whose values are encoded as they are. Their subclasses are not among them."""


class Fingerprint(NamedTuple):
    """The digest of something, with what is needed to explain a change in it."""

    digest: bytes
    parts: Mapping[str, bytes]
    """The digest of each named part, by labels such as "helper `_clean`"."""
    libraries: frozenset[str] = frozenset()
    """The import names of the installed libraries that were named."""
    held: tuple[object, ...] = ()
    """What counted by identity. It is kept alive, so that no other object can get its address."""
    paths: tuple[str, ...] = ()
    """Each `Path` in a value, and each string that was looked up, whether or not it exists."""
    files: Mapping[str, bytes] = MappingProxyType({})
    """What was found at those of them that counted."""


class Unreadable(TypeError):
    """An object has content that cannot be read, so nobody can tell whether it has changed."""

    def __init__(self, reason: str, path: str = "") -> None:
        super().__init__(reason, path)
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} cannot be fingerprinted: {self.reason}"


def combine(*atoms: object) -> bytes:
    """One digest of digests, names and numbers, or of lists and tuples of them."""
    try:
        # Version 2 is the last that writes a value in the same way whoever else refers to it.
        return xxh3_128_digest(marshal.dumps(atoms, 2))  # type: ignore[arg-type]
    except ValueError:
        return xxh3_128_digest(marshal.dumps(_shortened(atoms), 2))


def _shortened(atom: object) -> Any:
    """Marshal refuses 2 GB of text or bytes, so each gives way to a set that holds its digest."""
    if type(atom) in (list, tuple):
        return type(atom)(map(_shortened, atom))  # type: ignore[call-arg,call-overload]
    if type(atom) is str:
        return {(xxh3_128_digest(atom.encode(errors="surrogatepass")),)}
    return {xxh3_128_digest(atom)} if type(atom) is bytes else atom


def differences(then: Mapping[str, bytes], now: Mapping[str, bytes]) -> list[str]:
    """What differs between the parts of two fingerprints, as "helper `_clean` changed".

    Parts come and go because another part changed, so they are named only if no such part is found.
    """
    changed = [f"{label} changed" for label in now if then.get(label, now[label]) != now[label]]
    return changed or [
        *(f"{label} is new" for label in now if label not in then),
        *(f"{label} is gone" for label in then if label not in now),
    ]
