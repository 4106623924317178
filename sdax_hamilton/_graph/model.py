"""The typed graph that a Driver keeps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sdax_hamilton._policy import NO_POLICY, Caching, Policy

MOST_NODES = 100_000

Function = Callable[..., Any]
Role = Literal["function", "loader", "saver", "validator", "generated"]


@dataclass(slots=True)
class Need:
    """An edge into a node."""

    source: str
    """The node, input or config key that feeds it."""
    types: tuple[Any, ...]
    """Each annotation that the value is bound to. For a `Collect[T]`, `T`."""
    optional: bool = False
    """Whether the node may be called without it, and then applies a default itself."""
    collects: bool = False
    parameters: tuple[str, ...] = ()
    """Those of the function that it feeds, unless that is just the one named `source`."""


class Cleanup(NamedTuple):
    """How a resource is released."""

    shutdown: Function | None
    """`None` for a context manager, which is released by leaving it."""
    policy: Policy = NO_POLICY
    between_attempts: bool = False
    is_async: bool = False
    """Whether the shutdown, or the context manager, is async."""


@dataclass(slots=True, eq=False)
class Node:
    """One call. Never changed once its graph is built."""

    name: str
    type: Any
    """The type of its value: what a context manager yields, or one item of a `Parallelizable`."""
    needs: tuple[Need, ...]
    """One for each distinct source."""
    function: Function
    """What does the work: the user's own function object, or a callable that Hamilton generated.

    Without `decorate`, it takes each need as the keyword `need.source`.
    """
    label: str
    """What the user calls it: `f` for the raw call `f_raw` or `f.raw`, else `name`."""
    module: str
    is_async: bool = False
    """Whether calling `function` is expected to give a coroutine."""
    positional: bool = False
    """Whether `function` also takes the needs by position, in their order."""
    decorate: Callable[[Function, bool], Function] | None = None
    """Puts Hamilton's wrappers around `function`, or around a substitute for it.

    `decorate(inner, inner_is_async)` returns a callable that takes each need as the keyword
    `need.source`, calls `inner` once with `function`'s own keywords, and returns the node's value
    or a coroutine of it. The runtime substitutes to record a raw result or to use an executor.
    """
    arguments: Callable[[Mapping[str, Any]], dict[str, Any]] | None = None
    """Gives `function`'s own keywords for the values of the needs, if decorators change them."""
    raw_type: Any = None
    """The type of `function`'s own result, if a wrapper makes that differ from `type`."""
    alternative_type: Any = None
    """A type that one of Hamilton's plugins lets it give in place of the one that it declares."""
    policy: Policy = NO_POLICY
    caching: Caching | None = None
    """Set if its results may be kept on disk. `caching_of` has the last word for a plan."""
    cache_behavior: str | None = None
    """That of Hamilton's `@cache`, if the node has it."""
    cleanup: Cleanup | None = None
    """Set if the node is a resource."""
    lacks_shutdown: bool = False
    """Other nodes of its function have a shutdown, so no plan may use this one."""
    projects: str | None = None
    """The need that this node passes on or takes a part of, and so borrows if it is a resource."""
    fans_out: bool = False
    is_fake: bool = False
    role: Role = "function"
    origin: Function | None = None
    """The user's function that the node came from, for its source and its identity."""
    hamilton_node: Any = None
    """What Hamilton's decorators made, if it had any. Hooks are shown its tags and types."""


class Graph(NamedTuple):
    """Every node, by name. A name that is needed but is no node is a config key or an input."""

    nodes: Mapping[str, Node]
    config: Mapping[str, Any]
    """A key that stands in for a node has already removed that node."""
