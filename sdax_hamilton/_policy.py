"""How a call is governed: its timeout, retries and limits, checked once at decoration."""

import asyncio
import inspect
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

RetryJudge = Callable[[Any], bool | float]

DEFAULT_CACHE = ".sdax_cache"


@dataclass(frozen=True, eq=False)
class Limit:
    """One quota for every node, plan and Driver that gets it as `@execution(limit=...)`.

    When one of those nodes fails with a `Retry-After`, or its `retry_if` gives seconds, none of
    them starts a call until that time has passed. A `Limit` counts the calls of this process.

    Args:
        rate: Most starts a second, evenly spaced.
        concurrency: Most simultaneous calls.
    """

    rate: float | None = None
    concurrency: int | None = None

    def __post_init__(self) -> None:
        checked = Policy(rate=self.rate, concurrency=self.concurrency)
        vars(self).update(rate=checked.rate, concurrency=checked.concurrency)


@dataclass(frozen=True, slots=True)
class Policy:
    """The arguments of `@execution` or `@shutdown`. See `execution` for their meanings."""

    timeout: float | None = None
    retries: int = 0
    retryable_exceptions: tuple[type[BaseException], ...] | None = None
    retry_if: RetryJudge | None = None
    initial_delay: float = 1.0
    backoff_factor: float = 2.0
    concurrency: int | None = None
    rate: float | None = None
    executor: str | None = None
    limit: Limit | None = None
    exclusive: bool | None = None
    read_only: bool = False
    release: Literal["early"] | None = None

    def __post_init__(self) -> None:
        self._require_count("retries", least=0)
        self._require_amount("initial_delay", zero_allowed=True)
        self._require_amount("backoff_factor")
        if self.timeout is not None:
            self._require_amount("timeout")
        if self.rate is not None:
            self._require_amount("rate")
        if self.concurrency is not None:
            self._require_count("concurrency", least=1)
        if self.limit is not None and not isinstance(self.limit, Limit):
            raise self._refusal("limit", "a Limit(rate=..., concurrency=...)")
        if self.executor is not None and not (isinstance(self.executor, str) and self.executor):
            raise self._refusal("executor", '"thread" or a name from Driver(executors=...)')
        if self.exclusive not in (None, True, False):
            raise self._refusal("exclusive", "True or False")
        if self.read_only not in (True, False):
            raise self._refusal("read_only", "True or False")
        if self.release not in (None, "early"):
            raise self._refusal("release", '"early" or None')
        if self.retryable_exceptions is not None:
            self._require_exception_classes()
        if self.retry_if is not None:
            self._require_judge()

    def _refusal(self, argument: str, expected: str) -> ValueError:
        return ValueError(f"{argument} must be {expected}, not {getattr(self, argument)!r}.")

    def _require_count(self, argument: str, *, least: int) -> None:
        value = getattr(self, argument)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
            raise self._refusal(argument, f"an int of {least} or more")
        object.__setattr__(self, argument, int(value))

    def _require_amount(self, argument: str, *, zero_allowed: bool = False) -> None:
        value = getattr(self, argument)
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if not (is_number and 0 <= value < math.inf and (value or zero_allowed)):
            bound = "of 0 or more" if zero_allowed else "above 0"
            raise self._refusal(argument, f"a finite number {bound}")
        object.__setattr__(self, argument, float(value))

    def _require_exception_classes(self) -> None:
        classes = self.retryable_exceptions
        if not (
            isinstance(classes, tuple)
            and classes
            and all(isinstance(c, type) and issubclass(c, BaseException) for c in classes)
        ):
            raise self._refusal("retryable_exceptions", "a non-empty tuple of exception classes")
        if issubclass(asyncio.CancelledError, classes):
            raise self._refusal("retryable_exceptions", "classes that do not cover CancelledError")

    def _require_judge(self) -> None:
        judge = self.retry_if
        if not callable(judge) or inspect.iscoroutinefunction(judge) or isinstance(judge, type):
            raise self._refusal("retry_if", "a sync function that takes the exception")
        if self.retryable_exceptions is not None:
            raise ValueError("retry_if replaces retryable_exceptions: give only one of them.")


NO_POLICY = Policy()


class Caching(NamedTuple):
    """The arguments of `@cached`."""

    ignore: frozenset[str] = frozenset()
    expires: float | None = None
    is_marked: bool = True
    """False for a node that is cached only because everything is."""
