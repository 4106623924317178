"""Plays a scenario's functions, and keeps its own account of what they did."""

import asyncio
import contextlib
import contextvars
import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from tests.model.scenario import DURATIONS, TIMEOUT
from tests.model.store import Transaction


class Expected(Exception):
    """A failure that a tolerant collector takes."""


@dataclass(eq=False)
class Token:
    rests_on: frozenset
    item: int | None
    digest: int = 0
    """Stands for all that the value was made from, and all that its node saw."""
    transaction: Transaction | None = None


class Connection(Token):
    @property
    def in_transaction(self):
        return bool(self.transaction.rows)

    @property
    def total_changes(self):
        return len(self.transaction.ever_written)


@dataclass(eq=False)
class Held:
    """An acquisition that started."""

    spec: object
    item: int | None
    attempt: int
    rests_on: frozenset
    place: object
    needs_release: bool
    release_attempts: int = 0
    release_began: float | None = None
    release_ended: float | None = None
    error: BaseException | None = None
    before_body_ended: bool = False
    faults: list = field(default_factory=list)
    began_at: int = 0
    """Its release's place among all that happened."""
    used: Transaction | None = None
    opened: tuple | None = None
    """The transaction that it ends, and its savepoint there."""


@dataclass(eq=False)
class Fault:
    """Something that went wrong. `exception` is a class where the product makes the object."""

    spec: object
    phase: str
    item: int | None
    attempt: int
    exception: object
    time: float
    may_retry: bool
    happened_at: int


_held = contextvars.ContextVar("held")
_VARIABLES = {f"n{number}": contextvars.ContextVar(f"n{number}") for number in range(30)}


