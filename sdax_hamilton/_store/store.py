"""The entries of one folder, for any number of threads and processes."""

import os
import shutil
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from sdax_hamilton._store.files import Bytes, Files, Part
from sdax_hamilton._store.folder import Folder
from sdax_hamilton._store.index import Index, check_tree, insert
from sdax_hamilton._store.records import NO_DIGEST, Damaged, Entry, decode

T = TypeVar("T")

FAULTS = (OSError, sqlite3.Error, Damaged)
"""What a store raises when the disk lets it down."""
NO_NODE = ""
"""The node of an entry that is not a result, and is left out of every count."""

_MOST_INLINE = 3900
"""With the fixed fields this fills a page. A record that spans two could not be salvaged."""

_stores: weakref.WeakValueDictionary[Path, "Store"] = weakref.WeakValueDictionary()
_lock = threading.RLock()
"""Held for each use of an index, and never while a value's file is read or written."""


def store_at(path: Path) -> "Store":
    """This process's one store for the folder, which must be given as an absolute path."""
    with _lock:
        store = _stores.get(path)
        if store is None:
            store = _stores[path] = Store(path)
        return store


class Store:
    """Each method may raise one of `FAULTS`, or `RefusedFolder`. Only `put` makes the folder."""

    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self._index = Index(self.folder)
        self._files = Files(self.folder.home)
        self._has_swept = self._has_missed = False
        self._put_once: dict[bytes, int] = {}
        weakref.finalize(self, _close, self._index)

    def refresh(self) -> None:
        """Notice if the folder has been removed or replaced. `find` alone does not, to be quick."""
        self._use(lambda _: None)

    def find(self, key: bytes) -> Entry | None:
        """The entry under the key."""
        with _lock:
            entry = self._index.use(partial(_find, key), as_it_is=True)
            if entry is None and not self._has_missed:
                self._has_missed = True
                self._index.use(check_tree)
                return self.find(key)
            return entry

    def latest(self, node: str) -> Entry | None:
        """The entry that was last stored for the node."""

        def select(connection: sqlite3.Connection) -> Entry | None:
            query = "SELECT record FROM entries WHERE node = ? ORDER BY rowid DESC LIMIT 1"
            rows = connection.execute(query, (node,)).fetchall()
            return decode(rows[0][0]) if rows else None

        return self._use(select)

    def read(self, entry: Entry) -> Sequence[Bytes]:
        """The parts of the entry's value."""
        return self._files.read(entry.content, entry.size) if entry.in_file else [entry.content]

    def put(self, entry: Entry, parts: Sequence[Part]) -> Entry:
        """Store a value in place of any other under its key, and return the completed entry."""
        size = sum(map(len, parts[0]))
        described = 2 * len(entry.node.encode()) + len(entry.conditions) + len(entry.origin)
        if len(parts) == 1 and size + described <= _MOST_INLINE:
            entry = Entry(*entry[:4], size, False, *entry[6:9], b"".join(parts[0]))
            self._add(entry)
            return entry
        self._use(lambda _: None, writing=True)  # This makes the folder.
        if not self._has_swept:
            self._has_swept = True
            self._files.sweep_unfinished()
        ticket, size = self._files.write(parts)
        entry = entry._replace(size=size, in_file=True, content=ticket)
        try:
            self._add(entry)
        except FAULTS:
            self._files.remove(ticket)
            raise
        return entry

    def put_once(self, key: bytes, make_value: Callable[[], bytes]) -> None:
        """See that there is an entry under the key, which belongs to no node."""
        if self._put_once.get(key) != self._index.openings:
            if self.find(key) is None:
                entry = Entry(key, NO_DIGEST, time.time(), 0.0, 0, False, NO_NODE, b"", b"", b"")
                self.put(entry, [[make_value()]])
            self._put_once[key] = self._index.openings

    def totals(self) -> list[tuple[str, int, int, float]]:
        """For each node its name, and the number, bytes and seconds of its entries."""
        query = (
            "SELECT node, count(*), sum(size), total(seconds) FROM entries WHERE node != ? "
            "GROUP BY node ORDER BY node"
        )
        return self._use(lambda connection: connection.execute(query, (NO_NODE,)).fetchall()) or []

    def remove(self, nodes: Collection[str], stored_before: float) -> int:
        """Remove those of the nodes' entries that are old enough, and return how many."""

        def delete(connection: sqlite3.Connection) -> int:
            chosen = "FROM entries WHERE node = ? AND stored_at < ?"
            choices = [(node, stored_before) for node in nodes]
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                # The files go first, since deleting rows needs room on the disk.
                for choice in choices:
                    rows = connection.execute(f"SELECT record {chosen} AND in_file", choice)
                    for (record,) in rows:
                        self._files.remove(decode(record).content)
                count = connection.executemany(f"DELETE {chosen}", choices).rowcount
            kept = connection.execute("SELECT record FROM entries WHERE in_file")
            self._files.sweep(decode(record).content for (record,) in kept)
            # This gives the space back, and leaves no old copy of a record for a repair to find.
            with suppress(sqlite3.OperationalError):
                connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            return count

        return self._use(delete, writing=True) or 0

    def remove_all(self) -> None:
        """Remove every entry, however full the disk or damaged the index."""
        with _lock:
            self.folder.check()
            self._index.discard()
        shutil.rmtree(self._files.folder, ignore_errors=True)

    def _use(self, work: Callable[[sqlite3.Connection], T], *, writing: bool = False) -> T | None:
        with _lock:
            return self._index.use(work, writing=writing)

    def _add(self, entry: Entry) -> None:
        def add(connection: sqlite3.Connection) -> Entry | None:
            if insert(connection, entry, replacing=False):
                return None
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                replaced = _find(entry.key, connection)
                insert(connection, entry, replacing=True)
            return replaced

        replaced = self._use(add, writing=True)
        if replaced and replaced.in_file:
            self._files.remove(replaced.content)


def _find(key: bytes, connection: sqlite3.Connection) -> Entry | None:
    rows = connection.execute("SELECT record FROM entries WHERE key = ?", (key,)).fetchall()
    if not rows:
        return None
    entry = decode(rows[0][0])
    if entry.key != key:
        raise Damaged("a key leads to the record of another")
    return entry


def _close(index: Index) -> None:
    with _lock:
        index.close()


def _close_before_fork() -> None:
    """A child that inherits an SQLite connection believes that it holds the parent's locks."""
    _lock.acquire()
    for store in list(_stores.values()):
        store._index.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release
    )
