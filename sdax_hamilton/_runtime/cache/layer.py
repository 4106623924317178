"""The layer that looks a call up; or else makes it, and stores the result."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from sdax_hamilton._fingerprint import Unreadable
from sdax_hamilton._fingerprint.reading import Reading
from sdax_hamilton._graph.caching import (
    caching_of,
    ignored_sources,
    shared_arguments,
    warn_of_misspelt_ignores,
)
from sdax_hamilton._graph.model import Node
from sdax_hamilton._graph.overlap import is_inline
from sdax_hamilton._graph.selection import Selection
from sdax_hamilton._policy import Caching
from sdax_hamilton._runtime.cache import claims
from sdax_hamilton._runtime.cache.keys import Counted, Key, Keys
from sdax_hamilton._runtime.cache.shelf import Found, Shelf
from sdax_hamilton._runtime.cache.unread import Unread, read_all
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.connections.turns import Turns
from sdax_hamilton._runtime.libraries.sdax_ import Again, Backoff, Halt
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._store.records import NO_DIGEST
from sdax_hamilton._store.store import FAULTS, Store
from sdax_hamilton.errors import NOTE
from sdax_hamilton.events import CacheHit, CacheMissed

_log = logging.getLogger("sdax_hamilton.cache")


class CacheLayers:
    """Makes the two layers that each cached node of one plan gets."""

    def __init__(self, store: Store, selection: Selection, *, reads_all: bool = False) -> None:
        """With `reads_all`, every hit is read at once, for a user who keeps the values."""
        store.folder.check()
        self._store = store
        self._selection = selection
        self._cachings = {n: caching_of(node, selection) for n, node in selection.nodes.items()}
        self._shared = shared_arguments(selection)
        warn_of_misspelt_ignores(selection)
        self._readings: dict[frozenset[str], dict[Node, Reading]] = defaultdict(dict)
        self._takers: dict[str, list[Caching | None]] = defaultdict(list)
        """For each value, how each of its takers is cached. `None` is a taker that needs the value
        itself, and not just its digest: the caller, a collector, or a node that is not cached."""
        for name in selection.nodes if reads_all else selection.outputs:
            self._takers[name].append(None)
        has_early_release = any(node.policy.release for node in selection.nodes.values())
        for name, node in selection.nodes.items():
            # If a hit proves unreadable its node is called after all, and needs its resources.
            if has_early_release and any(need.source in selection.owners for need in node.needs):
                self._takers[name].append(None)
            for need in node.needs:
                self._takers[need.source].append(None if need.collects else self._cachings[name])

    def note_lender(self, lender: Run) -> None:
        """Read what the borrowed resources were made from, while they are known not to be stale."""
        lent = [name for name in self._selection.borrowed if name in self._selection.owners]
        for ignore in {each.ignore for each in self._cachings.values() if each}:
            Keys(ignore, {}, self._store.folder.path).note_resources(lender, lent)

    def look_up(self, step: Step) -> Around | None:
        """It goes above every queue, so that a hit takes no place in one."""
        caching = self._cachings[step.node.name]
        if caching is None:
            return None
        ignored = ignored_sources(step.node, caching.ignore, self._selection)
        kept = {name: at for at, name in enumerate(step.keywords) if name not in ignored}
        counted = Counted(tuple(kept), list(kept.values()), self._shared.get(step.node.name, {}))
        readings, takers = self._readings[caching.ignore], self._takers[step.node.name]
        return _CachedNode(self._store, step, caching, counted, readings, takers).call

    def note_start(self, step: Step) -> Around | None:
        """It goes below every queue, since time in one is not time that a hit saves."""
        return _note_start if self._cachings[step.node.name] else None


class _Notes(Part):
    """What the cache keeps for one run. Items use the `keys` and `shelves` of the plan's run."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.keys: dict[frozenset[str], Keys] = {}
        self.shelves: dict[Step, Shelf] = {}
        self.starts: dict[Step, float] = {}


def _note_start(step: Step, inner: Call, run: Run, arguments: Arguments) -> Awaitable[Any]:
    run.part(_Notes).starts[step] = perf_counter()
    return inner(run, arguments)


