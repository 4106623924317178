"""Asks a database connection whether it is in a transaction, without sending it anything."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

_PSYCOPG_IDLE, _PSYCOPG_FAILED = 0, 3


class _Signs(NamedTuple):
    """What the connections of one class can be asked. Some clients' instances have every name."""

    in_transaction: str | None
    """The name of a property, as on SQLite, or of a method."""
    has_status: bool
    counts_changes: bool


def _find_signs(cls: type) -> _Signs:
    names = (name for name in ("in_transaction", "is_in_transaction") if hasattr(cls, name))
    return _Signs(next(names, None), can_tell_of_failure(cls), hasattr(cls, "total_changes"))


_signs: Callable[[type], _Signs] = functools.lru_cache(maxsize=64)(_find_signs)


def is_in_transaction(connection: Any) -> bool:
    """False also for one that cannot say, as DuckDB's, and for one that is closed."""
    try:
        if name := _signs(type(connection)).in_transaction:
            answer = getattr(connection, name)
            return bool(answer() if callable(answer) else answer)
    except Exception:
        pass
    return _psycopg_status(connection) not in (None, _PSYCOPG_IDLE)


def hides_endings(connection: Any) -> bool:
    """Whether it begins a transaction as the last one ends, as sqlite3 does with no autocommit."""
    try:
        return _signs(type(connection)).counts_changes and connection.autocommit is False
    except Exception:
        return False


def has_failed_transaction(connection: Any) -> bool:
    """Whether it says that a statement failed, so that PostgreSQL will roll back at the commit."""
    return _psycopg_status(connection) == _PSYCOPG_FAILED


def can_tell_of_failure(cls: type) -> bool:
    """Whether `has_failed_transaction` may be true of a connection of this class."""
    return hasattr(cls, "info")


def change_count(connection: Any) -> int | None:
    """How many rows it has ever changed, if it keeps count as SQLite does."""
    try:
        return int(connection.total_changes) if _signs(type(connection)).counts_changes else None
    except Exception:
        return None


def works_in_background(connection: Any) -> bool:
    """Whether it is like aiosqlite, whose thread finishes a statement that nobody awaits any more.

    Until then it must be asked nothing: recent SQLite would block, and could deadlock on the GIL.
    """
    cls = type(connection)
    return hasattr(cls, "total_changes") and inspect.iscoroutinefunction(getattr(cls, "commit", 0))


async def until_idle(connection: Any) -> None:
    """Such a connection serves requests in order, so wait for one that does nothing."""
    with contextlib.suppress(Exception):
        await connection.cursor()


def may_have_written(connection: Any, count_before: int | None, read_only: bool) -> bool:
    """Whether a call has left it in a transaction, and counts as having written."""
    is_unchanged = count_before is not None and count_before == change_count(connection)
    counts = not (is_unchanged or read_only) or has_failed_transaction(connection)
    return counts and is_in_transaction(connection)


def _psycopg_status(connection: Any) -> int | None:
    try:
        has_status = _signs(type(connection)).has_status
        return int(connection.info.transaction_status) if has_status else None
    except Exception:
        return None
