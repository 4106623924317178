"""The stored results of one node, as one run and its items see them."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sdax_hamilton._fingerprint import Fingerprint, Unreadable, differences
from sdax_hamilton._fingerprint.reader import plain_digest
from sdax_hamilton._policy import Caching
from sdax_hamilton._runtime.cache.conditions import Conditions, Verdict
from sdax_hamilton._runtime.cache.keys import Counted, Key, Keys
from sdax_hamilton._runtime.cache.misses import Misses
from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton._store.pickling import Pickled, unpickle
from sdax_hamilton._store.records import NO_DIGEST, Entry
from sdax_hamilton._store.store import FAULTS, Store

T = TypeVar("T")

_log = logging.getLogger("sdax_hamilton")

_MOST_BYTES_ON_THE_LOOP = 1 << 20
_HOLDS = Verdict()


class Found(NamedTuple):
    """An entry that may be used."""

    entry: Entry
    definitions: Any


class Shelf:
    """A fault of the disk or of pickling is never an error here: it is logged, and costs a call."""

    def __init__(
        self, store: Store, step: Step, caching: Caching, counted: Counted, keys: Keys
    ) -> None:
        self._keys = keys
        self._counted = counted
        self._store = store
        self._step = step
        self._expires = caching.expires
        self._warned: set[str] = set()
        self._conditions: Conditions | None = None
        self._misses: Misses | None = None

    def key(self, run: Run, arguments: Arguments) -> Key:
        """That of a call with these arguments. Raises `Unreadable`."""
        return self._keys.of_call(run, self._step.node, self._counted, arguments)

    def change_since(self, key: Key, run: Run, arguments: Arguments) -> str | None:
        """What is no longer as it was when the key was made."""
        try:
            now = self.key(run, arguments)
        except Unreadable as error:
            return f"{error.path} changed"
        if now.digest == key.digest:
            return None
        pairs = zip(self._counted.names, key.arguments, now.arguments, strict=True)
        changes = [f"argument `{name}` changed" for name, before, after in pairs if before != after]
        return (
            ", ".join(changes or differences(key.code.parts, now.code.parts)) or "its code changed"
        )

    def find(self, key: Key) -> Found | str | None:
        """The entry; or why it cannot be used; or `None` if there is none."""
        try:
            entry = self._store.find(key.digest)
        except FAULTS as fault:
            return self.unreadable(fault)
        if entry is None:
            return None
        if self._expires is not None and not 0 <= time.time() - entry.stored_at <= self._expires:
            return "its entry expired"
        written = entry.conditions
        verdict = self._checker(key.code).check(written, key.folders) if written else _HOLDS
        if verdict.is_gone:
            self.warn("could not be read", verdict.objection, "The node is called again.")
        return verdict.objection or Found(entry, verdict.definitions)

    async def read(self, run: Run, found: Found) -> Any:
        """A fresh copy of the value. Whatever this raises, tell `unreadable`."""
        entry = found.entry
        if entry.size > _MOST_BYTES_ON_THE_LOOP:
            parts = await _off_the_loop(run, partial(self._store.read, entry))
        else:
            parts = self._store.read(entry)
        value = unpickle(parts, found.definitions)
        self._step.check_result(value)
        return value

    async def keep(self, run: Run, key: Key, value: Any, seconds: float) -> None:
        """Store the value, before anything can change it."""
        conditions, now = self._checker(key.code), time.time()
        try:
            pickled = Pickled(value, conditions.can_find)
            digest, named = self._fingerprint(value)
            paths: list[Path | str] = [*named, *pickled.paths]
            entry = Entry(
                key.digest,
                # What names a file counts by the file as it is then, so it will have to be read.
                NO_DIGEST if paths else digest,
                now,
                seconds,
                0,
                False,
                self._step.node.label,
                conditions.write(value, pickled.definitions, paths, now - seconds, key.folders),
                self.misses(key).origin(key.arguments),
                b"",
            )
            if pickled.size > _MOST_BYTES_ON_THE_LOOP:
                await _off_the_loop(run, partial(self._store.put, entry, pickled.parts))
            else:
                self._store.put(entry, pickled.parts)
        except Exception as error:
            self.not_stored(f"{type(error).__name__}: {error}")

    def misses(self, key: Key) -> Misses:
        """What explains this node's misses."""
        if self._misses is None or self._misses.code is not key.code:
            names = self._counted.names
            self._misses = Misses(self._store, self._step.node.label, key.code, names)
        return self._misses

    def unreadable(self, error: Exception) -> str:
        """Log that an entry could not be read, and give the reason for the miss."""
        cause = f"{type(error).__name__}: {error}"
        self.warn("could not be read", cause, "The node is called again.")
        return "its entry could not be read"

    def not_stored(self, cause: str) -> None:
        """Log that a result is lost to later runs."""
        self.warn("could not be stored", cause, "It is used, but the next run will make it again.")

    def warn(self, trouble: str, cause: object, outcome: str) -> None:
        """Once for each kind of trouble, as a fan-out's items tend to share theirs."""
        if trouble not in self._warned:
            self._warned.add(trouble)
            _log.warning(
                "A result of node %r %s in the cache %r (%s). %s",
                *(self._step.node.label, trouble, str(self._store.folder.path), cause, outcome),
            )

    def _checker(self, code: Fingerprint) -> Conditions:
        if self._conditions is None or self._conditions.code is not code:
            self._conditions = Conditions(self._step.node, self._keys.reader, code)
        return self._conditions

    def _fingerprint(self, value: object) -> tuple[bytes, Sequence[str]]:
        """Its digest as an argument, and the files that it may name."""
        if digest := plain_digest(value):
            return digest, ()
        try:
            fingerprint = self._keys.reader.value(value, files="likely")
        except Unreadable:  # That is an error only if a cached node takes it.
            return NO_DIGEST, ()
        return fingerprint.digest, fingerprint.paths


async def _off_the_loop(run: Run, work: Callable[[], T]) -> T:
    """A cancellation does not break this off. The run is stopping then, and notices afterwards."""
    waiters = Waiters(run.loop)
    future = run.loop.run_in_executor(None, work)
    future.add_done_callback(lambda _: waiters.wake())
    await waiters.until(future.done, lambda _: None)
    return future.result()
