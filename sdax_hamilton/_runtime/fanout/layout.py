"""What `prepare` knows of one fan-out, for every sweep over its source to use."""

from collections.abc import Sequence

from sdax_hamilton._graph.iterators import is_read_once, refuse_groups, reread_error
from sdax_hamilton._graph.levels import FanOut
from sdax_hamilton._graph.overlap import is_inline, source_guards_items
from sdax_hamilton._graph.yields import yields_inside_a_block
from sdax_hamilton._runtime.call.step import Step
from sdax_hamilton._runtime.fanout.collectors import Collectors
from sdax_hamilton._runtime.run.program import Program


class Layout:
    """`step` is the source, and `shares` are the values from outside that the body takes."""

    def __init__(
        self,
        fan_out: FanOut,
        step: Step,
        body: Program,
        shares: Sequence[str],
        collectors: Collectors,
    ) -> None:
        self.step = step
        self.body = body
        self.shares = shares
        self.collectors = collectors
        self.guards_items = source_guards_items(fan_out)
        self.is_serial = self.guards_items or is_inline(fan_out)
        """Whether one item ends before the source goes on, as in a `for` loop."""
        # A block may be a cancel scope, which belongs to the task that opened it.
        self.items_may_read = not yields_inside_a_block(step.node.function)
        """Whether an item's task may read the source, if the source is sync."""
        self._overlaps = not self.is_serial and step.node.policy.concurrency != 1
        self._reread = body.selection.rereads.get(step.node.name)
        self._exact = step.check.exact if step.check else None

    def check(self, value: object) -> None:
        """Raise if what the source gave is not fit to be an item."""
        if type(value) is not self._exact:
            self.step.check_result(value)
        if self._reread and is_read_once(value, self.step.node.type):
            raise reread_error(self.step.node.label, self._reread)
        if self._overlaps:
            refuse_groups(self.step.node.label, value)
