"""The SQLite database of records: how it is made, opened, and rebuilt after damage."""

import logging
import mmap
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from sdax_hamilton._store.folder import Folder
from sdax_hamilton._store.records import Damaged, Entry, encode, scan

T = TypeVar("T")

_log = logging.getLogger("sdax_hamilton")

_DATABASE = "entries.sqlite"
_PATIENCE = 60
"""Seconds to wait for another process's write."""
_MOST_PAGES_CHECKED = 2048
"""Checking more would hold up a run noticeably."""
# Every column but the last repeats a field of the record, for SQL to search and add up.
_SCHEMA = """
PRAGMA page_size = 4096;
CREATE TABLE entries (
    key BLOB UNIQUE, node TEXT, stored_at REAL, seconds REAL, size INTEGER, in_file INTEGER,
    record BLOB
);
CREATE INDEX entries_by_node ON entries (node);
PRAGMA journal_mode = WAL;
"""
_INSERT = "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)"
_REPLACE = "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)"
# SQLITE_ERROR is "no such table" and the like. Our statements are fixed, so the schema is damaged.
_DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)


class Index:
    """One connection, opened when it is first needed. Its user keeps threads apart.

    The database and its log have a folder to themselves, so that one rename can put them in place
    or take them away together, whatever other processes are doing.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._place = folder.home / "index"
        self._path = str(self._place / _DATABASE)
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._is_writable = False
        self.openings = 0
        """Grows whenever the index may have become another."""

    def use(
        self,
        work: Callable[[sqlite3.Connection], T],
        writing: bool = False,
        *,
        as_it_is: bool = False,
    ) -> T | None:
        """Do the work, after a repair if need be. `None` if there is no index to read yet.

        With `as_it_is`, an open connection is used without a look at whether its file is there.
        """
        try:
            connection = (as_it_is and self._connection) or self._connect(writing)
            return work(connection) if connection else None
        except (sqlite3.Error, Damaged, UnicodeDecodeError) as error:
            if not self._is_damage(error):
                raise
            _log.warning(
                "The index of the cache %r is damaged (%s). Rebuilding it from the entries that "
                "are whole.",
                *(str(self._folder.path), error),
            )
        # Another process may have met the same damage, and put a new index there already.
        if self._inode == self._inode_on_disk():
            self._move_aside("damaged")
        connection = self._connect(writing=True)
        assert connection
        return work(connection)

    def discard(self) -> None:
        """Remove the whole index. That needs no free space, as deleting rows does."""
        self._move_aside("discarded")
        for pattern in ("damaged-*", "discarded-*"):
            for place in self._folder.home.glob(pattern):
                shutil.rmtree(place, ignore_errors=True)

    def close(self) -> None:
        """Close the connection. The next use opens another."""
        connection, self._connection = self._connection, None
        self.openings += 1
        if connection:
            connection.close()

    def _is_damage(self, error: Exception) -> bool:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_READONLY:  # One byte of the header can declare it so.
            return os.access(self._path, os.W_OK) and os.access(self._place, os.W_OK)
        # Without a code it is a bad record, or text that Python could not decode.
        return code is None or code & 0xFF in _DAMAGE

    def _inode_on_disk(self) -> int | None:
        try:
            return os.stat(self._path).st_ino
        except FileNotFoundError:
            return None

    def _connect(self, writing: bool) -> sqlite3.Connection | None:
        # People delete a cache's folder under a running kernel, and expect it to be empty then.
        inode = self._inode_on_disk()
        if self._connection and inode == self._inode and (self._is_writable or not writing):
            return self._connection
        self.close()
        self._folder.check()
        damaged = list(self._folder.home.glob("damaged-*"))
        if inode is None:
            if not (writing or damaged):
                return None
            self._create()
        self._inode, self._is_writable = self._inode_on_disk(), False
        try:
            self._connection = connection = self._open("mode=rw")
        except sqlite3.OperationalError as error:
            if writing or self._is_damage(error):
                raise
            # Even a reader makes files beside the database, which a full or read-only disk
            # forbids. This way makes none, and takes no locks: the checksums keep it safe.
            self._connection = self._open("immutable=1")
            return self._connection
        # SQLite opens a file for reading, without a word, if it may not write to it.
        self._is_writable = os.access(self._path, os.W_OK)
        for place in damaged if self._is_writable else ():
            _salvage(place, connection)
        return connection

    def _open(self, options: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{Path(self._path).as_uri()}?{options}",
            timeout=_PATIENCE,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            # A commit then outlives its process at once, but waits for no disk.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA wal_autocheckpoint = 4000")  # Each one does wait for it.
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("SELECT 1 FROM entries LIMIT 0")
        except BaseException:
            connection.close()
            raise
        return connection

    def _create(self) -> None:
        self._folder.make()
        if self._place.exists() and self._inode_on_disk() is None:
            self._move_aside("damaged")  # Its log may still hold entries.
        draft = tempfile.mkdtemp(prefix="new-", dir=self._folder.home)
        try:
            path = Path(draft, _DATABASE)
            path.touch(0o600)
            with closing(sqlite3.connect(path, isolation_level=None)) as connection:
                connection.executescript(_SCHEMA)
            os.rename(draft, self._place)
        except OSError:
            if self._inode_on_disk() is None:  # Otherwise another process was first.
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _move_aside(self, kind: str) -> None:
        self.close()
        with suppress(FileNotFoundError):
            self._place.rename(self._folder.home / f"{kind}-{os.urandom(8).hex()}")


def insert(connection: sqlite3.Connection, entry: Entry, *, replacing: bool) -> bool:
    """Add the entry. False if its key is taken, and it is not to replace the other."""
    columns = entry.key, entry.node, entry.stored_at, entry.seconds, entry.size, int(entry.in_file)
    statement = _REPLACE if replacing else _INSERT
    return connection.execute(statement, (*columns, encode(entry))).rowcount > 0


def check_tree(connection: sqlite3.Connection) -> None:
    """Raise `Damaged` if the tree of keys is out of order, which hides entries with no error."""
    if connection.execute("PRAGMA page_count").fetchall()[0][0] <= _MOST_PAGES_CHECKED:
        (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchall()[0]
        if verdict != "ok":
            raise Damaged(verdict)


def _salvage(place: Path, connection: sqlite3.Connection) -> None:
    """Copy the whole records out of a damaged index, and then remove it.

    SQLite is not asked for them, as one bad page can hide all the others from it.
    """
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for path in (place / _DATABASE, place / f"{_DATABASE}-wal"):
            # An empty file cannot be mapped, and another process may have finished this first.
            with (
                suppress(FileNotFoundError, ValueError),
                open(path, "rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                for entry in scan(data):
                    older = "DELETE FROM entries WHERE key = ? AND stored_at < ?"
                    connection.execute(older, (entry.key, entry.stored_at))
                    insert(connection, entry, replacing=False)
    shutil.rmtree(place, ignore_errors=True)