class World:
    def __init__(self, scenario, loop, pace=0):
        """Another `pace` gives each call another duration."""
        self.pace = pace
        self.clock = itertools.count()
        self.transactions = []
        self.collected = {}
        self.ended = {}
        self.scenario = scenario
        self.loop = loop
        self.violations = []
        self.held = []
        self.faults = []
        self.running = {}
        self.attempts = Counter()
        self.succeeded = set()
        self.last_activity = {False: 0.0, True: 0.0}
        self.in_body = self.body_succeeded = False

    def require(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    def __reduce_ex__(self, protocol):
        raise TypeError("A world counts by identity, so that scopes do not read it as they open.")

    def inline(self, behaviour):
        try:
            behaviour.send(None)
        except StopIteration as done:
            return done.value
        raise AssertionError("a sync call waited")

    async def node(self, name, arguments, item=None):
        spec = self.scenario.specs[name]
        tokens = [each for each in arguments if isinstance(each, Token)]
        rests_on = frozenset(
            held for t in tokens for held in t.rests_on if spec.per_item or held.item is None
        )
        if spec.per_item and spec.items is None:
            item = next(token.item for token in tokens if token.item is not None)
        self.attempts[name, item] += 1
        attempt = self.attempts[name, item]
        self.require(attempt <= spec.call.retries + 1, f"{name} ran too often")
        self._require_held(name, rests_on)
        used = next((token.transaction for token in tokens if token.transaction), None)
        seen = self._variables_seen(spec)
        made_from = frozenset(held for held in rests_on if spec.resource or not held.spec.early)
        if spec.collects:
            self.collected[spec.inner] = arguments[len(spec.needs) :]
        if spec.resource:
            same = [held for held in self.held if (held.spec, held.item) == (spec, item)]
            self.require(not any(map(_is_held, same)), f"{name} retried before its cleanup")
            held = Held(spec, item, attempt, rests_on, _place(spec), spec.resource == "shutdown")
            held.used = used
            self.held.append(held)
            _held.set(held)
            made_from |= {held}
        self.running[name, item] = rests_on
        if spec.concurrency and spec.items is None:
            calls = sum(key[0] == name for key in list(self.running))
            self.require(calls <= spec.concurrency, f"{name} passed its concurrency")
        try:
            which = attempt if spec.items is None else spec.items - item
            with self._using(used, name):
                if used and not spec.resource and spec.items is None:
                    used.write((name, item))
                if await self._play(spec, spec.call, "run", item, which) == "wrong type":
                    return "no token"
            self.succeeded.add((name, item))
            digest = hash((name, item, seen, *(getattr(each, "digest", 0) for each in arguments)))
            if spec.store == "connection":
                self.transactions.append(used := Transaction())
                held.opened = used, None
                return Connection(made_from, item, digest, used)
            if spec.store:
                held.opened = used, len(used.rows)
            return Token(made_from, item, digest, used if spec.store else None)
        finally:
            self._require_held(name, rests_on)
            del self.running[name, item]
            self.last_activity[spec.inner] = self.ended[name, item] = self.loop.time()

    @contextlib.contextmanager
    def streaming(self, name, need, token):
        self.running[name, token.item] = (
            token.rests_on if self.scenario.specs[need].resource else ()
        )
        try:
            yield
        finally:
            self._require_held(name, self.running.pop((name, token.item)))

    def entered(self):
        _held.get().needs_release = True

    async def release(self, error):
        held = _held.get()
        name = held.spec.name
        held.release_attempts += 1
        self.require(held.place == _place(held.spec), f"{name} moved to another task or thread")
        if held.release_attempts == 1:
            held.release_began, held.error = self.loop.time(), error
            held.before_body_ended, held.began_at = self.in_body, next(self.clock)
        else:
            retried = len(held.faults) == held.release_attempts - 1 and held.faults[-1].may_retry
            self.require(retried, f"{name} was released twice")
            self.require(error is held.error, f"{name} saw its error change")
        held.release_ended, is_kept = None, False
        try:
            self._require_unused(held)
            call, attempt = held.spec.release, held.release_attempts
            with self._using(held.used, f"the release of {name}"):
                returned = await self._play(held.spec, call, "cleanup", held.item, attempt, held)
            is_kept = error is None and returned is None
            return returned
        finally:
            will_retry = len(held.faults) == held.release_attempts and held.faults[-1].may_retry
            if held.opened and not will_retry:
                held.opened[0].end(held.opened[1], is_kept)
            self._require_held(f"the release of {name}", held.rests_on)
            held.release_ended = self.loop.time()

    async def body(self):
        try:
            await self._play(None, self.scenario.body, "body", None, 1)
            self.body_succeeded = True
        finally:
            self.last_activity[False] = self.loop.time()

    async def _play(self, spec, call, phase, item, attempt, held=None):
        fault = call.faults[attempt - 1] if attempt <= len(call.faults) else None

        def note(exception, may_retry=False):
            may_retry = may_retry and attempt <= call.retries
            found = Fault(
                spec, phase, item, attempt, exception, self.loop.time(), may_retry, next(self.clock)
            )
            self.faults.append(found)
            if held:
                held.faults.append(found)
            return exception

        began, duration = self.loop.time(), call.duration
        if self.pace and spec:
            duration = DURATIONS[hash((self.pace, int(spec.name[1:]), item or 0)) % len(DURATIONS)]
        try:
            if call.style == "async":
                await asyncio.sleep(10 if fault == "timeout" else duration)
            elif call.style == "thread":
                time.sleep(duration / 1000)
        except asyncio.CancelledError:
            if call.has_timeout and self.loop.time() - began >= TIMEOUT - 1e-6:
                note(TimeoutError, may_retry=True)
                raise
            self.require(phase != "cleanup", "a release was cancelled")
            if call.when_cancelled == "retryable":
                raise note(ConnectionError("instead of a cancellation")) from None
            if call.when_cancelled == "unwind slowly" and not call.has_timeout:
                await self._unwind(phase)
            if call.when_cancelled != "swallow" or fault == "self-cancel":
                raise
        if fault == "wrong type":
            note(TypeError)
            return fault
        if fault == "retryable":
            raise note(ConnectionError(), may_retry=True)
        if fault and fault != "timeout":
            kinds = {"error": Expected, "self-cancel": asyncio.CancelledError}
            raise note(kinds.get(fault, KeyboardInterrupt)())
        return None

    async def _unwind(self, phase):
        try:
            await asyncio.sleep(0.07)
        except asyncio.CancelledError:
            self.require(phase == "body", "a node was cancelled again while it unwound")
            raise

    @contextlib.contextmanager
    def _using(self, transaction, user):
        if transaction:
            self.require(not transaction.user, f"{user} overlapped {transaction.user}")
            transaction.user = user
        try:
            yield
        finally:
            if transaction:
                transaction.user = None

    def _variables_seen(self, spec):
        """Check that they are those set upstream, and set this node's own."""
        specs, upstream = self.scenario.specs, [spec]
        for each in upstream:
            upstream += [specs[n] for n in each.needs + each.collects if specs[n] not in upstream]

        def counts(other):
            """Its own may be left from an earlier attempt, and an empty source sets none."""
            return other is not spec and (other.items is None or spec.per_item)

        def reaches(other):
            """What an item sets ends with it."""
            return not other.per_item or (spec.per_item and other.inner == spec.inner)

        def is_its_source(other):
            return other.items is None or other.inner == spec.inner

        compared = [other for other in specs.values() if counts(other) and is_its_source(other)]
        seen = {other.name for other in compared if _VARIABLES[other.name].get(False)}
        expected = {o.name for o in compared if o.sets_variable and o in upstream and reaches(o)}
        self.require(seen == expected, f"{spec.name} saw the variables of {seen}, not {expected}")
        if spec.sets_variable:
            _VARIABLES[spec.name].set(True)
        return frozenset(seen)

    def _require_held(self, user, resources):
        for held in resources:
            self.require(held.release_began is None, f"{user} used released {held.spec.name}")

    def _require_unused(self, held):
        name = held.spec.name
        for (user, _), rests_on in list(self.running.items()):
            self.require(held not in rests_on, f"{name} was released under {user}")
        for other in self.held:
            if held in other.rests_on:
                self.require(not _is_held(other), f"{name} was released before {other.spec.name}")


def _is_held(held):
    return held.needs_release and held.release_ended is None


def _place(spec):
    return threading.get_ident() if spec.call.style == "thread" else asyncio.current_task()