class _CachedNode:
    def __init__(
        self,
        store: Store,
        step: Step,
        caching: Caching,
        counted: Counted,
        readings: dict[Node, Reading],
        takers: list[Caching | None],
    ) -> None:
        self._store = store
        self._caching = caching
        self._counted = counted
        self._readings = readings
        self._may_stay_unread = all(takers)
        # A stored digest that covers the user's classes was made under this node's `ignore`.
        self._takers_read_alike = all(each and each.ignore == caching.ignore for each in takers)
        # Other code may change an argument while the call waits. And an unmarked node never said
        # that nothing needs what it does to its own arguments, which a hit would leave undone.
        may_wait = not is_inline(step.node) or step.limits or step.takes_turns_on
        self._checks_key_again = bool(may_wait or not caching.is_marked)

    async def call(
        self, step: Step, inner: Call, run: Run, arguments: Arguments, is_needed: bool = False
    ) -> Any:
        """The node's value, or an `Unread`. `is_needed` says that an `Unread` could not be read."""
        shelf = self._shelf(step, run)
        claim = None
        try:
            while True:
                # Each wait below may change what the key should be, so it is made afresh.
                try:
                    key = shelf.key(run, arguments)
                except Unreadable as error:
                    self._refuse(step, shelf, error)
                    break
                last_ended = claims.last_ended
                found = "its entry could not be read" if is_needed else shelf.find(key)
                if type(found) is Found and step.node.name not in run.root.must_call:
                    try:
                        if self._leaves_unread(found):
                            read = partial(self._read_late, step, inner, run, arguments, found)
                            value = Unread(found.entry.digest, read)
                        else:
                            value = await shelf.read(run, found)
                    except Exception as error:
                        found = shelf.unreadable(error)
                    else:
                        run.emit(CacheHit, step.node.name, found.entry.seconds)
                        return value
                if Unread in map(type, arguments):
                    arguments = await read_all(step, run, arguments)
                    continue
                claim = claims.Claim((self._store, key.digest))
                if (rival := claim.rival()) and not _keeps_a_turn(step, run):
                    await rival.wait()
                elif claims.last_ended is last_ended or found or type(shelf.find(key)) is not Found:
                    # Otherwise another thread has made the call since the first look.
                    self._tell_of_miss(step, shelf, run, key, found, is_needed)
                    return await self._make(step, inner, shelf, run, arguments, key)
                claim.end()
            return await inner(run, await read_all(step, run, arguments))
        finally:
            if claim:
                claim.end()

    def _shelf(self, step: Step, run: Run) -> Shelf:
        notes = run.root.part(_Notes)
        shelf = notes.shelves.get(step)
        if shelf is None:
            if not notes.shelves:
                with suppress(*FAULTS):  # The first lookup meets the same fault, and logs it.
                    self._store.refresh()
            ignore = self._caching.ignore
            keys = notes.keys.get(ignore) or notes.keys.setdefault(
                ignore, Keys(ignore, self._readings, self._store.folder.path)
            )
            shelf = notes.shelves[step] = Shelf(
                self._store, step, self._caching, self._counted, keys
            )
        return shelf

    def _leaves_unread(self, found: Found) -> bool:
        has_digest = found.entry.digest != NO_DIGEST
        is_comparable = self._takers_read_alike or not found.definitions
        return self._may_stay_unread and has_digest and is_comparable

    async def _make(
        self, step: Step, inner: Call, shelf: Shelf, run: Run, arguments: Arguments, key: Key
    ) -> Any:
        if run.stopping:
            raise Halt
        value = await inner(run, arguments)
        seconds = perf_counter() - run.part(_Notes).starts.pop(step)
        if value is None and not self._caching.is_marked:
            return value
        if self._checks_key_again and (change := shelf.change_since(key, run, arguments)):
            shelf.not_stored(
                f"{change} while the call was under way; work on a copy, or name it in "
                "@cached(ignore=...)"
            )
        else:
            await shelf.keep(run, key, value, seconds)
        return value

    async def _read_late(
        self, step: Step, inner: Call, run: Run, arguments: Arguments, found: Found
    ) -> Any:
        """Read a hit that turned out to be needed. If it is damaged, make the call after all."""
        shelf = self._shelf(step, run)
        try:
            return await shelf.read(run, found)
        except Exception as error:
            shelf.unreadable(error)
        # The node's own SDAX task, which would pace its retries, has ended.
        backoff = None
        try:
            while True:
                try:
                    return await self.call(step, inner, run, arguments, is_needed=True)
                except Again as again:
                    wait = again.wait
                backoff = backoff or Backoff(Backoff.processor_for(step.node.policy))
                if not await backoff.pause(wait):
                    raise asyncio.CancelledError
        except Exception as error:
            vars(error).setdefault("__notes__", []).append(
                f"{NOTE} raised by node {step.node.label!r}, whose stored result was unreadable"
            )
            raise
        finally:
            if backoff:
                await backoff.end()

    def _tell_of_miss(
        self, step: Step, shelf: Shelf, run: Run, key: Key, found: object, replaces_hit: bool
    ) -> None:
        name, selection = step.node.name, run.program.selection
        if (run.listeners or _log.isEnabledFor(logging.INFO)) and not run.earlier_attempts(name):
            reason = found
            if type(reason) is not str:
                per_item = selection.nesting if run.item else ()
                reason = shelf.misses(key).explain(key.arguments, per_item, selection.owners)
            _log.info("Node %r missed the cache: %s.", step.node.label, reason)
            run.emit(CacheMissed, name, reason, replaces_hit)

    def _refuse(self, step: Step, shelf: Shelf, error: Unreadable) -> None:
        """Nobody asked for an unmarked node to be cached, so that one just runs."""
        if self._caching.is_marked:
            raise TypeError(
                f"Node {step.node.label!r} is cached, but {error}. If the result does not depend "
                "on it, name that parameter or global in @cached(ignore=[...]). A client or a "
                "connection can be a resource instead, which counts by what it was made from."
            ) from None
        shelf.not_stored(str(error))


def _keeps_a_turn(step: Step, run: Run) -> bool:
    """Whether an equal call elsewhere may be waiting for a connection that this run has alone."""
    turns = run.part(Turns).of(step.takes_turns_on) if step.takes_turns_on else ()
    return any(keeper in run.lineage() for turn in turns for keeper in turn.keepers)
