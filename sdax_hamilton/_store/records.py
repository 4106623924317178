"""An entry as bytes that vouch for themselves, so that they can be found in a damaged index."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_128_digest

NO_DIGEST = bytes(16)

_MARK = b"\x89sdax\x01"
_FRAME = struct.Struct("<6s16sI")  # The mark, then the checksum and the length of the rest.
_FIELDS = struct.Struct("<16s16sddQ?III")


class Damaged(Exception):
    """What was read is not what was written."""


class Entry(NamedTuple):
    """What is known of one stored value."""

    key: bytes
    digest: bytes
    """The fingerprint of the value, so that later keys can be made without reading it; or
    `NO_DIGEST`."""
    stored_at: float
    seconds: float
    """How long the value took to make."""
    size: int
    in_file: bool
    node: str
    conditions: bytes
    """What must still hold for the value to be used."""
    origin: bytes
    """The digests that the key was made of, which serve to explain a later miss."""
    content: bytes
    """The value, or else what finds and checks its file."""


def encode(entry: Entry) -> bytes:
    """The record of an entry."""
    node, conditions, origin = entry.node.encode(), entry.conditions, entry.origin
    fields = _FIELDS.pack(*entry[:6], len(node), len(conditions), len(origin))
    body = b"".join((fields, node, conditions, origin, entry.content))
    return _FRAME.pack(_MARK, xxh3_128_digest(body), len(body)) + body


def decode(record: object) -> Entry:
    """The entry in a record. Raises `Damaged`."""
    if type(record) is not bytes or len(record) < _FRAME.size + _FIELDS.size:
        raise Damaged("a record is cut short")
    body = record[_FRAME.size :]
    if _FRAME.unpack_from(record) != (_MARK, xxh3_128_digest(body), len(body)):
        raise Damaged("a record fails its checksum")
    key, digest, stored_at, seconds, size, in_file, *lengths = _FIELDS.unpack_from(body)
    conditions = _FIELDS.size + lengths[0]
    origin = conditions + lengths[1]
    content = origin + lengths[2]
    return Entry(
        key,
        digest,
        stored_at,
        seconds,
        size,
        in_file,
        body[_FIELDS.size : conditions].decode(),
        body[conditions:origin],
        body[origin:content],
        body[content:],
    )


def scan(data: mmap.mmap) -> Iterator[Entry]:
    """Every whole record in the bytes, whatever lies between them."""
    start = data.find(_MARK, 0)
    while 0 <= start <= len(data) - _FRAME.size:
        end = start + _FRAME.size + _FRAME.unpack_from(data, start)[2]
        with suppress(Damaged):
            yield decode(data[start:end] if end <= len(data) else None)
        start = data.find(_MARK, start + 1)
