"""The decorators. Each attaches metadata and returns the function that it was given."""

import numbers
import weakref
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, TypeVar, overload

from sdax_hamilton._mistakes import decorator_of_keywords
from sdax_hamilton._policy import Caching, Limit, Policy, RetryJudge

F = TypeVar("F", bound=Callable[..., Any])

_EXECUTIONS = "__sdax_executions__"
_CACHED = "__sdax_cached__"
_SHUTDOWNS = "__sdax_shutdowns__"
# By the `id` of what it releases, which a shutdown keeps alive. That function is left unchanged.
_latest_shutdowns = weakref.WeakValueDictionary[int, Callable[..., Any]]()
# The attributes under which Hamilton's decorators list themselves on a function.
HAMILTON_STAGES = (
    "resolve",
    "generate",
    "inject",
    "expand",
    "transform",
    "decorate_nodes",
    "dynamic",
)


class ExecutionDeclaration(NamedTuple):
    """One `@execution`."""

    targets: tuple[str, ...] | None
    policy: Policy


class ShutdownDeclaration(NamedTuple):
    """One `@shutdown`."""

    owner: Callable[..., Any]
    targets: tuple[str, ...] | None
    policy: Policy
    between_attempts: bool


class CachedDeclaration(NamedTuple):
    """One `@cached`."""

    targets: tuple[str, ...] | None
    caching: Caching


@decorator_of_keywords("@execution(retries=3), or leave it off")
def execution(
    *,
    target_: str | Collection[str] | None = None,
    timeout: float | None = None,
    retries: int = 0,
    retryable_exceptions: tuple[type[BaseException], ...] | None = None,
    retry_if: RetryJudge | None = None,
    initial_delay: float = 1.0,
    backoff_factor: float = 2.0,
    concurrency: int | None = None,
    rate: float | None = None,
    limit: Limit | None = None,
    executor: str | None = None,
    exclusive: bool | None = None,
    read_only: bool = False,
    release: Literal["early"] | None = None,
) -> Callable[[F], F]:
    """Govern the call of a node. Stack several to give each of a function's nodes its own.

    Args:
        target_: Which of the function's nodes this applies to, by their names after config and
            expansion. May be left out where there is one choice.
        timeout: Seconds for each attempt. Queueing and backoff do not count.
        retries: Extra attempts. A result of the wrong type is never retried.
        retryable_exceptions: What is worth a retry. The default is `TimeoutError`,
            `ConnectionError` and `sdax.RetryableException`.
        retry_if: Replaces `retryable_exceptions`. Takes the exception and returns `False`,
            `True`, or seconds to wait on top of the backoff (0 too means retry).
            [`transient`][sdax_hamilton.transient] knows the errors of the common HTTP clients.
        initial_delay: Seconds before the first retry.
        backoff_factor: Retry k, from 0, waits
            `initial_delay * backoff_factor**k * uniform(0.5, 1)` seconds.
        concurrency: Most simultaneous calls, over all items, runs and plans of a Driver. On a
            `Parallelizable` node, most items in flight (64 for each run if left out).
        rate: Most starts a second, evenly spaced.
        limit: A [`Limit`][sdax_hamilton.Limit] that the node shares with others, on top of its own.
        executor: `"thread"`, or a name from `Driver(executors=...)`, to move a sync function
            off the event loop.
        exclusive: Whether the calls that take this resource must take turns. Left out, they do if
            it is a database connection, or is made directly from an exclusive resource.
        read_only: The node writes nothing to the connections that it takes, so a failure of its
            item or run leaves no work half done.
        release: `"early"` releases this resource, as a success, as soon as the nodes that take it
            have ended.

    Raises:
        ValueError: An argument is out of range, or the function is a shutdown.
    """
    declaration = ExecutionDeclaration(
        _target_names(target_),
        Policy(
            timeout,
            retries,
            retryable_exceptions,
            retry_if,
            initial_delay,
            backoff_factor,
            concurrency,
            rate,
            executor,
            limit=limit,
            exclusive=exclusive,
            read_only=read_only,
            release=release,
        ),
    )

    def attach(function: F) -> F:
        _require_function(function, "@execution")
        if shutdowns_of(function):
            raise _execution_on_shutdown(function)
        setattr(function, _EXECUTIONS, (*executions_of(function), declaration))
        return function

    return attach


@decorator_of_keywords("@shutdown(of=db), where db is the function that acquires")
def shutdown(
    *,
    of: Callable[..., Any],
    target_: str | Collection[str] | None = None,
    between_attempts: bool = False,
    timeout: float | None = None,
    retries: int = 0,
    retryable_exceptions: tuple[type[BaseException], ...] | None = None,
    retry_if: RetryJudge | None = None,
    initial_delay: float = 1.0,
    backoff_factor: float = 2.0,
) -> Callable[[F], F]:
    """Declare `(acquired: Acquisition[T]) -> None`, sync or async, as the cleanup of a function.

    It runs once for every acquisition that started, even one that failed or was cancelled, after
    everything that uses the resource. The arguments not listed govern the shutdown's own call, as
    in [`execution`][sdax_hamilton.execution].

    Args:
        of: The function that acquires the resource.
        target_: Which of that function's nodes this releases.
        between_attempts: Run after each failed attempt too, which lets the acquisition retry.

    Raises:
        ValueError: An argument is out of range, or the function has `@execution` or one of
            Hamilton's decorators.
    """
    _require_function(of, "of=")
    if shutdowns_of(of):
        raise ValueError(f"of= must be a function that acquires; {of.__name__!r} is a shutdown.")
    if not isinstance(between_attempts, bool):
        raise ValueError(f"between_attempts must be True or False, not {between_attempts!r}.")
    policy = Policy(timeout, retries, retryable_exceptions, retry_if, initial_delay, backoff_factor)
    declaration = ShutdownDeclaration(of, _target_names(target_), policy, between_attempts)

    def attach(function: F) -> F:
        _require_function(function, "@shutdown")
        if executions_of(function):
            raise _execution_on_shutdown(function)
        if cached_of(function):
            raise _cached_shutdown(function)
        refuse_hamilton_decorators(function)
        setattr(function, _SHUTDOWNS, (*shutdowns_of(function), declaration))
        vars(function)["resolve"] = [_NotANode()]
        _latest_shutdowns[id(of)] = function
        return function

    return attach


