"""What the collectors of a fan-out accept, and what they have been given so far."""

from collections import Counter
from dataclasses import replace
from typing import Any

from sdax_hamilton._graph.levels import FanOut
from sdax_hamilton._runtime.call.failing import tolerates
from sdax_hamilton._runtime.call.step import Tolerance
from sdax_hamilton._runtime.call.tolerated import Tally, mark_origin
from sdax_hamilton._runtime.run.program import UNSET, Missing, Program
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._types import exception_classes
from sdax_hamilton.errors import Failure, Holding


class Collectors:
    """The edges out of a fan-out's body."""

    def __init__(self, fan_out: FanOut) -> None:
        needs = [need for _, need in fan_out.collections]
        self.names = [need.source for need in needs]
        self.accepted = [
            tuple(cls for hint in need.types for cls in exception_classes(hint)) for need in needs
        ]
        """For each, the exceptions that it takes in place of a value."""
        body = fan_out.body
        made_from_resource = set(body.resources)
        for name, sources in body.depends.items() if body.resources else ():
            if not made_from_resource.isdisjoint(sources):
                made_from_resource.add(name)
        self.rolls_back = [name in made_from_resource for name in self.names]
        """For each, whether its value is made from a resource of the item. Any failure in the
        item rolls that back, so such a collector gets the error in place of the value."""
        self.tolerance = self._spread_upstream(fan_out) if any(self.accepted) else {}
        """For each unit of the body, what the collectors that it feeds accept."""

    def _spread_upstream(self, fan_out: FanOut) -> dict[str, Tolerance]:
        body = fan_out.body
        feeds: dict[str, set[tuple[type[BaseException], ...]]] = {n: set() for n in body.units}
        for name, classes in zip(self.names, self.accepted, strict=True):
            feeds.setdefault(name, set()).add(classes)
        hit_by_any = {c for c, is_hit in zip(self.accepted, self.rolls_back, strict=True) if is_hit}
        for name in reversed(list(body.units)):
            feeds[name] |= hit_by_any
            for dependency in body.depends[name]:
                feeds[dependency] |= feeds[name]
        return dict(feeds)


class Collected:
    """What the items of one sweep over a source have left behind."""

    def __init__(self, collectors: Collectors, body: Program, tally: Tally) -> None:
        self.tally = tally
        self._accepted = collectors.accepted
        self._rolls_back = collectors.rolls_back
        self.lists: list[list[Any]] = [[] for _ in collectors.names]
        self._filled_from = [
            (values, slot) for values, (_, slot) in zip(self.lists, body.result_slots, strict=True)
        ]
        self._spoiled: dict[int, Missing] = {}
        """What stands for each list that lacks the value of an item, by its position."""
        self.failures: list[Failure] = []
        """Those that no collector takes."""
        self._holdings: list[Holding] = []
        self._other_holdings: Counter[Holding] = Counter()

    def add_position(self) -> int:
        """Keep a place for the next item, and return its position."""
        for values in self.lists:
            values.append(None)
        return len(values) - 1

    def keep(self, item: Run) -> None:
        """Keep the values of an item in which nothing has failed."""
        for values, slot in self._filled_from:
            values[item.item[-1]] = item.values[slot]

    def take(self, item: Run) -> BaseException | None:
        """Keep the values or the failures of an item that has closed, and return its error."""
        error = item.doomed_by if item.error is None else item.error
        untolerated = len(self.failures)
        if error is None and not item.failures:
            self.keep(item)
        else:
            error = self._keep_errors(item, error)
        # A report lists the resources of items that failed, and only counts the rest.
        for each in item.holdings():
            if len(self.failures) > untolerated and not each.other_items:
                self._holdings.append(each)
            else:
                self._other_holdings[each.of_any_item()] += each.other_items or 1
        return error

    def _keep_errors(self, item: Run, error: BaseException | None) -> BaseException:
        failed = item.failures
        values = [item.values[slot] for _, slot in self._filled_from]
        if error is None:  # Its nodes succeeded, but a release failed.
            error = failed[0].exception
            is_tolerated = len(failed) == 1 and tolerates(self._accepted, error)
            is_tolerated = is_tolerated and not item.has_half_done_work()
            values = [Missing(error, is_tolerated)] * len(values)
            if is_tolerated:
                mark_origin(failed[0])
                failed = []
        if not failed:
            self.tally.add(values)
        for position, value in enumerate(values):
            if value is UNSET:
                value = Missing(error, is_tolerated=False)
            elif self._rolls_back[position] and type(value) is not Missing:
                # A drill lets nothing commit, but its fault is for the run to meet elsewhere.
                is_taken = not failed and isinstance(error, self._accepted[position])
                value = value if item.is_drill else Missing(error, is_taken)
            if type(value) is Missing and not value.is_tolerated:
                self._spoiled.setdefault(position, value)
            self.lists[position][item.item[-1]] = value.error if type(value) is Missing else value
        self.failures += failed
        return error

    def results(self) -> list[Any]:
        """For each collector its list, or what tells it not to run."""
        return [self._spoiled.get(position, values) for position, values in enumerate(self.lists)]

    def holdings(self) -> list[Holding]:
        """What became of the items' resources."""
        others = self._other_holdings.items()
        return self._holdings + [replace(each, other_items=count) for each, count in others]
