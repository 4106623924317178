"""Asks a database connection whether it is in a transaction, without sending it anything."""

import contextlib
import inspect
from typing import Any

_PSYCOPG_IDLE, _PSYCOPG_FAILED = 0, 3


def is_in_transaction(connection: Any) -> bool:
    """False also for one that cannot say, as DuckDB's, and for one that is closed."""
    with contextlib.suppress(Exception):
        for name in ("in_transaction", "is_in_transaction"):
            if hasattr(type(connection), name):
                answer = getattr(connection, name)  # A property on SQLite, elsewhere a method.
                return bool(answer() if callable(answer) else answer)
    return _psycopg_status(connection) not in (None, _PSYCOPG_IDLE)


def has_failed_transaction(connection: Any) -> bool:
    """Whether it says that a statement failed, so that PostgreSQL will roll back at the commit."""
    return _psycopg_status(connection) == _PSYCOPG_FAILED


def can_tell_of_failure(cls: type) -> bool:
    """Whether `has_failed_transaction` may be true of a connection of this class."""
    return hasattr(cls, "info")


def change_count(connection: Any) -> int | None:
    """How many rows it has ever changed, if it keeps count as SQLite does."""
    with contextlib.suppress(Exception):
        if hasattr(type(connection), "total_changes"):
            return int(connection.total_changes)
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
    with contextlib.suppress(Exception):
        if can_tell_of_failure(type(connection)):
            return int(connection.info.transaction_status)
    return None
