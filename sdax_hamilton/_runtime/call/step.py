"""A node that is ready to be called, and the shape of the layers around its call."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sdax_hamilton._graph.model import Function, Node
from sdax_hamilton._runtime.call.limits import Limits
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._types import Check

Arguments = Sequence[Any]
Fetch = Callable[[list[Any]], Arguments]
Tolerance = Collection[tuple[type[BaseException], ...]]
"""For each collector that a step feeds, the exceptions that it takes in place of a value."""

Call = Callable[[Run, Arguments], Awaitable[Any]]
"""Makes one attempt at a node: gives its value, or raises."""
Around = Callable[["Step", Call, Run, Arguments], Awaitable[Any]]
"""Does something before or after the inner call that it is given, or in place of it."""
Layer = Callable[["Step"], Around | None]
"""Is shown each step once, at `prepare`. Gives `None` for a step that does not need it."""


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """A node, bound ahead of time to its arguments and checks."""

    node: Node
    slot: int
    """Where its value goes in a run's list of values."""
    keywords: tuple[str, ...]
    fetch: Fetch
    """Picks its arguments, in the order of `keywords`, from a run's values."""
    function: Function
    """Takes those arguments by position."""
    check: Check | None
    argument_checks: tuple[tuple[int, Check], ...]
    tolerance: Tolerance
    keeps_going: bool
    """Whether the run goes on after a failure that no collector takes."""
    may_finish: bool
    """Whether a call that has started goes on after another node's failure, to be kept."""
    limits: Limits | None
    """Its `concurrency`, `rate` and `limit`, as one queue that other plans share."""
    takes_turns_on: tuple[str, ...]
    """The exclusive values among its arguments, unless no other call could want them meanwhile."""
    may_hand_on: bool
    """Whether its value may be a resource, or an iterator that the run has to follow."""
    real_value: Callable[[Any], Any] | None = None
    """Gives the value behind an argument, where that may have been left in another process."""

    @property
    def timeout(self) -> float | None:
        """That of a call on the loop. An executor times its own calls, where they run."""
        return None if self.node.policy.executor else self.node.policy.timeout

    def inputs(self, values: list[Any]) -> dict[str, Any]:
        """What the user's function is called with, by parameter, given a run's values."""
        given = map(self.real_value, self.fetch(values)) if self.real_value else self.fetch(values)
        needs = dict(zip(self.keywords, given, strict=False))
        return self.node.arguments(needs) if self.node.arguments else needs

    def check_result(self, value: object) -> None:
        """Check the node's result, or one item of a fan-out's source."""
        if self.check and not self.check.fits(value):
            verb = "yielded" if self.node.fans_out else "returned"
            raise TypeError(
                f"Node {self.node.name!r} {verb} the wrong type: {self.check.explain(value)}. "
                + self.check.way_out(
                    value, "Fix the value or the annotation, or prepare with check_outputs=False."
                )
                + (" A wrong type is never retried." if self.node.policy.retries else "")
            )


def by_position(node: Node, keywords: Sequence[str], inner: Function, is_async: bool) -> Function:
    """The node's call, with `inner` doing the work of its function, taking `keywords` in order."""
    if takes_by_position(node, keywords):
        return inner
    call = node.decorate(inner, is_async) if node.decorate else inner
    return lambda *arguments: call(**dict(zip(keywords, arguments, strict=False)))


def takes_by_position(node: Node, keywords: Sequence[str]) -> bool:
    """Whether its function does so as it is. `keywords` are the needs that take no default."""
    leaves_no_gap = not keywords or node.needs[len(keywords) - 1].source == keywords[-1]
    return node.positional and not node.decorate and leaves_no_gap
