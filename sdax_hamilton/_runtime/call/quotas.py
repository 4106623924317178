"""Finds the `Limits` of each node, so that all who share a quota queue in one line."""

import logging
from typing import Any
from weakref import WeakKeyDictionary

from sdax_hamilton._graph.model import Node
from sdax_hamilton._policy import Limit
from sdax_hamilton._runtime.call.limits import Limits
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import Again
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.network_errors import retry_after

_log = logging.getLogger("sdax_hamilton.retries")

# A `Limit` holds no lock itself, so a function that has one can still be sent to another process.
_shared: WeakKeyDictionary[Limit, Limits] = WeakKeyDictionary()


class Quotas:
    """The limits of one Driver's nodes, which all its plans share."""

    def __init__(self) -> None:
        self._own: dict[tuple[object, ...], Limits] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Quotas, ()

    def limits_of(self, node: Node) -> Limits | None:
        """What a call of the node must enter: its own limits, and then those of its `Limit`."""
        policy = node.policy
        shared = _limits_of(policy.limit) if policy.limit else None
        if not (policy.concurrency or policy.rate):
            return shared
        key = (node.label, policy.concurrency, policy.rate, policy.limit)
        return self._own.setdefault(key, Limits(policy.concurrency, policy.rate, shared))


def heed_retry_after(step: Step) -> Around | None:
    """The layer that pauses all who share the node's `Limit` when one is told to wait."""
    return _heed_retry_after if step.node.policy.limit else None


def pause_if_told(node: Node, error: BaseException, wait: float | None = None) -> None:
    """Pause the node's `Limit` for the error's `Retry-After`, or the `wait` of its `retry_if`."""
    if node.policy.limit and (seconds := max(wait or 0, retry_after(error))):
        _log.warning("Node %r was told to wait: its Limit pauses for %g s.", node.name, seconds)
        _limits_of(node.policy.limit).pause(seconds)


async def _heed_retry_after(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
    try:
        return await inner(run, arguments)
    except Again as again:
        pause_if_told(step.node, run.earlier_attempts(step.node.name)[-1], again.wait)
        raise
    except Exception as error:
        pause_if_told(step.node, error)
        raise


def _limits_of(limit: Limit) -> Limits:
    return _shared.setdefault(limit, Limits(limit.concurrency, limit.rate))