@overload
def cached(function: F, /) -> F: ...
@overload
def cached(
    *,
    ignore: str | Collection[str] = (),
    expires: float | None = None,
    target_: str | Collection[str] | None = None,
) -> Callable[[F], F]: ...
def cached(
    function: F | None = None,
    /,
    *,
    ignore: str | Collection[str] = (),
    expires: float | None = None,
    target_: str | Collection[str] | None = None,
) -> F | Callable[[F], F]:
    """Keep a node's results on disk, and use them in place of later calls.

    It declares that a result depends only on the function and its arguments, and that nothing
    needs the function's side effects. Use it bare, or with these arguments.

    Args:
        ignore: Parameters, globals and libraries to leave out of the key, by name.
        expires: Seconds after which a result is made again.
        target_: Which of the function's nodes this applies to. The default is all that call it.

    Raises:
        ValueError: An argument is out of range, or the function is a shutdown.
    """
    names = (ignore,) if isinstance(ignore, str) else ignore
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise ValueError(f"ignore must be a name or several names, not {ignore!r}.")
    is_number = isinstance(expires, numbers.Real) and not isinstance(expires, bool)
    if expires is not None and not (is_number and expires > 0):
        raise ValueError(f"expires must be a number of seconds above 0, not {expires!r}.")
    declaration = CachedDeclaration(_target_names(target_), Caching(frozenset(names), expires))

    def attach(function: F) -> F:
        _require_function(function, "@cached")
        if shutdowns_of(function):
            raise _cached_shutdown(function)
        setattr(function, _CACHED, (*cached_of(function), declaration))
        return function

    return attach if function is None else attach(function)


def cached_of(function: object) -> tuple[CachedDeclaration, ...]:
    """The `@cached`s on a function."""
    return getattr(function, _CACHED, ())


def is_declared(function: object) -> bool:
    """Whether the function has `@execution` or `@cached`, and so is surely meant as a node."""
    return bool(executions_of(function) or cached_of(function))


def executions_of(function: object) -> tuple[ExecutionDeclaration, ...]:
    """The `@execution`s on a function."""
    return getattr(function, _EXECUTIONS, ())


def shutdowns_of(function: object) -> tuple[ShutdownDeclaration, ...]:
    """The `@shutdown`s on a function; empty unless it is a shutdown."""
    return getattr(function, _SHUTDOWNS, ())


def latest_shutdown_for(function: object) -> Callable[..., Any] | None:
    """The last shutdown that was declared for this very function, in any module."""
    return _latest_shutdowns.get(id(function))


def refuse_hamilton_decorators(function: Callable[..., Any]) -> None:
    """Raise `ValueError` if a shutdown carries one of Hamilton's decorators."""
    for stage in HAMILTON_STAGES:
        for decorator in getattr(function, stage, ()):
            if not isinstance(decorator, _NotANode):
                raise ValueError(
                    f"Shutdown {function.__name__!r} has Hamilton's @{type(decorator).__name__}, "
                    "but a shutdown is not a node. Remove it: a shutdown follows the config and "
                    "expansion of the function that it releases."
                )


class _NotANode:
    """Hides a shutdown from stock Hamilton: a `NodeResolver` that needs no import of Hamilton."""

    name = "shutdown"

    def get_lifecycle_name(self) -> str:
        return "resolve"

    def required_config(self) -> None:
        return None

    def optional_config(self) -> None:
        return None

    def resolve(self, fn: object, config: object) -> None:
        return None


def _target_names(target: object) -> tuple[str, ...] | None:
    if target is None:
        return None
    names = (target,) if isinstance(target, str) else target
    if (
        isinstance(names, Collection)
        and all(isinstance(name, str) and name for name in names)
        and 0 < len(names) == len(set(names))
    ):
        return tuple(names)
    raise ValueError(f"target_ must be a node's name or several distinct names, not {target!r}.")


def _require_function(function: object, place: str) -> None:
    if not (callable(function) and hasattr(function, "__name__")):
        raise ValueError(f"{place} takes a function itself, not {function!r}.")


def _cached_shutdown(function: Callable[..., Any]) -> ValueError:
    return ValueError(f"Shutdown {function.__name__!r} must always run, so it cannot be @cached.")


def _execution_on_shutdown(function: Callable[..., Any]) -> ValueError:
    return ValueError(
        f"Shutdown {function.__name__!r} cannot have @execution. "
        "Give its timeout and retries to @shutdown(...) instead."
    )
