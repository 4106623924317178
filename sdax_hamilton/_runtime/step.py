"""A unit of a level, bound ahead of time to its arguments, checks and limits."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Function, Node
from sdax_hamilton._runtime.limits import Limits
from sdax_hamilton._types import Check

if TYPE_CHECKING:
    from sdax_hamilton._runtime.resource import Resource
    from sdax_hamilton._runtime.run import Run

Fetch = Callable[[list[Any]], Sequence[Any]]
Tolerance = Collection[tuple[type[BaseException], ...]]
"""For each collector that a unit feeds, the exceptions that it takes in place of a value."""


@dataclass(slots=True)
class Missing:
    """Stands in an item for a value that a tolerated failure kept from being made."""

    error: BaseException


@dataclass(slots=True, eq=False)
class Step:
    """Everything needed to call one node."""

    node: Node
    slot: int
    """Where its value goes in a run's list of values."""
    keywords: tuple[str, ...]
    fetch: Fetch
    """Picks its arguments, in the order of `keywords`, from a run's values."""
    call: Function
    """Takes those arguments."""
    check: Check | None
    perform: Callable[["Run", "Step", Sequence[Any]], Awaitable[Any]]
    """Makes one attempt, under the node's policy and in view of the run's listeners."""
    argument_checks: tuple[tuple[int, Check], ...] = ()
    timeout: float | None = None
    limits: Limits | None = None
    tolerance: Tolerance = ()
    resource: "Resource | None" = None
    before: "Step | None" = None
    """The acquisition just before this one in its segment, which performing this one starts too."""

    def check_result(self, value: object) -> None:
        """Check the node's result, or one item of a fan-out's source."""
        if self.check and not self.check.fits(value):
            verb = "yielded" if self.node.fans_out else "returned"
            raise TypeError(
                f"Node {self.node.name!r} {verb} the wrong type: {self.check.explain(value)}. "
                "Fix the value or the annotation, or prepare with check_outputs=False."
            )

    def check_arguments(self, arguments: Sequence[Any]) -> None:
        """Check the values whose producer's type does not vouch for them."""
        for position, check in self.argument_checks:
            if not check.fits(arguments[position]):
                raise TypeError(
                    f"Node {self.node.name!r} cannot take {self.keywords[position]!r}: "
                    f"{check.explain(arguments[position])}. Fix the value or the parameter's "
                    "annotation, or prepare with check_outputs=False."
                )


def tolerates(tolerance: Tolerance, error: BaseException) -> bool:
    """Whether every collector concerned takes this error in place of a value."""
    return (
        bool(tolerance)
        and isinstance(error, Exception)
        and all(isinstance(error, classes) for classes in tolerance)
    )


def by_position(node: Node, keywords: Sequence[str], inner: Function, is_async: bool) -> Function:
    """The node's call, with `inner` doing the work of its function, taking `keywords` in order."""
    call = node.decorate(inner, is_async) if node.decorate else inner
    if node.positional and not node.decorate and _leaves_no_gap(node, keywords):
        return call
    return lambda *arguments: call(**dict(zip(keywords, arguments, strict=False)))


def _leaves_no_gap(node: Node, keywords: Sequence[str]) -> bool:
    """Whether the needs that take their defaults all come last. `keywords` are the others."""
    return not keywords or node.needs[len(keywords) - 1].source == keywords[-1]
