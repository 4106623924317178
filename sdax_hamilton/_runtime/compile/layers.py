"""The one path of a call: the layers that can go around a node's function, and their order.

To add something to every call, write a `Layer` (see `call/step.py`) and give it a place below. Its
place decides what it covers. One that may answer without calling, such as a cache, belongs above
`limit`, so that it takes no place in a queue, and so also sees only results that were checked.
"""

from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime.call.checks import check_arguments, check_result, with_checked_result
from sdax_hamilton._runtime.call.failing import skip_if_missing
from sdax_hamilton._runtime.call.grace import give_grace
from sdax_hamilton._runtime.call.queueing import limit
from sdax_hamilton._runtime.call.quotas import heed_retry_after
from sdax_hamilton._runtime.call.reporting import report, with_events
from sdax_hamilton._runtime.call.retries import ask_for_retry, wait_before_retry
from sdax_hamilton._runtime.call.step import Arguments, Call, Layer, Step
from sdax_hamilton._runtime.call.timeouts import call_within
from sdax_hamilton._runtime.connections.layers import keep_turns, take_turns
from sdax_hamilton._runtime.resources.holder import acquire, hold
from sdax_hamilton._runtime.resources.streams import follow_iterators
from sdax_hamilton._runtime.run.state import Run

if TYPE_CHECKING:
    from sdax_hamilton._runtime.cache.layer import CacheLayers
    from sdax_hamilton._runtime.call.travel import TravelLayers


def layers_in_order(
    release_early: Layer,
    added: Sequence[Layer],
    outer: Sequence[Layer],
    cache: "CacheLayers | None",
    travel: "TravelLayers | None",
) -> tuple[Layer, ...]:
    """From the outside in. `added` and `outer` are those of one use, such as a drill's."""
    return (
        release_early,
        skip_if_missing,
        *outer,
        *([travel.tidy_up] if travel else []),
        wait_before_retry,
        *([cache.look_up] if cache else []),
        keep_turns,
        hold,  # For a resource, all below this runs in the holder's task.
        take_turns,  # A call that has a place in a limit must never wait for a turn.
        limit,
        *([cache.note_start] if cache else []),
        give_grace,
        report,
        check_arguments,
        *added,
        check_result,
        follow_iterators,
        heed_retry_after,
        ask_for_retry,  # It is below the checks, so a misfit is never retried.
        *([travel.use_tickets] if travel else []),
    )


class CallPath:
    """The layers that one step needs, and the call at the centre of them."""

    __slots__ = ("_centre", "_layers", "step")

    def __init__(self, step: Step, layers: Sequence[Layer], centre: Call | None) -> None:
        self.step = step
        self._layers = [around for layer in layers if (around := layer(step))]
        self._centre = partial(acquire, step) if step.node.cleanup else centre

    def compose(self, *, observed: bool) -> Call | None:
        """The whole call, or `None` if the step's bare function will do.

        A segment checks the result of a bare function itself, so that layer alone does not count.
        """
        step = self.step
        layers = [each for each in self._layers if observed or each is not with_events]
        if not (self._centre or step.timeout) and layers in ([], [with_checked_result]):
            return None
        call = self._centre or partial(_call_function, step)
        for around in reversed(layers):
            call = partial(around, step, call)
        return call


def _call_function(step: Step, _run: Run, arguments: Arguments) -> Awaitable[Any]:
    return call_within(step.timeout, "Node", step.node.name, step.function, arguments)
